// The ranks of a job, and how they fail together.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/mpi/communicator.hpp"
#include "ranks/watchdog.hpp"
#include "records/errors.hpp"
#include "records/wire.hpp"

namespace hpinfer::ranks {

/// Thrown on every rank at once, so that the job ends in good order, with one message at most.
struct AgreedError : std::runtime_error {
  AgreedError(records::ExitStatus exit_status, const std::string& message)
      : std::runtime_error(message), status(exit_status) {}
  records::ExitStatus status;
};

template <class T>
void append(std::vector<T>& all, const std::vector<T>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

template <class T>
std::vector<T> decode_all(const std::vector<collectives::Bytes>& parts) {
  std::vector<T> values;
  values.reserve(parts.size());
  for (const collectives::Bytes& part : parts) values.push_back(records::decode<T>(part));
  return values;
}

/// By rank; empty except on rank 0.
template <class T>
std::vector<T> gather(const collectives::Communicator& group, const T& value) {
  return decode_all<T>(group.gather(records::encode(value)));
}

template <class T>
std::vector<T> all_gather(const collectives::Communicator& group, const T& value) {
  return decode_all<T>(group.all_gather(records::encode(value)));
}

template <class T>
void broadcast(const collectives::Communicator& group, T& value, int root = 0) {
  collectives::Bytes bytes = records::encode(value);
  group.broadcast(bytes, root);
  value = records::decode<T>(bytes);
}

/// Rank 0 decides for all.
template <class Decide>
auto decided_by_first(const collectives::Communicator& group, const Decide& decide) {
  decltype(decide()) decision{};
  if (group.rank() == 0) decision = decide();
  broadcast(group, decision);
  return decision;
}

class Team {
 public:
  /// Runs `body` on every rank, reports an error once, and returns the job's exit status on rank 0.
  /// MPI has `timeout_s` to start and to end, and a little more.
  static int run(double timeout_s, const std::function<records::ExitStatus(Team&)>& body);

  [[nodiscard]] const collectives::Communicator& world() const { return world_; }
  [[nodiscard]] const collectives::Communicator& node() const { return node_; }
  [[nodiscard]] bool leads() const { return world_.rank() == 0; }
  [[nodiscard]] const std::string& host() const { return host_; }
  /// The node of each rank, counted from 0.
  [[nodiscard]] const std::vector<int>& nodes() const { return nodes_; }

  /// Colours the ranks so that those with equal keys form a group.
  [[nodiscard]] collectives::Communicator split_by(const std::string& key) const;

  void set_device(std::string name);
  /// What to add to the message of a `kernels::DeviceError`; empty for nothing.
  void set_diagnosis(std::function<std::string()> diagnosis) { diagnosis_ = std::move(diagnosis); }
  void set_timeout(double seconds) { watchdog_.set_timeout(seconds); }
  [[nodiscard]] Sentry& sentry() { return sentry_; }
  /// Long work calls this to show that it is moving. Within `agree`, it throws Stopped after a stop signal.
  void beat();
  [[nodiscard]] std::function<void()> heartbeat() {
    return [this] { beat(); };
  }

  /// For work in which no rank needs another. If it throws on any rank, all throw an AgreedError, and
  /// after a stop signal all throw Stopped. `phase` completes "while ...".
  void agree(const std::string& phase, const std::function<void()>& work);
  /// Like `agree`, for work that a stop signal must not cut short.
  void insist(const std::string& phase, const std::function<void()>& work);
  /// For work that the ranks do together. If it throws, the others cannot be told, so the job is aborted.
  void together(const std::string& phase, const std::function<void()>& work);

  /// Collective. Throws an AgreedError, which ends in `advice`, unless all ranks have rank 0's `lines`.
  void require_same(const std::string& phase, const std::vector<std::string>& lines, std::string_view advice);
  /// Collective. Rank 0 writes its `text` to standard output.
  void print(std::string_view text);

 private:
  explicit Team(Sentry& sentry);
  void enter(const std::string& phase);
  [[nodiscard]] std::string message_of(const std::exception& error) const;

  Sentry& sentry_;
  collectives::Communicator world_;
  collectives::Communicator node_;
  Watchdog watchdog_;
  std::vector<int> nodes_;
  std::string host_;
  std::string device_;
  std::string place_;
  std::function<std::string()> diagnosis_;
  bool interruptible_ = false;
};

}  // namespace hpinfer::ranks
