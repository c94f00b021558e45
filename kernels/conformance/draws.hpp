// The seeded values that cases are made of.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/conformance/op_case.hpp"
#include "kernels/conversion.hpp"

namespace hpinfer::kernels::conformance {

template <class T>
std::vector<std::byte> raw_bytes(const std::vector<T>& values) {
  const auto raw = std::as_bytes(std::span(values));
  return {raw.begin(), raw.end()};
}

/// Values are exact in the precision. The standard's distributions differ between libraries, and its engines
/// do not, so only an engine is used.
class Draws {
 public:
  explicit Draws(DataType precision) : precision_(precision) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }

  /// Uniform.
  std::vector<float> values(std::size_t count, float deviation, float mean = 0) {
    std::vector<float> drawn(count);
    for (float& value : drawn)
      value = mean + deviation * std::sqrt(12.0F) * (static_cast<float>(random_()) * 0x1p-32F - 0.5F);
    widen(to_bytes(drawn, precision_).data(), precision_, drawn);
    return drawn;
  }

  /// The unused rows are larger, so that any leak from them shows.
  std::vector<float> rows(const OpCase& batch, std::size_t width, float mean = 0) {
    std::vector<float> all = values(batch.shape.rows * width, 1, mean);
    for (float& value : std::span(all).subspan(batch.starts.back() * width)) value *= 8;
    return all;
  }

  std::vector<std::byte> bytes(std::size_t count) {
    std::vector<std::byte> drawn(count);
    for (std::byte& byte : drawn) byte = static_cast<std::byte>(below(256));
    return drawn;
  }

  Weights weights(std::int64_t count, float deviation, float mean = 0) {
    return {count, [all = std::make_shared<std::vector<float>>(values(count, deviation, mean))](
                       std::int64_t first, std::span<float> out) {
              std::copy_n(all->begin() + first, out.size(), out.begin());
            }};
  }

 private:
  DataType precision_;
  std::mt19937 random_;
};

/// Lengths 37, 1, 128, 16 and 65: on, past and between the edges of the tiles that kernels use.
inline OpCase text(std::string name, Op op, std::size_t outputs_per_row) {
  return {.name = std::move(name),
          .op = std::move(op),
          .shape = {6, 272, 128},
          .starts = {0, 37, 38, 166, 182, 247, 247},
          .outputs_per_row = outputs_per_row};
}

/// The part of `op_cases` that only language models need.
std::vector<OpCase> decoder_cases(DataType precision);
/// The part of `op_cases` for mixtures of experts.
std::vector<OpCase> mixture_cases(DataType precision);
/// Some of `wide_cases`, in fp8 or int8.
std::vector<OpCase> eight_bit_cases(const std::vector<OpCase>& wide_cases, DataType type);

}  // namespace hpinfer::kernels::conformance
