#include "models/weight_views.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace hpinfer::models {
namespace {

using kernels::Weights;

/// `rows` runs of `columns` elements of `whole`, each from `start_of(row)` on.
Weights runs_of(const Weights& whole, std::int64_t rows, std::int64_t columns, const auto& start_of) {
  return {rows * columns, [read = whole.read, columns, start_of](std::int64_t first, std::span<float> out) {
            for (std::int64_t row = first / columns, skip = first % columns; !out.empty(); ++row, skip = 0) {
              const std::int64_t count = std::min<std::int64_t>(columns - skip, std::ssize(out));
              read(start_of(row) + skip, out.first(count));
              out = out.subspan(count);
            }
          }};
}

/// `whole` in rows of `width`. `change` gets each run that lies in one row, with its row and first column.
Weights changed_in_runs(const Weights& whole, std::int64_t width, const auto& change) {
  if (whole.count == 0) return {};
  return {whole.count, [read = whole.read, width, change](std::int64_t first, std::span<float> out) {
            read(first, out);
            for (std::int64_t row = first / width, skip = first % width; !out.empty(); ++row, skip = 0) {
              const std::int64_t count = std::min<std::int64_t>(width - skip, std::ssize(out));
              change(out.first(count), row, skip);
              out = out.subspan(count);
            }
          }};
}

Weights combined_by_column(const Weights& whole, std::vector<float> operands, auto combine) {
  const std::int64_t width = std::ssize(operands);
  return changed_in_runs(whole, width,
                         [operands = std::move(operands), combine](std::span<float> run, std::int64_t /*row*/,
                                                                   std::int64_t column) {
                           std::ranges::transform(run, std::span(operands).subspan(column), run.begin(),
                                                  combine);
                         });
}

}  // namespace

Weights block(const Weights& whole, std::int64_t width, Range rows, Range columns) {
  if (whole.count == 0) return {};
  if (rows.count * columns.count == whole.count) return whole;
  const std::int64_t corner = rows.first * width + columns.first;
  Weights part =
      runs_of(whole, rows.count, columns.count, [=](std::int64_t row) { return corner + row * width; });
  if (whole.seeded.empty()) return part;
  kernels::SeededBlock& seeded = part.seeded.emplace_back(whole.seeded.front());
  seeded.first_index += static_cast<std::uint32_t>(corner);
  seeded.row_stride = static_cast<std::uint32_t>(width);
  seeded.rows = rows.count;
  seeded.columns = columns.count;
  return part;
}

Weights every_nth_row(const Weights& whole, std::int64_t width, std::int64_t stride) {
  const std::int64_t rows = (whole.count / width + stride - 1) / stride;
  return runs_of(whole, rows, width, [=](std::int64_t row) { return row * stride * width; });
}

Weights picked_rows(const Weights& whole, std::int64_t width, std::vector<std::int32_t> rows) {
  const std::int64_t count = std::ssize(rows);
  return runs_of(whole, count, width,
                 [rows = std::move(rows), width](std::int64_t row) { return rows[row] * width; });
}

Weights multiplied(Weights whole, float factor) {
  if (factor == 1 || whole.count == 0) return whole;
  whole.read = [read = whole.read, factor](std::int64_t first, std::span<float> out) {
    read(first, out);
    for (float& value : out) value *= factor;
  };
  for (kernels::SeededBlock& seeded : whole.seeded) {
    seeded.mean *= factor;
    seeded.deviation *= factor;
  }
  return whole;
}

Weights with_rows_multiplied(const Weights& whole, std::vector<float> factors) {
  const std::int64_t width = whole.count / std::ssize(factors);
  return changed_in_runs(
      whole, width,
      [factors = std::move(factors)](std::span<float> run, std::int64_t row, std::int64_t /*column*/) {
        for (float& value : run) value *= factors[row];
      });
}

Weights with_columns_multiplied(const Weights& whole, std::vector<float> factors) {
  return combined_by_column(whole, std::move(factors), std::multiplies());
}

Weights with_added(const Weights& whole, std::vector<float> terms) {
  return combined_by_column(whole, std::move(terms), std::plus());
}

Weights stacked(const std::vector<Weights>& parts) {
  Weights all{.read = [parts](std::int64_t first, std::span<float> out) {
    for (const Weights& part : parts) {
      const auto count = std::clamp<std::int64_t>(part.count - first, 0, std::ssize(out));
      if (count > 0) part.read(first, out.first(count));
      out = out.subspan(count);
      first = std::max<std::int64_t>(0, first - part.count);
    }
  }};
  const bool seeded = std::ranges::none_of(parts, [](const Weights& part) { return part.seeded.empty(); });
  for (const Weights& part : parts) {
    all.count += part.count;
    if (seeded) all.seeded.insert(all.seeded.end(), part.seeded.begin(), part.seeded.end());
  }
  return all;
}

}  // namespace hpinfer::models
