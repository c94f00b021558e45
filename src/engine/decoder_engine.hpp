// Runs one shard of a language model, a step at a time, over a paged KV cache.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "engine/engine.hpp"
#include "engine/step.hpp"
#include "models/decoder.hpp"

namespace hpinfer::engine {

/// Queues an in-place sum over the shards. It may be captured by `Backend::combine`.
using AllReduce =
    std::function<void(kernels::Stream& stream, void* data, std::size_t count, kernels::DataType type)>;

class DecoderEngine {
 public:
  virtual ~DecoderEngine() = default;
  /// Chooses the plans of every bucket. It needs no other shard, so one rank can do it first for all.
  virtual void tune() = 0;
  /// Makes every bucket ready to run; after `tune`, and on all shards together.
  virtual void warm() = 0;
  /// Neither waits nor tunes. One step is in flight at a time.
  virtual void submit(const Step& step) = 0;
  /// Never blocks.
  [[nodiscard]] virtual std::optional<StepResult> poll() = 0;
  /// Sleeps for `seconds`, or less if the step in flight ends.
  virtual void nap(double seconds) = 0;
};

struct DecoderSetup {
  models::Precision precision;
  models::Shard shard;
  DecoderLimits limits;
  AllReduce all_reduce;  ///< not called with a single shard
};

/// Generates or reads this shard's weights alone. `model.decoder()` is not null.
std::unique_ptr<DecoderEngine> make_decoder_engine(const models::Model& model, kernels::Backend& backend,
                                                   const DecoderSetup& setup, Heartbeat heartbeat);

/// The device memory that one shard takes, cache included, worked out without allocating.
std::size_t decoder_bytes_needed(const models::Model& model, const models::Precision& precision, int shards,
                                 const DecoderLimits& limits);

/// The largest tensor that a step sums over the shards.
std::size_t largest_all_reduce_bytes(const models::Model& model, const models::Precision& precision,
                                     const DecoderLimits& limits);

}  // namespace hpinfer::engine
