#include "kernels/host/dispatch_row.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/conversion.hpp"
#include "kernels/host/vector_checksum.hpp"

namespace hpinfer::kernels::host {
namespace {

HPINFER_VECTOR_CLONES float largest_magnitude(std::span<const float> values) {
  const float* data = values.data();
  float largest = 0;
#pragma omp simd reduction(max : largest)
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float size = std::abs(data[i]);
    largest = size > largest ? size : largest;
  }
  return largest;
}

}  // namespace

std::uint64_t DispatchRow::checksum() const { return vector_checksum(bytes_); }

Format row_format(std::span<const float> values, DataType type) {
  return {type, is_8_bit(type) ? scale_for(largest_magnitude(values), type) : 1};
}

void weigh_picks(const Route& op, std::span<const float> logits, std::span<Pick> picks) {
  const auto each_in_softmax = [&](const auto& take) {
    if (op.renormalises) {
      for (const Pick& pick : picks) take(logits[pick.expert]);
    } else {
      std::ranges::for_each(logits, take);
    }
  };
  float largest = -std::numeric_limits<float>::infinity();
  each_in_softmax([&](float logit) { largest = std::max(largest, logit); });
  float sum = 0;
  each_in_softmax([&](float logit) { sum += std::exp(logit - largest); });
  for (Pick& pick : picks) pick.weight = op.gain * std::exp(logits[pick.expert] - largest) / sum;
}

void write_dispatch_row(std::span<const float> values, std::span<const Pick> picks, DataType type,
                        std::byte* row) {
  const Format format = row_format(values, type);
  narrow(values, format, row);
  std::byte* const trailer = row + values.size() * size_of(type);
  std::memset(trailer, 0, dispatch_trailer_bytes(static_cast<int>(picks.size())));
  std::memcpy(trailer, &format.scale, sizeof format.scale);
  std::memcpy(trailer + sizeof format.scale, picks.data(), picks.size_bytes());
}

void spell_receipts(std::uint64_t receipts, std::span<float, receipt_columns> columns) {
  for (float& column : columns) {
    column = static_cast<float>(receipts & 0xFFU);
    receipts >>= 8U;
  }
}

}  // namespace hpinfer::kernels::host
