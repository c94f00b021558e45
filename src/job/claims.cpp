#include "job/claims.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <memory>
#include <random>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include "collectives/mpi/clock.hpp"
#include "inputs/input_file.hpp"
#include "telemetry/inventory.hpp"

namespace hpinfer::job {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds renewal_gap(500);
constexpr double lease_s = 10;

using OpenClaim = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

struct Owner {
  std::string host;
  std::string pid_namespace;
  pid_t pid = 0;
};

Owner this_process() {
  std::error_code unreadable;
  return {telemetry::host_name(), "in:" + fs::read_symlink("/proc/self/ns/pid", unreadable).string(),
          getpid()};
}

Owner owner_in(const std::vector<std::string>& lines) {
  Owner owner;
  if (!lines.empty()) std::istringstream(lines.front()) >> owner.host >> owner.pid_namespace >> owner.pid;
  return owner;
}

bool has_ended_here(const Owner& owner) {
  const Owner self = this_process();
  return owner.host == self.host && owner.pid_namespace == self.pid_namespace && owner.pid > 0 &&
         kill(owner.pid, 0) != 0 && errno == ESRCH;
}

fs::path claim_on(const fs::path& output) {
  const fs::path target = results::target_of(output);
  const std::string name = target.filename().string();
  // The claim's name must fit where the output's does.
  const std::string stem = name.size() < 200 ? name : std::to_string(std::hash<std::string>()(name));
  return target.parent_path() / fmt::format(".{}.claim", stem);
}

/// Of one length, so that it is rewritten in place. NFS passes it on when the file is closed.
bool write_claim(OpenClaim file, const std::string& owner, std::int64_t renewals) {
  return file && std::fputs(fmt::format("{}\n{:012}\n", owner, renewals).c_str(), file.get()) >= 0 &&
         std::fclose(file.release()) == 0;
}

}  // namespace

Claims::Claims() : ticker_(renewal_gap, [this] { renew(); }) {
  const Owner self = this_process();
  owner_ = fmt::format("{} {} {} {:08x}", self.host, self.pid_namespace, self.pid, std::random_device()());
}

Claims::~Claims() {
  const std::scoped_lock lock(mutex_);
  for (const fs::path& claim : std::exchange(claims_, {})) {
    if (is_own(claim)) unlink(claim.c_str());
  }
}

bool Claims::is_own(const fs::path& claim) const { return inputs::first_line(claim) == owner_; }

bool Claims::holds(const fs::path& output) const { return is_own(claim_on(output)); }

void Claims::renew() {
  const std::scoped_lock lock(mutex_);
  ++renewals_;
  for (const fs::path& claim : claims_) {
    if (is_own(claim)) write_claim({std::fopen(claim.c_str(), "r+e"), std::fclose}, owner_, renewals_);
  }
}

bool Claims::take_if_free(const fs::path& output) {
  const fs::path claim = claim_on(output);
  OpenClaim file(std::fopen(claim.c_str(), "wxe"), std::fclose);
  if (!file && errno == EEXIST) return false;
  if (!write_claim(std::move(file), owner_, 0))
    results::refuse_file(output, "cannot write there: " + std::generic_category().message(errno));
  const std::scoped_lock lock(mutex_);
  claims_.push_back(claim);
  return true;
}

/// By whether it changes, since the clocks of two hosts may differ.
bool Claims::is_abandoned(const fs::path& claim, const std::vector<std::string>& lines,
                          const results::Heartbeat& heartbeat) {
  const std::string owner = lines.empty() ? "" : lines.front();
  const std::int64_t start_ns = collectives::awake_ns();
  while (inputs::lines_if_readable(claim) == lines) {
    std::error_code absent;
    if (!fs::exists(fs::symlink_status(claim, absent))) return false;
    if (has_ended_here(owner_in(lines)) || dead_owners_.contains(owner)) return true;
    if (collectives::awake_s_since(start_ns) > lease_s) {
      if (!owner.empty()) dead_owners_.insert(owner);
      return true;
    }
    heartbeat();
    std::this_thread::sleep_for(renewal_gap / 5);
  }
  return false;
}

void Claims::take(const fs::path& output, const results::Heartbeat& heartbeat) {
  const fs::path claim = claim_on(output);
  while (!take_if_free(output)) {
    if (is_abandoned(claim, inputs::lines_if_readable(claim), heartbeat)) {
      if (unlink(claim.c_str()) == 0 || errno == ENOENT) continue;
      results::refuse_file(output, fmt::format("cannot remove {}, which a killed job left: {}",
                                               claim.string(), std::generic_category().message(errno)));
    }
    if (const Owner other = owner_in(inputs::lines_if_readable(claim)); other.pid > 0) {
      results::refuse_file(
          output, fmt::format("another job is writing it (process {} on {}); choose another name", other.pid,
                              other.host));
    }
  }
}

}  // namespace hpinfer::job
