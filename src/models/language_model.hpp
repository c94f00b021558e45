#pragma once

#include <memory>

#include "models/builtin_decoders.hpp"
#include "models/decoder_graph.hpp"
#include "models/model.hpp"
#include "models/text_requests.hpp"

namespace hpinfer::models {

/// `settings` gives the seed, the routing and any fixed lengths. Throws InputError if those do not fit the
/// context, or if a checkpoint does not match `config`.
std::unique_ptr<Model> make_language_model(const DecoderConfig& config, const TextWorkload& workload,
                                           const TestSettings& settings,
                                           std::optional<Checkpoint> checkpoint = std::nullopt);

}  // namespace hpinfer::models
