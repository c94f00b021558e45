#pragma once

#include "engine/step.hpp"
#include "models/graph.hpp"

namespace hpinfer::engine {

/// A likely step that fills `bucket` as far as the cache holds it, for ops to be tuned on. Its sequences that
/// decode have about `typical_tokens` cached.
Step typical_step(const models::Graph& graph, const kernels::Shape& bucket, int typical_tokens);

}  // namespace hpinfer::engine
