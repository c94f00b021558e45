// The small seeded cases that every backend must get right. They are plain data, tied to no device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/routing.hpp"

namespace hpinfer::kernels::conformance {

enum class Output : std::uint8_t {
  activations,
  row_per_sample,  ///< activations, also for the unused samples
  fp32,
  checksums,  ///< 8 bytes for each sample that must be exact; a `Choice` and a scan's word count too
  dispatch_rows,
  return_rows,
  none
};

struct OpCase {
  std::string name;
  Op op;
  Shape shape;
  std::vector<std::int32_t> starts;  ///< mostly leaves some rows and a sample of `shape` unused
  std::vector<float> input;          ///< activations, for all rows of `shape`
  std::vector<std::byte> raw_input;  ///< instead of `input`: pixels, tokens or logits
  std::vector<float> residual;
  Output output = Output::activations;
  std::size_t outputs_per_row = 0;
  double leeway = 0;  ///< the error that the op's definition allows besides rounding
  std::vector<std::int32_t> past;
  std::vector<std::int32_t> pages;
  std::vector<float> cache;   ///< the stale values that the first step finds
  std::vector<OpCase> later;  ///< further steps of the same layer, on the same cache

  std::vector<std::uint64_t> sample_keys;
  std::vector<Pick> picks;              ///< [rows][top_k]: with `input`, they make the dispatch rows
  std::vector<std::uint64_t> receipts;  ///< that `Collect` is to find

  Formats narrowed;  ///< which tensors are in 8 bits; its wide type is of no account

  [[nodiscard]] Formats formats(DataType precision) const;
  /// This step and the later ones.
  [[nodiscard]] std::vector<const OpCase*> steps() const;

  /// The bytes to put on a device that runs in `precision`.
  [[nodiscard]] std::vector<std::byte> input_bytes(DataType precision) const;
  [[nodiscard]] std::vector<std::byte> residual_bytes(DataType precision) const;
  [[nodiscard]] Format output_format(DataType precision) const {
    return output == Output::fp32 ? DataType::fp32 : formats(precision).output;
  }
  [[nodiscard]] std::size_t output_size(DataType precision) const;
  /// How many values, at the start of the output, the op must get right.
  [[nodiscard]] std::size_t used_outputs() const {
    return (output == Output::row_per_sample ? shape.samples : starts.back()) * outputs_per_row;
  }
};

std::vector<std::byte> to_bytes(const std::vector<float>& values, const Format& format);

}  // namespace hpinfer::kernels::conformance
