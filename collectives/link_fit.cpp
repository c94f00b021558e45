#include "collectives/link_fit.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace hpinfer::collectives {
namespace {

constexpr std::size_t tiny_bytes = 64;
constexpr std::size_t first_large_bytes = std::size_t{32} << 10U;
constexpr std::size_t stretch_bytes = std::size_t{2} << 20U;
constexpr double latency_budget_s = 0.04;
constexpr double bandwidth_budget_s = 0.2;
constexpr double long_enough_s = 0.015;  // for one large message: many naps, and more than a time slice
constexpr int fewest_repeats = 5;
constexpr int most_repeats = 64;
constexpr int most_series = 4;
constexpr double stalled_over_median = 1.05;

/// The seconds that each of `repeats` operations took here. They run back to back, so that a token bucket
/// stays empty once the first have drained it.
using Series = std::function<std::vector<double>(std::size_t bytes, int repeats)>;

int repeats_within(double budget_s, double each_s) {
  return static_cast<int>(std::clamp<double>(budget_s / each_s, fewest_repeats, most_repeats));
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// The mean time in the fastest stretch of repeats, since a busy core only ever slows a link. A stretch is
/// far longer than the burst that a token bucket saves up during a stall.
double best_stretch(std::span<const double> times, std::size_t bytes_each) {
  const std::size_t length = std::clamp<std::size_t>(stretch_bytes / bytes_each, 1, times.size());
  double best = std::numeric_limits<double>::max();
  for (std::size_t first = 0; first + length <= times.size(); ++first) {
    const auto stretch = times.subspan(first, length);
    best = std::min(best, std::reduce(stretch.begin(), stretch.end()) / static_cast<double>(length));
  }
  return best;
}

class Fitter {
 public:
  Fitter(const Communicator& group, Series series) : group_(group), series_(std::move(series)) {}

  LinkFit fit(const std::function<double(std::size_t)>& sent_bytes) const {
    const double tiny_s = tiny_message_s();
    const auto [large_bytes, large_s] =
        long_message(std::clamp(10 * tiny_s, long_enough_s, 3 * long_enough_s));
    // Only on a machine too busy to measure is the latency half of a long message's time.
    const double wire_s = std::max(large_s - tiny_s, large_s / 2);
    const double bytes_per_s = (sent_bytes(large_bytes) - sent_bytes(tiny_bytes)) / wire_s;
    return {std::max(0.0, tiny_s - sent_bytes(tiny_bytes) / bytes_per_s), bytes_per_s};
  }

 private:
  struct Point {
    std::size_t bytes;
    double seconds;
  };

  /// For each repeat, the mean over the ranks.
  [[nodiscard]] std::vector<double> times_s(std::size_t bytes, int repeats) const {
    std::vector<double> seconds = series_(bytes, repeats + 1);
    seconds.erase(seconds.begin());  // it waited for the ranks to start
    // In integers, so that all ranks come to the same decisions.
    std::vector<std::int64_t> sums_ns(repeats);
    std::ranges::transform(seconds, sums_ns.begin(),
                           [](double time) { return std::llround(time * 1e9) + 1; });
    group_.sum(sums_ns);
    std::ranges::transform(sums_ns, seconds.begin(), [&](std::int64_t sum_ns) {
      return static_cast<double>(sum_ns) * 1e-9 / group_.size();
    });
    return seconds;
  }

  [[nodiscard]] double tiny_message_s() const {
    const double rough_s = median(times_s(tiny_bytes, 3));
    return median(times_s(tiny_bytes, repeats_within(latency_budget_s, rough_s)));
  }

  /// On a slow link a series is hardly longer than a stretch, so one stall of TCP can spoil every stretch.
  [[nodiscard]] double steady_message_s(std::size_t bytes, int repeats) const {
    double best_s = std::numeric_limits<double>::max();
    for (int attempt = 0; attempt < most_series; ++attempt) {
      const std::vector<double> times = times_s(bytes, repeats);
      best_s = std::min(best_s, best_stretch(times, bytes));
      if (best_s <= stalled_over_median * median(times)) break;
    }
    return best_s;
  }

  /// The first size that takes `wanted_s`, or else the largest.
  [[nodiscard]] Point long_message(double wanted_s) const {
    for (std::size_t bytes = first_large_bytes;; bytes *= 2) {
      const bool largest = bytes >= largest_fit_bytes;
      const double rough_s = times_s(bytes, 1).front();
      if (rough_s < wanted_s && !largest) continue;
      const double seconds = steady_message_s(bytes, repeats_within(bandwidth_budget_s, rough_s));
      // Otherwise the rough time was a stall.
      if (seconds >= wanted_s / 2 || largest) return {bytes, seconds};
    }
  }

  const Communicator& group_;
  Series series_;
};

}  // namespace

std::optional<LinkFit> fit_group(const Communicator& ranks, Group& group, ExchangeKind kind,
                                 kernels::Device& device) {
  if (ranks.size() == 1) return std::nullopt;
  const kernels::Buffer input = device.allocate(largest_fit_bytes);
  const kernels::Buffer output = device.allocate(largest_fit_bytes);
  const auto stream = device.make_stream(kernels::Priority::normal);
  const auto part_of = [&](std::size_t bytes) {
    return kind == ExchangeKind::all_gather ? std::max<std::size_t>(bytes / ranks.size(), 1) : bytes;
  };
  const auto enqueue = [&](ExchangeKind each, std::size_t part_bytes) {
    group.enqueue_traffic(*stream, {each, input.data(), output.data(), part_bytes});
  };
  const auto enqueue_one = [&](std::size_t bytes) {
    const bool receives = kind == ExchangeKind::send && ranks.rank() == 1;
    enqueue(receives ? ExchangeKind::receive : kind, part_of(bytes));
    // A send may end while its bytes are in a buffer, so the sender waits for a word back.
    if (kind == ExchangeKind::send)
      enqueue(receives ? ExchangeKind::send : ExchangeKind::receive, tiny_bytes);
  };
  std::vector<std::unique_ptr<kernels::Event>> marks;
  const auto series = [&](std::size_t bytes, int repeats) {
    while (std::ssize(marks) <= repeats) marks.push_back(device.make_event());
    stream->record(*marks.front());
    for (int repeat = 1; repeat <= repeats; ++repeat) {
      enqueue_one(bytes);
      stream->record(*marks[repeat]);
    }
    ranks.wait_for_transfer([&] {
      group.check();
      return marks[repeats]->reached();
    });
    std::vector<double> seconds(repeats);
    for (int repeat = 0; repeat < repeats; ++repeat) {
      seconds[repeat] = marks[repeat + 1]->seconds_since(*marks[repeat]);
    }
    return seconds;
  };
  LinkFit fit =
      Fitter(ranks, series).fit([&](std::size_t bytes) { return group.sent_bytes(kind, part_of(bytes)); });
  if (kind == ExchangeKind::send) fit.latency_s /= 2;
  return fit;
}

std::optional<LinkFit> fit_transport(const Communicator& cell, Transport& transport,
                                     kernels::Device& device) {
  if (cell.size() == 1) return std::nullopt;
  const auto allocate = [&] {
    return transport.memory() == Memory::device ? device.allocate(largest_fit_bytes)
                                                : device.allocate_host(largest_fit_bytes);
  };
  const kernels::Buffer out = allocate();
  const kernels::Buffer in = allocate();
  const int before = (cell.rank() + cell.size() - 1) % cell.size();
  const auto series = [&](std::size_t bytes, int repeats) {
    std::vector<double> seconds(repeats);
    std::int64_t last_ns = now_ns();
    for (double& time : seconds) {
      const std::int64_t received = transport.received(before);
      // In this order, for the reason that HostExchange::exchange gives.
      transport.send((cell.rank() + 1) % cell.size(), out.bytes().first(bytes));
      transport.receive(before, in.bytes().first(bytes));
      cell.wait_for_transfer([&] {
        transport.progress();
        return transport.received(before) > received;
      });
      const std::int64_t start_ns = std::exchange(last_ns, now_ns());
      time = static_cast<double>(last_ns - start_ns) * 1e-9;
    }
    cell.wait_for_transfer([&] { return transport.settle(); });
    return seconds;
  };
  return Fitter(cell, series).fit([](std::size_t bytes) { return static_cast<double>(bytes); });
}

}  // namespace hpinfer::collectives
