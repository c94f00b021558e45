#include "ranks/team.hpp"

#include <fmt/format.h>

#include <chrono>
#include <map>
#include <thread>
#include <utility>

#include "kernels/device.hpp"
#include "records/result.hpp"
#include "telemetry/inventory.hpp"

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

}  // namespace

Team::Team() : world_(collectives::Communicator::world()), node_(world_.split_by_node()), watchdog_(world_) {
  const collectives::WaitActions actions{heartbeat(),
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

int Team::run(const std::function<records::ExitStatus(Team&)>& body) {
  // Streams that share a hardware queue wait for each other, and CUDA has 8 queues unless it is told
  // otherwise. MPI may be the first to start CUDA.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  const collectives::MpiSession session;
  Team team;
  int status = records::exit_broken;
  team.together("starting", [&] {
    try {
      status = body(team);
    } catch (const AgreedError& error) {
      if (team.leads() && *error.what() != '\0') fmt::print(stderr, "hpinfer: {}\n", error.what());
      status = error.status;
    }
    // The launcher may end the other ranks as soon as one exits with an error.
    std::fflush(nullptr);
    team.watchdog_.finish(team.world_);
  });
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

void Team::agree(const std::string& phase, const std::function<void()>& work) {
  enter(phase);
  Failure failure;
  try {
    work();
  } catch (const InputError& error) {
    failure = {records::exit_bad_input, place_, error.what()};
  } catch (const std::exception& error) {
    failure = {records::exit_broken, place_, message_of(error)};
  }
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
  } catch (const std::exception& error) {
    // Where many ranks fail at once, the first to speak ends the others before they repeat it.
    if (!leads()) std::this_thread::sleep_for(std::chrono::milliseconds(500 + 100 * (world_.rank() % 16)));
    fmt::print(stderr, "hpinfer: {}: {}\n", place_, message_of(error));
    collectives::abort_job(records::exit_broken);
  }
}

}  // namespace hpinfer::ranks
