// The host's answers when the router picks the experts. Rounding decides a near-tie, and the answer then
// differs by far more than rounding, so the host follows the device's picks and judges them apart.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.hpp"

namespace hpinfer::engine {

struct RoutedSample {
  std::vector<std::byte> check_sample;
  /// The device's: [tokens][layers][top_k], for the prompt and the forced tokens but the last.
  std::vector<std::int16_t> picks;
};

struct Replayed {
  std::vector<float> logits;
  std::int64_t differing_picks = 0;
  /// As `records::Replay::pick_error`. Infinite for picks that are too few, repeated, or no experts.
  double pick_error = 0;
};

std::vector<Replayed> replay(const models::Model& model, std::span<const RoutedSample> samples, int threads,
                             const Heartbeat& heartbeat, bool fp8_weights);

}  // namespace hpinfer::engine
