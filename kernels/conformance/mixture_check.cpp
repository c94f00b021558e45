// Receipts follow from the bytes of a dispatch row, which differ between precisions. So they are worked out
// here from the backend's own rows, and not taken from the reference.
#include "kernels/conformance/mixture_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string_view>

#include "kernels/checksum.hpp"
#include "kernels/conversion.hpp"
#include "kernels/host/dispatch_row.hpp"

namespace hpinfer::kernels::conformance {
namespace {

void require_of_row(bool holds, int row, std::string_view fault) {
  if (!holds) throw std::runtime_error(fmt::format("row {} has {}", row, fault));
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

/// Rows differ in size, so each is its own yardstick, and zeros must be exact.
double row_error(int row, std::span<const float> got, std::span<const float> wanted, const Format& format) {
  if (!all_finite(wanted)) return 0;
  require_of_row(all_finite(got), row, "a value that is missing or not finite");
  const double typical =
      std::sqrt(std::inner_product(wanted.begin(), wanted.end(), wanted.begin(), 0.0) / wanted.size()) +
      std::numeric_limits<float>::min();
  double worst = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i)
    worst =
        std::max(worst, error_beyond_rounding(got[i], wanted[i], format) / (std::abs(wanted[i]) + typical));
  return worst;
}

std::vector<float> values_of(const host::DispatchRow& row, int width) {
  std::vector<float> values(width);
  widen(row.elements(), row.format(), values);
  return values;
}

/// Weights and scales are fp32 in every precision. NaN logits give weights that are of no account.
bool agrees_in_fp32(float got, float wanted) {
  return std::isnan(wanted) || std::abs(got - wanted) <= 1e-4F * std::abs(wanted) + 1e-20F;
}

void require_same_picks(int row, std::span<const Pick> got, std::span<const Pick> wanted) {
  require_of_row(std::ranges::equal(got, wanted, {}, &Pick::expert, &Pick::expert), row, "wrong experts");
  require_of_row(std::ranges::equal(got, wanted, agrees_in_fp32, &Pick::weight, &Pick::weight), row,
                 "wrong weights");
}

bool ends_in_zeros(const host::DispatchRow& row) {
  const auto* padding = std::as_bytes(row.picks()).data() + row.picks().size_bytes();
  return std::all_of(padding, row.bytes().data() + row.bytes().size(),
                     [](std::byte byte) { return byte == std::byte{0}; });
}

std::uint64_t receipts_due(const Route& op, const host::DispatchRow& row) {
  std::uint64_t sum = 0;
  for (const Pick& pick : row.picks())
    if (pick.expert != no_expert) sum += receipt_of(checksum(row.bytes()), op.mark(pick.expert));
  return sum;
}

std::uint64_t receipts_due(const Experts& op, const host::DispatchRow& row) {
  std::uint64_t sum = 0;
  host::for_each_served(row, op.first_expert, std::ssize(op.experts),
                        [&](std::int64_t slot, float /*weight*/) {
                          sum += receipt_of(checksum(row.bytes()), mark_of(op.experts[slot]));
                        });
  return sum;
}

}  // namespace

void require_same_tally(const ExpertTally& actual, const ExpertTally& expected) {
  const auto require = [](std::string_view name, std::uint32_t got, std::uint32_t wanted) {
    if (got != wanted) throw std::runtime_error(fmt::format("counted {} {}, and not {}", got, name, wanted));
  };
  require("picks", actual.picks, expected.picks);
  require("experts", actual.experts, expected.experts);
  require("visitors", actual.visitors, expected.visitors);
  require("wrong receipts", actual.wrong_receipts, expected.wrong_receipts);
}

double dispatch_error(const OpCase& given, const Outcome& actual, const Outcome& expected,
                      DataType precision) {
  const auto& op = std::get<Route>(given.op);
  const DataType type = given.output_format(precision).type;
  double worst = 0;
  for (int row = 0; row < given.shape.rows; ++row) {
    const host::DispatchRow got(actual.output.data(), row, op.width, op.top_k, type);
    const host::DispatchRow wanted(expected.output.data(), row, op.width, op.top_k, DataType::fp32);
    const std::vector<float> exact = values_of(wanted, op.width);
    const Format format = host::row_format(exact, type);
    require_same_picks(row, got.picks(), wanted.picks());
    require_of_row(agrees_in_fp32(got.format().scale, format.scale), row, "a wrong scale");
    require_of_row(ends_in_zeros(got), row, "no zeros after its picks");
    require_of_row(actual.receipts[row] == receipts_due(op, got), row, "wrong receipts");
    worst = std::max(worst, row_error(row, values_of(got, op.width), exact, format));
  }
  if (actual.picked != expected.picked) throw std::runtime_error("noted other experts than it picked");
  return worst;
}

double return_error(const OpCase& given, const Outcome& actual, const Outcome& expected, DataType precision) {
  const auto& op = std::get<Experts>(given.op);
  const std::vector<std::byte> dispatched = given.input_bytes(precision);
  std::vector<float> got(op.width + receipt_columns);
  std::vector<float> wanted(got.size());
  double worst = 0;
  for (int row = 0; row < given.shape.rows; ++row) {
    widen(&actual.output[row * got.size() * size_of(precision)], precision, got);
    widen(&expected.output[row * wanted.size() * sizeof(float)], DataType::fp32, wanted);
    const host::DispatchRow arrived(dispatched.data(), row, op.width, op.top_k,
                                    given.formats(precision).input.type);
    std::array<float, receipt_columns> receipts{};
    host::spell_receipts(receipts_due(op, arrived), receipts);
    require_of_row(std::ranges::equal(receipts, std::span(got).last(receipt_columns)), row, "wrong receipts");
    worst = std::max(
        worst, row_error(row, std::span(got).first(op.width), std::span(wanted).first(op.width), precision));
  }
  return worst;
}

}  // namespace hpinfer::kernels::conformance
