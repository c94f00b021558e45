// Tensors made of parts of others. Nothing is read until they are, and then only those parts.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops.hpp"

namespace hpinfer::models {

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Some rows and columns of `whole`, which has `width` columns and comes straight from a `WeightSource`.
kernels::Weights block(const kernels::Weights& whole, std::int64_t width, Range rows, Range columns);

/// Every `stride`th row of `whole`, which has `width` columns.
kernels::Weights every_nth_row(const kernels::Weights& whole, std::int64_t width, std::int64_t stride);

/// The listed rows of `whole`, which has `width` columns.
kernels::Weights picked_rows(const kernels::Weights& whole, std::int64_t width,
                             std::vector<std::int32_t> rows);

/// Each element times `factor`.
kernels::Weights multiplied(kernels::Weights whole, float factor);

/// `whole` has a row for each of `factors`.
kernels::Weights with_rows_multiplied(const kernels::Weights& whole, std::vector<float> factors);

/// `whole` has a column for each of `factors`.
kernels::Weights with_columns_multiplied(const kernels::Weights& whole, std::vector<float> factors);

/// `whole` has a column for each of `terms`.
kernels::Weights with_added(const kernels::Weights& whole, std::vector<float> terms);

/// End to end.
kernels::Weights stacked(const std::vector<kernels::Weights>& parts);

}  // namespace hpinfer::models
