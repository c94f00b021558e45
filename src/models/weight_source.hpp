// Where a model's tensors come from: a checkpoint, or the seed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "kernels/ops.hpp"
#include "models/checkpoint.hpp"

namespace hpinfer::models {

/// How a tensor's elements are drawn when no checkpoint has it.
struct Bell {
  float mean = 0;
  float deviation = 0;
};

/// Tensors have the names and layouts that transformers gives them.
class WeightSource {
 public:
  explicit WeightSource(std::int64_t seed, std::optional<Checkpoint> checkpoint = std::nullopt)
      : seed_(seed),
        checkpoint_(checkpoint ? std::make_shared<const Checkpoint>(*std::move(checkpoint)) : nullptr) {}

  kernels::Weights parameter(const std::string& name, const Dimensions& dimensions, Bell bell);
  /// One matrix of a parameter that stacks several.
  kernels::Weights slice(const std::string& name, const Dimensions& dimensions, Bell bell, int index);
  /// A tensor that is not learned, and so does not count as parameters.
  [[nodiscard]] kernels::Weights statistic(const std::string& name, const Dimensions& dimensions,
                                           Bell bell) const;
  /// Seeded, it multiplies the size of its input by `gain`.
  kernels::Linear linear(const std::string& name, int in_features, int out_features, float gain,
                         bool bias = true);
  /// A model's last layer. It is seeded if the checkpoint has none, as one saved for another task has not.
  kernels::Linear head(const std::string& name, int in_features, int out_features);

  [[nodiscard]] bool has(const std::string& name) const { return !checkpoint_ || checkpoint_->has(name); }
  [[nodiscard]] std::int64_t seed() const { return seed_; }
  /// Of the tensors asked for so far.
  [[nodiscard]] std::int64_t parameters() const { return parameters_; }
  [[nodiscard]] std::string origin() const;

 private:
  std::int64_t seed_;
  std::shared_ptr<const Checkpoint> checkpoint_;  ///< null for seeded weights
  std::int64_t parameters_ = 0;
  std::string seeded_head_;
};

}  // namespace hpinfer::models
