// The feed-forward of a mixture of experts.
#pragma once

#include <string>

#include "models/decoder_config.hpp"
#include "models/graph.hpp"
#include "models/layout.hpp"
#include "models/weight_source.hpp"
#include "records/settings.hpp"

namespace hpinfer::models {

struct ExpertLayer {
  std::string name;  ///< of the layer, with a dot at its end
  int index = 0;     ///< in the model
  Share in_stage;    ///< its place among this rank's layers
  float seeded_gain = 1;
  records::Routing routing = records::Routing::balanced;
};

/// Adds the router, this rank's experts and the exchanges with the others. `residual` may be `no_tensor`. The
/// result is still to be summed over the tensor shares.
Tensor add_experts(Graph& graph, const DecoderConfig& config, const ParallelLayout& layout,
                   const ExpertLayer& layer, WeightSource& source, Tensor input, Tensor residual);

}  // namespace hpinfer::models
