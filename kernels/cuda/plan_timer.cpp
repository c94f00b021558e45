#include "kernels/cuda/plan_timer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cuda/runtime.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Bytes that read as NaN in every precision.
constexpr int nan_byte = 0xFF;

// A short plan is repeated until the run is this long.
constexpr double timed_run_seconds = 300e-6;
constexpr double most_repeats = 8;

/// About twenty roundings in 16 bits. In fp32 it lies below the error of TF32. Tensor cores keep few bits of
/// a sum in fp8.
double tolerance_of(DataType precision) {
  if (precision == DataType::fp32) return 2e-4;
  return precision == DataType::bf16 || precision == DataType::fp8 ? 8e-2 : 1e-2;
}

bool all_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

double root_mean_square(const std::vector<float>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size());
}

void require_close_overall(std::vector<float> values, const std::vector<float>& expected, double tolerance) {
  std::ranges::transform(values, expected, values.begin(), std::minus{});
  const double error = root_mean_square(values);
  const double typical = root_mean_square(expected);
  if (error > tolerance * typical)
    throw Unfit(fmt::format("is off by {:.3g} where the typical value is {:.3g}", error, typical));
}

void require_close(const std::vector<float>& values, const std::vector<float>& expected, double tolerance,
                   DataType type) {
  const double typical = root_mean_square(expected);
  for (std::size_t i = 0; i < values.size(); ++i)
    if (error_beyond_rounding(values[i], expected[i], type) > tolerance * (std::abs(expected[i]) + typical))
      throw Unfit(fmt::format("gives {} where {} is right", values[i], expected[i]));
}

}  // namespace

Instruments::Instruments(Device& device)
    : spot_values(device.allocate(Spots::most * sizeof(float))),
      start(device.make_event()),
      stop(device.make_event()) {}

void GpuPlanTimer::verify(const KernelPlan& plan) {
  auto* values = instruments_.spot_values.as<float>();
  if (expected_.empty()) {
    trial_.expect(values, stream_);
    expected_ = fetch_spots();
    if (!all_finite(expected_)) throw std::runtime_error("the op's input or weights are not finite");
  }
  const Elements& output = trial_.output;
  if (trial_.collect) trial_.collect(stream_);
  fill(output.data, nan_byte, output.count * size_of(output.type), stream_);
  plan(trial_.checked, stream_);
  if (trial_.collect) trial_.collect(stream_);
  sample_spots(output, values, stream_);
  const std::vector<float> found = fetch_spots();
  if (!all_finite(found)) throw Unfit("an output is not finite or was not written");
  if (trial_.overall_tolerance)
    require_close_overall(found, expected_, *trial_.overall_tolerance);
  else
    require_close(found, expected_, tolerance_of(trial_.precision), output.type);
}

// Plans are timed as they will run, in a graph. Queued one by one, short ones would show the host's speed.
double GpuPlanTimer::seconds(const KernelPlan& plan) {
  const double rough = time([&](Stream& stream) { plan(trial_.timed, stream); });
  const int repeats =
      std::max<int>(std::clamp(timed_run_seconds / rough, 1.0, most_repeats), trial_.timed_weights.size());
  Launch graph;
  try {
    graph = capture([&](Stream& stream) { repeat(plan, repeats, stream); }, stream_);
  } catch (const std::runtime_error& error) {
    throw Unfit(fmt::format("cannot be captured: {}", error.what()));
  }
  // The GPU is busy with this launch while the timed one is queued.
  graph(stream_);
  return time(graph) / repeats;
}

void GpuPlanTimer::repeat(const KernelPlan& plan, int repeats, Stream& stream) const {
  const auto& weights = trial_.timed_weights;
  Arguments arguments = trial_.timed;
  for (int i = 0; i < repeats; ++i) {
    if (!weights.empty()) arguments.weight = weights[i % weights.size()];
    plan(arguments, stream);
  }
}

std::vector<float> GpuPlanTimer::fetch_spots() {
  std::vector<float> values(Spots{trial_.output.count}.count());
  stream_.copy(values.data(), instruments_.spot_values.data(), values.size() * sizeof(float));
  stream_.synchronize();
  return values;
}

double GpuPlanTimer::time(const Launch& work) {
  stream_.record(*instruments_.start);
  work(stream_);
  stream_.record(*instruments_.stop);
  stream_.synchronize();
  return instruments_.stop->seconds_since(*instruments_.start);
}

}  // namespace hpinfer::kernels::cuda
