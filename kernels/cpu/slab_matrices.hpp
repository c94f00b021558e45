// Many matrices of one size, cut into slabs of columns. One thread multiplies a slab, by any count of rows up
// to `most_rows`, so that counts which are known only when the op runs need no plan of their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "kernels/cpu/panel_kernel.hpp"

namespace hpinfer::kernels::cpu {

class SlabMatrices {
 public:
  static constexpr std::int64_t most_rows = 128;

  struct Size {
    std::int64_t matrices;
    std::int64_t depth;
    std::int64_t columns;
  };

  /// Fills in the weights of one column. Several threads may call it at once.
  using ColumnReader = std::function<void(std::int64_t matrix, std::int64_t column, std::span<float> out)>;

  /// One thread's rows and their products, in `workspace_bytes` of memory.
  struct Workspace {
    float* row_scales;
    float* sums;
    std::byte* input;
    std::byte* library_scratch;
  };

  /// In int8 each column gets its own scale.
  SlabMatrices(const Size& size, DataType type, const ColumnReader& read, Device& device);

  /// Makes the code for up to `rows` rows. oneDNN's cache shares it between equal layers.
  void prepare(std::int64_t rows);

  [[nodiscard]] std::int64_t slabs() const { return slabs_; }
  [[nodiscard]] std::int64_t first_column(std::int64_t slab) const { return slab * slab_columns_; }
  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] Workspace workspace(std::byte* memory) const;

  /// The place for the elements of an input row, which are to be multiplied by `scale`.
  [[nodiscard]] std::byte* place_row(const Workspace& work, std::int64_t row, float scale) const;
  void multiply(const Workspace& work, std::int64_t rows, std::int64_t matrix, std::int64_t slab) const;
  /// What `multiply` left for one row.
  [[nodiscard]] std::span<float> sums(const Workspace& work, std::int64_t row, std::int64_t slab) const;

 private:
  struct Plan {
    dnnl::primitive_desc description;
    dnnl::primitive primitive;
  };

  [[nodiscard]] dnnl::primitive_desc describe(std::int64_t rows, const Layout& weights) const;
  void describe_plans();
  void pack(const ColumnReader& read);
  void multiply_by_panels(const Workspace& work, std::int64_t rows, const std::byte* slab) const;
  void multiply_by_library(const Workspace& work, std::int64_t rows, const std::byte* slab) const;

  Size size_;
  DataType type_;
  std::int64_t row_bytes_;  ///< of the input, with the zeros that our kernel needs after it
  std::int64_t slabs_;      ///< of one matrix
  std::int64_t slab_columns_;
  Layout packed_;  ///< of one slab
  PanelKernel panels_;
  std::vector<Plan> plans_;  ///< by count of rows
  std::size_t library_scratch_bytes_ = 0;
  std::size_t slab_bytes_ = 0;
  Buffer weights_;
  std::vector<float> column_scales_;  ///< in int8: [matrices][slabs][slab_columns]
};

}  // namespace hpinfer::kernels::cpu
