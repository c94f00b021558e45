#include "ranks/team.hpp"

#include <fmt/format.h>

#include <chrono>
#include <map>
#include <thread>
#include <utility>

#include "kernels/device.hpp"
#include "ranks/stop_signal.hpp"
#include "records/console.hpp"
#include "records/result.hpp"
#include "records/text.hpp"
#include "telemetry/inventory.hpp"
#include "telemetry/launcher.hpp"

namespace hpinfer::ranks {
namespace {

struct Failure {
  records::ExitStatus status = records::exit_valid;
  std::string place;
  std::string message;
};

/// Numbers the distinct keys in order of appearance.
template <class Key>
std::vector<int> number_keys(const std::vector<Key>& keys) {
  std::map<Key, int> numbers;
  std::vector<int> numbered;
  numbered.reserve(keys.size());
  for (const Key& key : keys) numbered.push_back(numbers.try_emplace(key, numbers.size()).first->second);
  return numbered;
}

/// MPI waits for every rank, and does not tell for which. Rank 0 says so, or the last rank if rank 0 is the
/// one.
void watch_mpi(Sentry& sentry, std::string_view phase, double timeout_s) {
  const telemetry::Launch launch = telemetry::launch();
  const double limit_s = timeout_s + 10 + 0.1 * launch.ranks;
  if (launch.rank > 0 && launch.rank < launch.ranks - 1) {
    sentry.watch("", limit_s + 4);
    return;
  }
  sentry.watch(
      fmt::format("rank {} on {}, while {} MPI: no progress for {:.0f} s (see --timeout). It waits for "
                  "all {} rank(s), so any node or the network may be at fault; to find out which, try "
                  "each half of the nodes",
                  launch.rank, telemetry::host_name(), phase, limit_s, launch.ranks),
      limit_s + (launch.rank > 0 ? 2 : 0));
}

}  // namespace

Team::Team(Sentry& sentry)
    : sentry_(sentry),
      world_(collectives::Communicator::world()),
      node_(world_.split_by_node()),
      watchdog_(world_, sentry) {
  const collectives::WaitActions actions{[this] { watchdog_.beat(); },
                                         [this](double waited_s) { watchdog_.check_transfer(waited_s); }};
  world_.while_waiting(actions);
  node_.while_waiting(actions);
  RankInfo self;
  telemetry::describe_host(self);
  host_ = self.host;
  int first_on_node = world_.rank();
  broadcast(node_, first_on_node);
  nodes_ = number_keys(all_gather(world_, first_on_node));
}

int Team::run(double timeout_s, const std::function<records::ExitStatus(Team&)>& body) {
  // Streams that share a hardware queue wait for each other, and CUDA has 8 queues unless it is told
  // otherwise. MPI may be the first to start CUDA.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  // Buffers that NCCL registers while a graph is captured can make it hang between nodes, without an error.
  setenv("NCCL_GRAPH_REGISTER", "0", 0);
  records::outlive_failed_writes();
  Sentry sentry(telemetry::launch().rank == 0);
  watch_mpi(sentry, "starting", timeout_s);
  const collectives::MpiSession session;
  Team team(sentry);
  int status = records::exit_broken;
  team.together("starting", [&] {
    try {
      status = body(team);
    } catch (const AgreedError& error) {
      if (team.leads() && *error.what() != '\0') records::say(fmt::format("hpinfer: {}", error.what()));
      status = error.status;
    } catch (const Stopped&) {
      if (team.leads()) records::say("hpinfer: stopped by a signal, before any test");
      status = records::exit_stopped;
    }
    // The launcher may end the other ranks as soon as one exits with an error.
    std::fflush(nullptr);
    team.watchdog_.finish(team.world_);
  });
  watch_mpi(sentry, "ending", timeout_s);
  // Open MPI 5's mpirun can crash when ranks on several nodes exit with an error at once.
  return team.leads() ? status : records::exit_valid;
}

collectives::Communicator Team::split_by(const std::string& key) const {
  std::vector<int> colours = number_keys(gather(world_, key));
  broadcast(world_, colours);
  return world_.split(colours.at(world_.rank()));
}

void Team::set_device(std::string name) { device_ = std::move(name); }

void Team::enter(const std::string& phase) {
  const std::string device = device_.empty() ? "" : fmt::format(" ({})", device_);
  place_ = fmt::format("rank {} on {}{}, while {}", world_.rank(), host_, device, phase);
  watchdog_.set_place(place_);
}

std::string Team::message_of(const std::exception& error) const {
  const bool of_device = dynamic_cast<const kernels::DeviceError*>(&error) != nullptr;
  return of_device && diagnosis_ ? fmt::format("{}\n{}", error.what(), diagnosis_()) : error.what();
}

void Team::beat() {
  watchdog_.beat();
  if (interruptible_ && stop_requested()) throw Stopped{};
}

void Team::agree(const std::string& phase, const std::function<void()>& work) {
  insist(phase, [&] {
    interruptible_ = true;
    work();
  });
  if (world_.any(stop_requested())) throw Stopped{};
}

void Team::insist(const std::string& phase, const std::function<void()>& work) {
  enter(phase);
  Failure failure;
  try {
    work();
  } catch (const Stopped&) {
    request_stop();
  } catch (const InputError& error) {
    failure = {records::exit_bad_input, place_, error.what()};
  } catch (const std::exception& error) {
    failure = {records::exit_broken, place_, message_of(error)};
  }
  interruptible_ = false;
  const bool failed = failure.status != records::exit_valid;
  const std::int64_t failures = world_.sum(failed ? 1 : 0);
  if (failures == 0) return;
  const int first = static_cast<int>(world_.min(failed ? world_.rank() : world_.size()));
  broadcast(world_, failure, first);
  // Bad input that rank 0 meets is the job's; elsewhere it has to do with the rank's own node.
  if (failure.status == records::exit_bad_input && first == 0)
    throw AgreedError(failure.status, failure.message);
  const std::string others = failures > 1 ? fmt::format(" ({} ranks failed)", failures) : "";
  throw AgreedError(failure.status, fmt::format("{}: {}{}", failure.place, failure.message, others));
}

void Team::together(const std::string& phase, const std::function<void()>& work) {
  enter(phase);
  try {
    work();
  } catch (const AgreedError&) {
    throw;
  } catch (const Stopped&) {
    throw;
  } catch (const std::exception& error) {
    // Where many ranks fail at once, the first to speak ends the others before they repeat it.
    if (!leads()) std::this_thread::sleep_for(std::chrono::milliseconds(500 + 100 * (world_.rank() % 16)));
    watchdog_.end_job(fmt::format("{}: {}", place_, message_of(error)));
  }
}

void Team::require_same(const std::string& phase, const std::vector<std::string>& lines,
                        std::string_view advice) {
  std::vector<std::string> first = lines;
  broadcast(world_, first);
  insist(phase, [&] {
    if (const auto pair = records::first_difference(lines, first))
      throw InputError(
          fmt::format("it has '{}' where rank 0 has '{}'. {}", pair->first, pair->second, advice));
  });
}

void Team::print(std::string_view text) {
  insist("printing the report", [&] {
    if (leads()) records::print(text);
  });
}

}  // namespace hpinfer::ranks
