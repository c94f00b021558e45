// One whole layer of a mixture of experts, with seeded weights: the router, Route, Experts and Collect.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "kernels/backend.hpp"

namespace hpinfer::benchmarks {

struct MixtureShape {
  std::string_view model;
  int width = 0;
  int inner_width = 0;
  int experts = 0;
  int top_k = 0;

  [[nodiscard]] std::int64_t weights_of_one() const { return std::int64_t{3} * width * inner_width; }
};

enum class Draw : std::uint8_t { balanced, skewed };

/// Of one pass through the layer.
struct LayerTiming {
  double seconds = 0;
  double busy_experts = 0;
};

class MixtureLayer {
 public:
  MixtureLayer(const MixtureShape& shape, kernels::DataType precision, kernels::Backend& backend);

  /// The median of `repeats` launches. Throws if a pick was lost, or a receipt is wrong.
  [[nodiscard]] LayerTiming time(Draw draw, int tokens, int repeats);

 private:
  /// In a model, a layer's weights have left a GPU's cache since their last use. So there are several copies.
  struct Copy {
    kernels::Experts op;
    std::unique_ptr<kernels::Layer> router;
    std::unique_ptr<kernels::Layer> experts;
  };

  [[nodiscard]] std::unique_ptr<kernels::Layer> load_route(Draw draw, int pass) const;

  MixtureShape shape_;
  kernels::DataType precision_;
  kernels::DataType wide_;
  kernels::Backend& backend_;
  int passes_;  ///< in one launch, each with other picks
  std::vector<Copy> copies_;
  std::unique_ptr<kernels::Layer> collect_;
};

}  // namespace hpinfer::benchmarks
