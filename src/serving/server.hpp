#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "serving/shard_reports.hpp"
#include "verdict/step_account.hpp"

namespace hpinfer::serving {

/// What a rank has served. Other threads may read it.
struct ServedCounts {
  std::atomic<std::int64_t> samples = 0;
  std::atomic<std::int64_t> batches = 0;  ///< or a language model's steps
  std::atomic<std::int64_t> batched = 0;  ///< the sum of their sizes
  std::atomic<std::int64_t> busy_ns = 0;
  std::atomic<std::int64_t> input_bytes = 0;
  bool counting = true;  ///< false outside a steady window; for the serving thread alone
};

/// One rank's part in a split model.
struct SplitCounts {
  double sent_bytes = 0;
  double useful_bytes = 0;
  double working_s = 0;          ///< in its steps, without their hand-overs
  verdict::StepAccount account;  ///< on the first rank of its copy
};

/// The steps of a language model's replica. Its first rank has seen them; the others have only `split`.
struct StepCounts {
  double prefill_s = 0;
  double decode_s = 0;
  std::int64_t prefill_tokens = 0;
  std::int64_t decode_tokens = 0;
  double decode_bytes = 0;  ///< that its mean rank had to read
  double peak_cache_share = 0;
  double active_s = 0;         ///< in which it had a step in flight
  std::vector<Faults> faults;  ///< by `ParallelLayout::place_in_replica`
  SplitCounts split;
};

/// The part of a rank that computes.
class Server {
 public:
  virtual ~Server() = default;
  /// Never blocks. False if there was nothing to do.
  virtual bool step() = 0;
  /// Whether its device has work. Then `nap` ends early when that work does.
  [[nodiscard]] virtual bool computing() const = 0;
  virtual void nap(double seconds) = 0;
  /// Called until it holds, once this rank's clients are done.
  [[nodiscard]] virtual bool finish() { return true; }
  /// Collective over the ranks that share a model.
  [[nodiscard]] virtual StepCounts step_counts() const { return {}; }
};

inline std::int64_t to_ns(double seconds) { return static_cast<std::int64_t>(seconds * 1e9); }

/// Throws if work that began at `began_ns` should have ended by now.
void check_device_moves(std::int64_t began_awake_ns, double timeout_s);

}  // namespace hpinfer::serving
