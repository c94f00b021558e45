#include "models/prediction.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace hpinfer::models {

std::string best_classes(std::span<const float> scores) {
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < scores.size(); ++place) {
    if (!std::isnan(scores[place])) places.push_back(place);
  }
  const auto end = places.begin() + std::min<std::ptrdiff_t>(5, std::ssize(places));
  std::ranges::partial_sort(places, end, {},
                            [&](std::size_t place) { return std::pair(-scores[place], place); });
  return fmt::to_string(fmt::join(places.begin(), end, " "));
}

std::string best_span(std::span<const float> logits) {
  if (logits.size() < 2) return {};
  std::size_t start = 0;  // the best so far
  std::pair<std::size_t, std::size_t> best{0, 0};
  const auto score = [&](std::size_t first, std::size_t last) {
    return logits[2 * first] + logits[2 * last + 1];
  };
  for (std::size_t last = 0; last < logits.size() / 2; ++last) {
    if (logits[2 * last] > logits[2 * start]) start = last;
    if (score(start, last) > score(best.first, best.second)) best = {start, last};
  }
  return fmt::format("{} {}", best.first, best.second);
}

}  // namespace hpinfer::models
