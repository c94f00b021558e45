// Keeps two jobs from writing one file. Locks are missing or local on many NFS and Lustre mounts, so a claim
// is a file beside the output, made exclusively. Its owner rewrites it all the time, and a claim that stands
// still is taken over.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "collectives/mpi/ticker.hpp"
#include "results/whole_file.hpp"

namespace hpinfer::job {

class Claims {
 public:
  Claims();
  ~Claims();
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;

  /// False if there is a claim on the name already, even a dead job's. Throws InputError if none can be made.
  bool take_if_free(const std::filesystem::path& output);
  /// Throws InputError if a living job has it. Finding that out may take seconds.
  void take(const std::filesystem::path& output, const results::Heartbeat& heartbeat);
  /// False once another job has taken this one for dead, as it may while this one is suspended.
  [[nodiscard]] bool holds(const std::filesystem::path& output) const;

 private:
  [[nodiscard]] bool is_own(const std::filesystem::path& claim) const;
  bool is_abandoned(const std::filesystem::path& claim, const std::vector<std::string>& lines,
                    const results::Heartbeat& heartbeat);
  void renew();

  std::string owner_;  ///< the first line of each claim
  std::set<std::string> dead_owners_;
  std::mutex mutex_;  ///< of the next two
  std::vector<std::filesystem::path> claims_;
  std::int64_t renewals_ = 0;
  collectives::Ticker ticker_;
};

}  // namespace hpinfer::job
