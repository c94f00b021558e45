// Runs one rank's part of a language model, a step at a time, over a paged KV cache.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.hpp"
#include "engine/step.hpp"
#include "kernels/exchange_call.hpp"
#include "models/decoder.hpp"

namespace hpinfer::engine {

/// Queues an exchange with the other ranks. It may be captured by `Backend::combine`.
using Exchanger = std::function<void(kernels::Stream&, const kernels::ExchangeCall&)>;

class DecoderEngine {
 public:
  virtual ~DecoderEngine() = default;
  /// Chooses the plans of every bucket. It needs no other rank, so one rank can do it first for all.
  virtual void tune() = 0;
  /// Makes every bucket ready to run; after `tune`, and on all ranks of a copy together.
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
  models::ParallelLayout layout;
  DecoderLimits limits;
  Exchanger exchange;  ///< not called on a rank that has the whole model
};

/// Generates or reads this rank's weights alone. `model.decoder()` is not null.
std::unique_ptr<DecoderEngine> make_decoder_engine(const models::Model& model, kernels::Backend& backend,
                                                   const DecoderSetup& setup, Heartbeat heartbeat);

/// The most device memory that a rank of `layout` takes, cache included, worked out without allocating.
std::size_t decoder_bytes_needed(const models::Model& model, const models::Precision& precision,
                                 const models::ParallelLayout& layout, const DecoderLimits& limits);

struct ExchangeSize {
  kernels::ExchangeKind kind;
  std::size_t row_bytes;  ///< a part has a bucket's rows
};

/// Of one rank, in the order of `StepResult::exchange_s`.
std::vector<ExchangeSize> exchanges_in_step(const models::Model& model, const models::Precision& precision,
                                            const models::ParallelLayout& layout);

}  // namespace hpinfer::engine
