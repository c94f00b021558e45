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
  StepBuffers(const models::Graph& graph, const DecoderLimits& limits, kernels::Device& device);
  static std::size_t bytes_needed(const models::Graph& graph, const DecoderLimits& limits);

  [[nodiscard]] Ports ports() const;
  /// Notes the step's admissions. Returns its parts, rows and longest part. Throws std::invalid_argument
  /// for a step that would reach outside the cache or these buffers.
  kernels::Shape admit(const Step& step);
  /// Queues one copy of an admitted step, padded to `bucket`. The last such copy has finished.
  void upload(const Step& step, const kernels::Shape& bucket, kernels::Stream& stream);
  /// Queues one copy of the choices and checksums, and one for each part that wants logits.
  void download(const Step& step, kernels::Stream& stream);
  /// Views the targets of the last `download`.
  [[nodiscard]] StepResult result() const;

 private:
  /// Offsets in bytes. The inputs begin with `starts`, and the results with the checksums.
  struct Layout {
    Layout(const models::Graph& graph, const DecoderLimits& limits);

    int pages_per_sample;
    std::size_t sample_starts, past, tokens, pages, input_bytes;
    std::size_t choices, result_bytes;
    std::size_t logits_per_sample, logit_bytes;
  };

  DecoderLimits limits_;
  Layout layout_;
  int longest_part_;
  int first_token_;
  std::vector<std::vector<std::int32_t>> slot_pages_;
  std::size_t parts_ = 0;
  std::size_t parts_with_logits_ = 0;
  kernels::Buffer inputs_, host_inputs_;
  kernels::Buffer results_, host_results_;
  kernels::Buffer logits_, host_logits_;
};

}  // namespace hpinfer::engine
