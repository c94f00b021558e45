// The collectives probe, with the sizes and bandwidths of nccl-tests: a size is that of the whole array.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "probes/pattern.hpp"
#include "probes/probes.hpp"
#include "probes/timings.hpp"
#include "records/text.hpp"

namespace hpinfer::probes {
namespace {

using collectives::Communicator;

using Kind = ProbeFigure;

/// All-to-all connects each rank of a group with every other.
constexpr int largest_group = 16;
constexpr std::size_t growth = 8;
constexpr double most_in_a_row = 20;
/// Ranks add up this many different runs of the pattern.
constexpr std::uint32_t distinct_terms = 4;

/// In ascending order, and each with a line or more for every rank. Collective.
std::vector<std::size_t> nominal_sizes(const Session& session) {
  std::size_t largest = std::size_t{session.crowded ? 2U : 16U} << 20U;
  if (session.route == Route::nccl) {
    const std::size_t room = session.device().free_bytes() / session.ranks_on_device / 8;
    largest = std::bit_floor<std::size_t>(session.world.min(std::min(room, std::size_t{1} << 30U)));
  }
  const std::size_t least = std::bit_ceil(line_bytes * std::max(session.world.size(), 4));
  std::vector<std::size_t> sizes{std::max(largest, least)};
  while (sizes.front() / growth >= least) sizes.insert(sizes.begin(), sizes.front() / growth);
  return sizes;
}

/// Runs the collectives on runs of a pattern, and knows what they should give.
class Operations {
 public:
  Operations(const Session& session, std::size_t largest)
      : world_(session.world),
        groups_((world_.size() + largest_group - 1) / largest_group),
        // A group's ranks lie far apart, so that its traffic crosses the network.
        group_(world_.split(world_.rank() % groups_)),
        among_all_(session.open_traffic(world_, session.route)),
        in_group_(groups_ > 1 ? session.open_traffic(group_, session.route) : nullptr),
        buffers_(session, session.route == Route::nccl),
        output_(buffers_.allocate(largest)) {
    // Whole numbers whose sums are exact in fp32, in any order.
    const auto term = [key = kernels::random_key(session.settings.seed, "terms"),
                       limit = (1U << 24U) / world_.size()](std::uint32_t index) {
      return static_cast<float>(random_below(key, index % period_words, limit));
    };
    terms_ = buffers_.pattern(largest,
                              [&](std::uint32_t index) { return std::bit_cast<std::uint32_t>(term(index)); });
    sums_ = buffers_.pattern(largest, [&](std::uint32_t index) {
      float sum = 0;
      for (std::uint32_t run = 0; run < distinct_terms; ++run) {
        const std::uint32_t ranks = (world_.size() + distinct_terms - 1 - run) / distinct_terms;
        sum += static_cast<float>(ranks) * term(index + run * line_bytes / 4);
      }
      return std::bit_cast<std::uint32_t>(sum);
    });
  }

  [[nodiscard]] int groups() const { return groups_; }
  [[nodiscard]] std::size_t room() const { return output_.size(); }
  /// For all-to-all, of the largest group.
  [[nodiscard]] int ranks(Kind kind) const {
    return kind == Kind::all_to_all ? (world_.size() + groups_ - 1) / groups_ : world_.size();
  }

  /// Collective. The seconds of one of `count` operations in a row, each with an output of its own.
  double run(Kind kind, std::size_t bytes, int count) {
    collectives::TimedTraffic& traffic = kind == Kind::all_to_all && in_group_ ? *in_group_ : *among_all_;
    const std::size_t part = bytes / ranks(kind);
    ++runs_;
    traffic.start_clock();
    for (std::size_t at = 0; at < count * bytes; at += bytes) {
      const std::span<std::byte> out = output_.bytes().subspan(at, bytes);
      if (kind == Kind::all_reduce) {
        traffic.all_reduce(run_of(terms_, at + world_.rank() % distinct_terms * line_bytes, bytes), out);
      } else if (kind == Kind::all_gather) {
        traffic.all_gather(run_of(terms_, at + world_.rank() * part, part), out);
      } else {
        const std::size_t own = part * group_.size();
        traffic.all_to_all(run_of(terms_, at + group_.rank() * line_bytes, own), out.first(own));
      }
    }
    return traffic.finish() / count;
  }

  /// Whether operation `index` of the last run gave this rank the right output. Adds to `damage` if not.
  bool check(Kind kind, std::size_t bytes, int index, std::vector<Damage>& damage) {
    const std::size_t at = index * bytes;
    const Memory out = output_.bytes().subspan(at, bytes);
    bool right = true;
    const auto compare = [&](Memory found, Memory expected, std::optional<int> sender) {
      if (buffers_.same(found, expected)) return;
      right = false;
      Damage seen{kind, world_.rank(), sender};
      if (std::ranges::count(damage, seen) == 0) damage.push_back(seen);
    };
    if (kind != Kind::all_to_all) {
      compare(out, run_of(kind == Kind::all_reduce ? sums_ : terms_, at, bytes), std::nullopt);
      return right;
    }
    const std::size_t part = bytes / ranks(kind);
    for (int member = 0; member < group_.size(); ++member) {
      compare(out.subspan(member * part, part),
              run_of(terms_, at + member * line_bytes + group_.rank() * part, part),
              member * groups_ + world_.rank() % groups_);
    }
    return right;
  }

 private:
  [[nodiscard]] Memory run_of(const kernels::Buffer& pattern, std::size_t offset, std::size_t bytes) const {
    return pattern.bytes().subspan(shift_of(runs_) + offset, bytes);
  }

  const Communicator& world_;
  int groups_;
  Communicator group_;
  std::unique_ptr<collectives::TimedTraffic> among_all_;
  std::unique_ptr<collectives::TimedTraffic> in_group_;  ///< null where all ranks are one group
  Buffers buffers_;
  kernels::Buffer output_;
  kernels::Buffer terms_;
  kernels::Buffer sums_;
  std::int64_t runs_ = 0;
};

/// Collective, and the same on all ranks. A time is the slowest rank's.
ProbeRow measure_size(const Session& session, Operations& operations, Kind kind, std::size_t nominal,
                      double end_s, std::vector<Damage>& damage) {
  const Communicator& world = session.world;
  const int ranks = operations.ranks(kind);
  const std::size_t bytes = kind == Kind::all_reduce ? nominal : nominal - nominal % (ranks * line_bytes);
  CheckCounts outputs;
  const auto sample = [&](int count) {
    const double seconds = operations.run(kind, bytes, count);
    // Checking would disturb a neighbour that is still at work.
    const double slowest_s = world.max(seconds);
    for (int index = 0; index < count; ++index) {
      outputs.add(operations.check(kind, bytes, index, damage));
      session.count_result();
    }
    return slowest_s;
  };
  // The first operation of a size may connect ranks and load kernels.
  double latest_s = sample(1);
  Timings timings;
  const double sample_s = world.min(end_s - now_s()) / 4;
  const auto fitting = operations.room() / bytes;
  const double most = std::min<double>(most_in_a_row, fitting);
  do {
    // It follows a wait for the slowest, so it finds no rank napping.
    world.barrier();
    latest_s = sample(std::clamp(sample_s / latest_s, 1.0, most));
    timings.add(latest_s);
  } while (!world.any(session.is_over(end_s)));

  const double algorithm_rate = static_cast<double>(bytes) / timings.median_s();
  const double bus_factor = (kind == Kind::all_reduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
  return {.rank = -1,
          .figure = kind,
          .size_bytes = static_cast<std::int64_t>(bytes),
          .time_s = timings.median_s(),
          .bytes_per_s = algorithm_rate,
          .bus_bytes_per_s = algorithm_rate * bus_factor,
          .checked = world.sum(outputs.checked),
          .wrong = world.sum(outputs.wrong)};
}

}  // namespace

Measurements measure_collectives(Session& session) {
  if (session.world.size() == 1) return {.notes = {"One rank has no collectives to measure."}};
  const std::vector<std::size_t> sizes = nominal_sizes(session);
  Operations operations(session, sizes.back());
  Measurements measured;
  if (session.on_gpu() && session.route == Route::mpi_host)
    measured.notes.emplace_back("Over MPI, collectives are measured from host to host.");
  if (operations.groups() > 1) {
    measured.notes.push_back(fmt::format("All-to-all runs in {} groups of up to {} ranks at once.",
                                         operations.groups(), operations.ranks(Kind::all_to_all)));
  }

  constexpr std::array kinds{Kind::all_reduce, Kind::all_gather, Kind::all_to_all};
  const int steps = std::ssize(sizes);
  const double longest_s = std::max(session.settings.duration_s / kinds.size() / 4, 0.1);
  for (int first_part = 0; const Kind kind : kinds) {
    for (int step = 0; step < steps; ++step) {
      const double end_s = session.begin_part(first_part + step, kinds.size() * steps);
      const ProbeRow row = measure_size(session, operations, kind, sizes[step], end_s, measured.damage);
      if (session.world.rank() == 0) measured.rows.push_back(row);
      if (step + 1 == steps || row.time_s * growth <= longest_s) continue;
      measured.notes.push_back(
          fmt::format("Beyond {}, {} might take too long for this duration, and is left out.",
                      records::format_bytes(row.size_bytes), row.figure));
      break;
    }
    first_part += steps;
  }
  return measured;
}

}  // namespace hpinfer::probes
