// Runs a model on a backend, a batch at a time, with copies and compute overlapped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/backend.hpp"
#include "models/layout.hpp"
#include "models/model.hpp"
#include "models/precision.hpp"
#include "models/sample_pool.hpp"

namespace hpinfer::engine {

struct Batch {
  /// The samples' bytes, end to end, in host or device memory. They stay in place until the batch is done.
  std::vector<std::span<const std::byte>> pieces;
  std::vector<std::uint32_t> sample_bytes;
};

/// In host memory, and good until the next `submit`.
struct Answers {
  std::span<const std::uint64_t> checksums;  ///< taken on the device, of what the model read
  std::span<const float> outputs;            ///< `Model::output_floats` for each sample, end to end
  double copy_in_s = 0;
  double compute_s = 0;
  double copy_out_s = 0;
};

class Engine {
 public:
  static constexpr int slots = 2;  ///< batches in flight

  virtual ~Engine() = default;
  /// Tunes and warms every bucket that a batch of up to `batch` samples can need and that is not ready yet.
  virtual void prepare(int batch) = 0;
  /// The same for the one bucket that `batch` needs.
  virtual void prepare_for(const Batch& batch) = 0;
  /// From now on, batches run beside kernels that hold `count` of a GPU's multiprocessors. Each count has
  /// its own plans, so `prepare` comes next.
  virtual void leave_processors(int /*count*/) {}
  /// Neither waits nor tunes. The batch is within `prepare`'s, and a slot is free.
  virtual void submit(const Batch& batch) = 0;
  /// The oldest batch in flight, once it is done. Never blocks.
  [[nodiscard]] virtual std::optional<Answers> poll() = 0;
  /// Sleeps for `seconds`, or less if the oldest batch in flight ends.
  virtual void nap(double seconds) = 0;
};

/// Called between the steps of long work, to show that it is moving.
using Heartbeat = std::function<void()>;

/// Loads the weights. `prepare` may then be given up to `max_batch`. The model and backend outlive it.
std::unique_ptr<Engine> make_engine(const models::Model& model, kernels::Backend& backend,
                                    const models::Precision& precision, int max_batch, Heartbeat heartbeat);

/// The device memory that `make_engine` and `prepare` take, worked out without allocating.
std::size_t device_bytes_needed(const models::Model& model, const models::Precision& precision,
                                int max_batch);

/// Ranks that work out the same answers together. Each takes a share of the experts, which are most of the
/// work.
struct SharedExperts {
  models::Share share;
  std::function<void(std::span<float>)> sum;  ///< over those ranks, in place
};

/// The fp32 outputs of the reference backend, which holds one op's weights at a time. A language model's
/// samples are check samples, and its outputs the checked logits of each of their forced steps, end to end.
/// With `fp8_weights`, the weights that fp8 would round are rounded so, and their biases shifted by `fit`.
std::vector<std::vector<float>> host_outputs(const models::Model& model,
                                             std::span<const std::vector<std::byte>> samples, int threads,
                                             const Heartbeat& heartbeat, bool fp8_weights = false,
                                             const SharedExperts& shared = {}, const models::Fit& fit = {});

/// `Precision::ranges` without a fit, from an fp32 pass of the reference backend over the check samples and a
/// few samples.
models::Ranges calibrate(const models::Model& model, int threads, const Heartbeat& heartbeat,
                         const SharedExperts& shared = {});

/// `precision` with the ranges that it needs and, for trained weights, its fit.
models::Precision with_calibration(const models::Model& model, models::Precision precision, int threads,
                                   const Heartbeat& heartbeat, const SharedExperts& shared = {});

}  // namespace hpinfer::engine
