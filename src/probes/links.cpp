// The links probe. In each round ranks meet in pairs, and each in turn asks the other for messages. So the
// one who receives also holds the clock, and a time covers the data's arrival, not only its departure.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "probes/link_rounds.hpp"
#include "probes/pattern.hpp"
#include "probes/probes.hpp"
#include "probes/timings.hpp"

namespace hpinfer::probes {
namespace {

constexpr std::size_t small_bytes = 8;
constexpr std::size_t first_large_bytes = std::size_t{64} << 10U;
constexpr std::int64_t round_trips = 16;
constexpr int fewest_samples = 3;

/// Long enough that the request for it adds a few percent at most on the route's fastest links.
std::size_t largest_message(const Session& session) {
  if (session.route != Route::mpi_host) return std::size_t{256} << 20U;
  return std::size_t{session.crowded ? 4U : 16U} << 20U;
}

/// Asks for `count` messages, which are the pattern's runs from `shift` on. A count of 0 ends the turn.
struct Order {
  std::size_t bytes = 0;
  std::int64_t count = 0;
  std::size_t shift = 0;

  bool operator==(const Order&) const = default;
  [[nodiscard]] std::size_t offset(std::int64_t message) const {
    return message * std::max(bytes, line_bytes);
  }
};

class LinkEnd {
 public:
  explicit LinkEnd(const Session& session)
      : session_(session),
        orders_(session.open_traffic(session.world, Route::mpi_host)),
        traffic_(session.open_traffic(session.world, session.route)),
        buffers_(session, session.route != Route::mpi_host),
        received_(buffers_.allocate(largest_message(session))),
        pattern_(buffers_.random_pattern(received_.size())),
        request_(buffers_.allocate(small_bytes)) {}

  /// The direction from `partner` to this rank.
  ProbeRow meet(int partner, double end_s) {
    if (partner < session_.world.rank()) {
      answer(partner);
      return ask(partner, end_s);
    }
    ProbeRow row = ask(partner, (now_s() + end_s) / 2);
    answer(partner);
    return row;
  }

 private:
  void answer(int partner) {
    for (Order order = take(partner); order.count > 0; order = take(partner)) {
      traffic_->send(partner, request_.bytes());
      for (std::int64_t message = 0; message < order.count; ++message) {
        traffic_->receive(partner, request_.bytes());
        traffic_->send(partner, run_of(order, message));
      }
      traffic_->finish();
      session_.beat();
    }
  }

  ProbeRow ask(int partner, double end_s) {
    const double turn_s = end_s - now_s();
    CheckCounts messages;
    // The first use of a link connects it.
    fetch(partner, small_bytes, 1, messages);
    Timings small;
    for (const double until_s = now_s() + turn_s / 8;
         small.count() < fewest_samples || !session_.is_over(until_s);)
      small.add(fetch(partner, small_bytes, round_trips, messages));

    // Messages grow until they take a good while, so that a slow link keeps to its time too.
    const double good_while_s = std::clamp(turn_s / 16, 1e-3, 0.1);
    std::size_t bytes = first_large_bytes;
    Timings large;
    while (large.count() < fewest_samples || !session_.is_over(end_s)) {
      const double seconds = fetch(partner, bytes, 1, messages);
      large.add(seconds);
      if (seconds >= good_while_s || bytes == received_.size()) continue;
      bytes *= 4;
      large = {};
    }
    place(partner, {});
    return {.rank = partner,
            .peer = session_.world.rank(),
            .size_bytes = static_cast<std::int64_t>(bytes),
            .time_s = large.median_s(),
            .bytes_per_s = static_cast<double>(bytes) / large.median_s(),
            .latency_ms = small.median_s() / 2 * 1e3,
            .checked = messages.checked,
            .wrong = messages.wrong};
  }

  /// The mean seconds from a request to its message's arrival.
  double fetch(int partner, std::size_t bytes, std::int64_t count, CheckCounts& messages) {
    const Order order{bytes, count, shift_of(fetches_++)};
    const auto slot = [&](std::int64_t message) {
      return received_.bytes().subspan(order.offset(message), bytes);
    };
    place(partner, order);
    // The partner's sign that it is ready.
    traffic_->receive(partner, request_.bytes());
    traffic_->start_clock();
    for (std::int64_t message = 0; message < count; ++message) {
      traffic_->send(partner, request_.bytes());
      traffic_->receive(partner, slot(message));
    }
    const double seconds = traffic_->finish();
    for (std::int64_t message = 0; message < count; ++message) {
      messages.add(buffers_.same(slot(message), run_of(order, message)));
      session_.count_result();
    }
    return seconds / static_cast<double>(count);
  }

  /// Twice over, since it travels on the link that is in doubt.
  void place(int partner, const Order& order) {
    const std::array copies{order, order};
    orders_->send(partner, std::as_bytes(std::span(copies)));
  }

  Order take(int partner) {
    std::array<Order, 2> copies;
    orders_->receive(partner, std::as_writable_bytes(std::span(copies)));
    if (copies[0] != copies[1])
      throw std::runtime_error(fmt::format("a message from rank {} arrived damaged", partner));
    return copies[0];
  }

  [[nodiscard]] Memory run_of(const Order& order, std::int64_t message) const {
    return pattern_.bytes().subspan(order.shift + order.offset(message), order.bytes);
  }

  const Session& session_;
  std::unique_ptr<collectives::TimedTraffic> orders_;
  std::unique_ptr<collectives::TimedTraffic> traffic_;
  Buffers buffers_;
  kernels::Buffer received_;
  kernels::Buffer pattern_;
  kernels::Buffer request_;  ///< only its coming counts
  std::int64_t fetches_ = 0;
};

}  // namespace

Measurements measure_links(Session& session) {
  if (session.world.size() == 1) return {.notes = {"One rank has no link to measure."}};
  Measurements measured;
  Partners partners = partners_within_node(session.nodes, session.world.rank());
  if (session.on_gpu() && session.route == Route::mpi_host) {
    partners.clear();
    measured.notes.emplace_back(
        "MPI takes no device memory here, so links between nodes are measured from host to host, and those "
        "between the GPUs of a node not at all.");
  }
  const int rounds_within = std::ssize(partners);
  const Partners between = partners_between_nodes(session.nodes, session.world.rank());
  partners.insert(partners.end(), between.begin(), between.end());

  LinkEnd end(session);
  const int rounds = std::ssize(partners);
  for (int round = 0; round < rounds; ++round) {
    const double end_s = session.begin_part(round, rounds);
    if (!partners[round]) continue;
    measured.rows.push_back(end.meet(*partners[round], end_s));
    measured.rows.back().figure =
        round < rounds_within ? ProbeFigure::link_within_node : ProbeFigure::link_between_nodes;
  }
  session.stop_if_asked();
  return measured;
}

}  // namespace hpinfer::probes
