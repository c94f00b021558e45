// A backend that times each op of another, in place, and counts its operations and bytes by formula.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "kernels/backend.hpp"

namespace hpinfer::benchmarks {

/// What a launch's buckets do not tell.
struct Load {
  double rows = 0;           ///< that are in use
  double pairs = 0;          ///< of a query and a key that it sees
  double cached_tokens = 0;  ///< whose keys and values are read
};

class Profiler final : public kernels::Backend {
 public:
  explicit Profiler(std::unique_ptr<kernels::Backend> real);
  ~Profiler() override;

  kernels::Device& device() override { return real_->device(); }
  std::vector<kernels::DataType> precisions() const override { return real_->precisions(); }
  std::map<std::string, std::string> libraries() const override { return real_->libraries(); }
  kernels::TuningTable& tuning() override { return real_->tuning(); }
  std::unique_ptr<kernels::Layer> load(const kernels::Op& op, const kernels::Formats& formats) override;
  kernels::Launch fuse(const kernels::Fusion& fusion, kernels::Stream& stream) override;
  int sub_batch_size(const kernels::SubBatching& ops, kernels::Stream& stream) override {
    return real_->sub_batch_size(ops, stream);
  }
  kernels::Launch named(const std::string& name, kernels::Launch step) override;
  /// The real backend's launch, but for the one that follows `begin`.
  kernels::Launch combine(std::vector<kernels::Launch> steps, kernels::Stream& stream) override;

  void begin();
  /// After that launch has ended: a row for each op that it ran, with the keys name, kind, type, seconds,
  /// operations and bytes.
  nlohmann::json end(const Load& load);

 private:
  struct Step;
  class WatchedLayer;

  std::unique_ptr<kernels::Backend> real_;
  std::unique_ptr<kernels::Layer> hold_;
  std::shared_ptr<Step> prepared_;  ///< the latest
  std::vector<std::shared_ptr<Step>> ran_;
  bool profiling_ = false;
};

}  // namespace hpinfer::benchmarks
