// The host-device probe: copies from pinned memory to a GPU and back, by each rank of a node in turn and then
// by all of them at once.
#include "probes/pattern.hpp"
#include "probes/probes.hpp"
#include "probes/timings.hpp"

namespace hpinfer::probes {
namespace {

constexpr std::size_t copy_bytes = std::size_t{128} << 20U;
constexpr int fewest_trips = 3;

struct Direction {
  Timings timings;
  CheckCounts copies;

  [[nodiscard]] ProbeRow row(int rank, ProbeFigure figure) const {
    return {.rank = rank,
            .figure = figure,
            .size_bytes = copy_bytes,
            .time_s = timings.median_s(),
            .bytes_per_s = copy_bytes / timings.median_s(),
            .checked = copies.checked,
            .wrong = copies.wrong};
  }
};

class RoundTrips {
 public:
  explicit RoundTrips(const Session& session)
      : session_(session),
        stream_(session.device().make_stream(kernels::Priority::normal)),
        start_(session.device().make_event()),
        end_(session.device().make_event()),
        digester_(session.backend, *stream_),
        pinned_(session, false),
        pattern_(pinned_.random_pattern(copy_bytes)),
        returned_(pinned_.allocate(copy_bytes)),
        on_device_(session.device().allocate(copy_bytes)),
        digests_{digest_on_host(source(0)), digest_on_host(source(1))} {}

  /// Collective over `group`, whose ranks start each copy together.
  void run(const collectives::Communicator& group, double end_s, ProbeFigure way_up, ProbeFigure way_down,
           std::vector<ProbeRow>& rows) {
    Direction up;
    Direction down;
    for (int trip = 0; trip < fewest_trips || !group.any(session_.is_over(end_s)); ++trip) {
      const std::size_t which = trips_++ % digests_.size();
      up.timings.add(timed_copy(group, on_device_.data(), source(which).data()));
      const Digest arrived = digester_.digest(on_device_.bytes());
      const bool intact = arrived == digests_.at(which);
      up.copies.add(intact);
      down.timings.add(timed_copy(group, returned_.data(), on_device_.data()));
      // The way back is not to blame for damage on the way there.
      down.copies.add(intact ? pinned_.same(returned_.bytes(), source(which))
                             : digest_on_host(returned_.bytes()) == arrived);
      session_.count_result();
    }
    rows.push_back(up.row(session_.world.rank(), way_up));
    rows.push_back(down.row(session_.world.rank(), way_down));
  }

 private:
  [[nodiscard]] Memory source(std::int64_t which) const {
    return pattern_.bytes().subspan(shift_of(which), copy_bytes);
  }

  double timed_copy(const collectives::Communicator& group, void* to, const void* from) {
    // The second barrier finds no rank napping.
    group.barrier();
    group.barrier();
    stream_->record(*start_);
    stream_->copy(to, from, copy_bytes);
    stream_->record(*end_);
    stream_->synchronize();
    return end_->seconds_since(*start_);
  }

  const Session& session_;
  std::unique_ptr<kernels::Stream> stream_;
  std::unique_ptr<kernels::Event> start_;
  std::unique_ptr<kernels::Event> end_;
  Digester digester_;
  Buffers pinned_;
  kernels::Buffer pattern_;
  kernels::Buffer returned_;
  kernels::Buffer on_device_;
  std::array<Digest, 2> digests_;
  std::size_t trips_ = 0;
};

}  // namespace

Measurements measure_host_device(Session& session) {
  if (!session.on_gpu())
    return {.notes = {"A CPU computes in the host's memory, so there are no host-device copies to measure."}};
  using enum ProbeFigure;
  RoundTrips trips(session);
  const collectives::Communicator alone = session.node.split(session.node.rank());
  const int turns = session.world.max(session.node.size());
  Measurements measured;
  for (int turn = 0; turn < turns; ++turn) {
    const double end_s = session.begin_part(turn, turns + 1);
    if (turn == session.node.rank()) trips.run(alone, end_s, host_to_device, device_to_host, measured.rows);
  }
  trips.run(session.node, session.begin_part(turns, turns + 1), host_to_device_all_at_once,
            device_to_host_all_at_once, measured.rows);
  return measured;
}

}  // namespace hpinfer::probes
