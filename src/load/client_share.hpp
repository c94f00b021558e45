#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace hpinfer::load {

/// One client's part of the system's load. The parts of all clients lie end to end, from 0 to 1.
struct ClientShare {
  double begin = 0;
  double end = 1;

  [[nodiscard]] int of_users(int users) const {
    return static_cast<int>(std::lround(users * end) - std::lround(users * begin));
  }

  /// Whether this client sends a trace's line. Steps of the golden ratio deal any run of lines out evenly.
  [[nodiscard]] bool takes_line(std::int64_t index) const {
    const double place = std::fmod(static_cast<double>(index) * (std::numbers::phi - 1), 1.0);
    return place >= begin && place < end;
  }
};

}  // namespace hpinfer::load
