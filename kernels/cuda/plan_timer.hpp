// Checks and times plans on the GPU, for the tuner.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/cuda/elements.hpp"
#include "kernels/cuda/tuner.hpp"

namespace hpinfer::kernels::cuda {

/// What every bench of a device needs.
struct Instruments {
  explicit Instruments(Device& device);

  Buffer spot_values;
  std::unique_ptr<Event> start;
  std::unique_ptr<Event> stop;
};

struct Trial {
  Arguments timed;
  Arguments checked;
  Elements output;
  DataType precision = DataType::fp32;  ///< of the inputs; it sets the tolerance
  /// Queues a computation, without the libraries, of the right values for `checked` at the output's `Spots`.
  std::function<void(float* values, Stream&)> expect;
  /// If there are any, they take the place of the weights of `timed`, each in turn.
  std::vector<const void*> timed_weights{};
  /// For several ops, whose roundings between them need not fall as those of `expect` do. The root mean
  /// square of the differences may then be this share of that of the values, and no single one is judged.
  std::optional<double> overall_tolerance{};
  /// For a plan whose results lie elsewhere: moves them into `output`, and leaves zeros.
  Launch collect{};
};

/// Touches the device only once it is given a plan.
class GpuPlanTimer final : public PlanTimer {
 public:
  GpuPlanTimer(Trial trial, Instruments& instruments, Stream& stream)
      : trial_(std::move(trial)), instruments_(instruments), stream_(stream) {}

  void verify(const KernelPlan& plan) override;
  double seconds(const KernelPlan& plan) override;

 private:
  std::vector<float> fetch_spots();
  void repeat(const KernelPlan& plan, int repeats, Stream& stream) const;
  double time(const Launch& work);

  Trial trial_;
  Instruments& instruments_;
  Stream& stream_;
  std::vector<float> expected_;
};

}  // namespace hpinfer::kernels::cuda
