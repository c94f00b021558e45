// What a language model's step brings to the device and takes from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/step.hpp"
#include "engine/workspace.hpp"

namespace hpinfer::engine {

class StepBuffers {
 public:
  /// `graph` outlives it.
  StepBuffers(const models::Graph& graph, const DecoderLimits& limits, kernels::Device& device);
  static std::size_t bytes_needed(const models::Graph& graph, const DecoderLimits& limits);

  [[nodiscard]] Ports ports() const;
  /// Notes the step's admissions. Returns the shape that its bucket must hold. Throws std::invalid_argument
  /// for a step that would reach outside the cache or these buffers.
  kernels::Shape admit(const Step& step);
  /// Queues one copy of an admitted step, padded to `bucket`. The last such copy has finished.
  void upload(const Step& step, const kernels::Shape& bucket, kernels::Stream& stream);
  /// Queues one copy of the choices and checksums, one of the experts' tallies, and one for each part's
  /// logits or picks that are wanted.
  void download(const Step& step, kernels::Stream& stream);
  /// Views the targets of the last `download`.
  [[nodiscard]] StepResult result() const;

 private:
  /// Offsets in bytes. The inputs begin with `starts`, and the results with the checksums.
  struct Layout {
    Layout(const models::Graph& graph, const DecoderLimits& limits);

    int pages_per_sample;
    std::size_t layers_with_experts;
    std::size_t sample_starts, past, sample_keys, tallies, tokens, pages, input_bytes;
    std::size_t entering, leaving, choices, result_bytes;
    std::size_t logits_per_sample, logit_bytes;
    std::size_t picks_per_row, pick_bytes, receipt_bytes;
  };

  DecoderLimits limits_;
  Layout layout_;
  int longest_part_;
  const kernels::ArgMax* choosing_;  ///< null but on the last stage
  bool staged_;
  std::vector<Step::Admission> slots_;
  std::vector<Step::Part> parts_;  ///< of the last `download`
  kernels::Buffer inputs_, host_inputs_;
  kernels::Buffer results_, host_results_;
  kernels::Buffer logits_, host_logits_;
  kernels::Buffer picked_, host_picked_;
  kernels::Buffer receipts_, host_tallies_;
};

}  // namespace hpinfer::engine
