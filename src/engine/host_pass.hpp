// One pass of the reference backend over all samples, without buckets or a scheduler.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/loaded_graph.hpp"
#include "engine/workspace.hpp"

namespace hpinfer::engine {

class HostPass {
 public:
  using Samples = std::span<const std::vector<std::byte>>;
  using Outputs = std::vector<std::vector<float>>;
  /// Is shown each node once it has run, and may change its output. A language model's rows are the prompt
  /// and the forced tokens but the last, of one sample after the other.
  using Observer = std::function<void(const models::Node&, const kernels::Shape&, const kernels::Operands&)>;

  struct Setup {
    int threads = 1;
    Heartbeat heartbeat;
    bool fp8_weights = false;
    SharedExperts shared;
    Observer observe;
    models::Fit fit;  ///< of a run in fp8; only with `fp8_weights`
  };

  explicit HostPass(Setup setup);

  /// As `host_outputs`.
  [[nodiscard]] Outputs outputs(const models::Model& model, Samples samples) const;

 private:
  [[nodiscard]] Outputs batch_outputs(const models::Model& model, Samples samples) const;
  [[nodiscard]] Outputs forced_logits(const models::Decoder& decoder, Samples check_samples) const;
  /// Holds one op's weights at a time.
  void run(const models::Graph& graph, const kernels::Shape& whole, const Wiring& wiring) const;
  template <class T>
  [[nodiscard]] kernels::Buffer copy_of(const std::vector<T>& values) const;

  Setup setup_;
  std::unique_ptr<kernels::Backend> backend_;
  DrainedStream stream_;
};

}  // namespace hpinfer::engine
