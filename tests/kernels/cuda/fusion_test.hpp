// What the tests of ops that run together share.
#pragma once

#include <cmath>
#include <cstdlib>

#include "tests/kernels/cuda/emulated_backend.hpp"

namespace hpinfer::kernels::cuda {

/// Over the root mean square of `expected`: that of the differences, and the largest of them.
inline std::pair<double, double> errors_of(const std::vector<float>& values,
                                           const std::vector<float>& expected) {
  double squares = 0;
  double error_squares = 0;
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double error = std::abs(values.at(i) - expected[i]);
    squares += expected[i] * expected[i];
    error_squares += error * error;
    largest = std::max(largest, error);
  }
  return {std::sqrt(error_squares / squares), largest / std::sqrt(squares / expected.size())};
}

inline std::vector<std::string> keys_from(const TuningTable& table, std::string_view start) {
  std::vector<std::string> keys;
  for (const auto& [key, plan] : table)
    if (key.starts_with(start)) keys.push_back(key);
  return keys;
}

/// `table`, with `plan` for the keys that begin with `start`.
inline TuningTable forcing(TuningTable table, std::string_view start, const std::string& plan) {
  for (const std::string& key : keys_from(table, start)) table[key] = plan;
  return table;
}

/// In each precision, with the unproven kernels switched on.
class FusionTest : public testing::TestWithParam<DataType> {
 protected:
  void SetUp() override {
    setenv("HPINFER_ENABLE", "all", 1);
    // One family of tiles is enough for the ops by themselves.
    setenv("HPINFER_DISABLE", "warp-tiles", 1);
  }
  void TearDown() override {
    unsetenv("HPINFER_ENABLE");
    unsetenv("HPINFER_DISABLE");
  }

  static DataType wide() { return is_8_bit(GetParam()) ? DataType::fp16 : GetParam(); }

  /// A few of the type's roundings.
  static double tolerance() {
    if (is_8_bit(GetParam())) return GetParam() == DataType::fp8 ? 0.05 : 0.03;
    return GetParam() == DataType::bf16 ? 0.012 : 0.0015;
  }
};

}  // namespace hpinfer::kernels::cuda
