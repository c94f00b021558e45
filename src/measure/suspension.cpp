#include "measure/suspension.hpp"

#include <fmt/format.h>

#include <cstdint>

#include "collectives/mpi/clock.hpp"

namespace hpinfer::measure {

std::vector<std::string> repeat_if_suspended(const JobContext& context, const std::string& label,
                                             const std::function<void()>& attempt) {
  constexpr int most_attempts = 4;
  const collectives::Communicator& world = context.team.world();
  std::vector<std::string> notes;
  for (int attempts = 0; attempts < most_attempts; ++attempts) {
    const std::int64_t before_ns = collectives::suspended_ns();
    attempt();
    const double own_s = static_cast<double>(collectives::suspended_ns() - before_ns) * 1e-9;
    const double longest_s = world.max(own_s);
    if (longest_s == 0) return notes;
    if (world.min(own_s) == 0) {
      const auto rank = static_cast<int>(world.min(own_s == longest_s ? world.rank() : world.size()));
      notes.push_back(fmt::format(
          "Rank {} on {} was suspended for {:.1f} s while others went on ({}). That time is in the figures.",
          rank, context.team.leads() ? context.ranks[rank].host : "", longest_s, label));
      return notes;
    }
    notes.push_back(fmt::format(
        "The job was suspended for {:.1f} s ({}), so that run was dropped and run again.", longest_s, label));
    context.progress.say("    " + notes.back());
  }
  throw ranks::AgreedError(
      records::exit_broken,
      fmt::format(
          "the job was suspended in each of {} attempts at one run, so it cannot be measured. Ask for nodes "
          "that are not shared in time, and go on with --resume",
          most_attempts));
}

}  // namespace hpinfer::measure
