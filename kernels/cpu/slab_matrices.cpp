#include "kernels/cpu/slab_matrices.hpp"

#include <algorithm>
#include <array>

#include "kernels/conversion.hpp"
#include "kernels/host/dispatch_row.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels::cpu {
namespace {

/// Wide enough to hide the cost of a call to oneDNN, and narrow enough to give many threads work in decode.
constexpr std::int64_t most_slab_columns = 256;

constexpr std::int64_t parts_of(std::int64_t count, std::int64_t part) { return (count + part - 1) / part; }
constexpr std::int64_t round_up(std::int64_t count, std::int64_t step) {
  return parts_of(count, step) * step;
}

/// A plan for every count would take too long to make.
constexpr bool has_own_plan(std::int64_t rows) { return rows <= 2 || rows % 4 == 0; }

HPINFER_VECTOR_CLONES void scale_sums(float* sums, float row_scale, std::span<const float> column_scales) {
#pragma omp simd
  for (std::size_t i = 0; i < column_scales.size(); ++i) sums[i] *= row_scale * column_scales[i];
}

}  // namespace

SlabMatrices::SlabMatrices(const Size& size, DataType type, const ColumnReader& read, Device& device)
    : size_(size),
      type_(type),
      row_bytes_(round_up(size.depth * size_of(type), panel_depth_step * sizeof(std::uint32_t))),
      slabs_(parts_of(size.columns, most_slab_columns)),
      slab_columns_(round_up(parts_of(size.columns, slabs_), most_panel_columns)) {
  describe_plans();
  panels_ = find_panel_kernel(packed_, type);
  slab_bytes_ = aligned(packed_.get_size());
  weights_ = device.allocate(size.matrices * slabs_ * slab_bytes_);
  if (is_8_bit(type)) column_scales_.resize(size.matrices * slabs_ * slab_columns_);
  pack(read);
}

dnnl::primitive_desc SlabMatrices::describe(std::int64_t rows, const Layout& weights) const {
  return dnnl::matmul::primitive_desc(engine(), layout({rows, weights.get_dims().front()}, type_, Tag::ab),
                                      weights, layout({rows, slab_columns_}, DataType::fp32, Tag::ab),
                                      attributes(), /*allow_empty=*/true);
}

/// A count of rows that has no fast plan for the one copy of the weights takes that of the next larger.
void SlabMatrices::describe_plans() {
  const host::ThreadCount alone(1);
  const auto depth = static_cast<std::int64_t>(row_bytes_ / size_of(type_));
  dnnl::primitive_desc larger = describe(most_rows, layout({depth, slab_columns_}, type_, Tag::any));
  require_fast(larger, is_8_bit(type_));
  packed_ = larger.weights_desc();
  plans_.resize(most_rows + 1);
  for (std::int64_t rows = most_rows; rows > 0; --rows) {
    if (rows < most_rows && has_own_plan(rows)) {
      const dnnl::primitive_desc own = describe(rows, packed_);
      if (own && is_same_kernel(own, larger)) larger = own;
    }
    plans_[rows].description = larger;
    library_scratch_bytes_ = std::max(library_scratch_bytes_, larger.scratchpad_desc().get_size());
  }
}

void SlabMatrices::pack(const ColumnReader& read) {
  const Layout plain = layout(packed_.get_dims(), type_, Tag::ba);
  host::parallel_for(size_.matrices * slabs_, [&](std::int64_t slab) {
    const std::int64_t left = first_column(slab % slabs_);
    std::vector<float> values(size_.depth);
    std::vector<std::byte> elements(plain.get_size());
    for (std::int64_t column = 0; column < std::min(slab_columns_, size_.columns - left); ++column) {
      read(slab / slabs_, left + column, values);
      const Format format = host::row_format(values, type_);
      narrow(values, format, &elements[column * row_bytes_]);
      if (format.narrow()) column_scales_[slab * slab_columns_ + column] = format.scale;
    }
    const host::ThreadCount alone(1);
    const dnnl::reorder::primitive_desc plan(engine(), plain, engine(), packed_, attributes());
    execution(dnnl::reorder(plan), {{DNNL_ARG_FROM, view(plain, elements.data())},
                                    {DNNL_ARG_TO, view(packed_, weights_.data() + slab * slab_bytes_)},
                                    {DNNL_ARG_SCRATCHPAD, {plan.scratchpad_desc(), engine()}}})();
  });
}

void SlabMatrices::prepare(std::int64_t rows) {
  const host::ThreadCount alone(1);
  for (std::int64_t count = panels_.most_rows + 1; count <= std::min(rows, most_rows); ++count) {
    Plan& plan = plans_[count];
    if (!plan.primitive) plan.primitive = dnnl::primitive(plan.description);
  }
}

std::size_t SlabMatrices::workspace_bytes() const {
  return aligned(most_rows * ((1 + slab_columns_) * sizeof(float) + row_bytes_) + library_scratch_bytes_);
}

SlabMatrices::Workspace SlabMatrices::workspace(std::byte* memory) const {
  auto* const row_scales = reinterpret_cast<float*>(memory);
  float* const all_sums = row_scales + most_rows;
  auto* const input = reinterpret_cast<std::byte*>(all_sums + most_rows * slab_columns_);
  return {row_scales, all_sums, input, input + most_rows * row_bytes_};
}

std::byte* SlabMatrices::place_row(const Workspace& work, std::int64_t row, float scale) const {
  work.row_scales[row] = scale;
  std::byte* const place = work.input + row * row_bytes_;
  std::fill(place + size_.depth * size_of(type_), place + row_bytes_, std::byte{0});
  return place;
}

void SlabMatrices::multiply(const Workspace& work, std::int64_t rows, std::int64_t matrix,
                            std::int64_t slab) const {
  const std::int64_t index = matrix * slabs_ + slab;
  const std::byte* weights = weights_.data() + index * slab_bytes_;
  if (rows <= panels_.most_rows)
    multiply_by_panels(work, rows, weights);
  else
    multiply_by_library(work, rows, weights);
  if (column_scales_.empty()) return;
  for (std::int64_t row = 0; row < rows; ++row)
    scale_sums(work.sums + row * slab_columns_, work.row_scales[row],
               std::span(column_scales_).subspan(index * slab_columns_, slab_columns_));
}

void SlabMatrices::multiply_by_panels(const Workspace& work, std::int64_t rows, const std::byte* slab) const {
  const auto depth = static_cast<std::int64_t>(row_bytes_ / sizeof(std::uint32_t));
  const auto panel_at = [&](std::int64_t left) {
    const std::byte* panel = left < slab_columns_ ? slab + left * row_bytes_ : slab + slab_bytes_;
    return reinterpret_cast<const std::uint32_t*>(panel == weights_.data() + weights_.size() ? slab : panel);
  };
  alignas(64) std::array<PanelRow, most_panel_rows> panel_sums;
  for (std::int64_t left = 0; left < slab_columns_; left += panels_.columns) {
    panels_.product(reinterpret_cast<const std::uint32_t*>(work.input),
                    {panel_at(left), panel_at(left + panels_.columns), depth},
                    std::span(panel_sums.data(), rows));
    for (std::int64_t row = 0; row < rows; ++row)
      std::copy_n(panel_sums[row].data(), panels_.columns, work.sums + row * slab_columns_ + left);
  }
}

/// The plan may have more rows. They hold anything, and their sums are not read.
void SlabMatrices::multiply_by_library(const Workspace& work, std::int64_t rows,
                                       const std::byte* slab) const {
  const auto& [description, primitive] = plans_[rows];
  primitive.execute(dnnl::stream(engine()),
                    {{DNNL_ARG_SRC, view(description.src_desc(), work.input)},
                     {DNNL_ARG_WEIGHTS, view(packed_, slab)},
                     {DNNL_ARG_DST, view(description.dst_desc(), work.sums)},
                     {DNNL_ARG_SCRATCHPAD, view(description.scratchpad_desc(), work.library_scratch)}});
}

std::span<float> SlabMatrices::sums(const Workspace& work, std::int64_t row, std::int64_t slab) const {
  return {work.sums + row * slab_columns_,
          static_cast<std::size_t>(std::min(slab_columns_, size_.columns - first_column(slab)))};
}

}  // namespace hpinfer::kernels::cpu
