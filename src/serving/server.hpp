#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::serving {

/// What a rank has served. Other threads may read it.
struct ServedCounts {
  std::atomic<std::int64_t> samples = 0;
  std::atomic<std::int64_t> batches = 0;  ///< or a language model's steps
  std::atomic<std::int64_t> batched = 0;  ///< the sum of their sizes
  std::atomic<std::int64_t> busy_ns = 0;
  std::atomic<std::int64_t> input_bytes = 0;
};

/// The steps of a language model's replica, as its first rank saw them.
struct StepCounts {
  double prefill_s = 0;
  double decode_s = 0;
  std::int64_t prefill_tokens = 0;
  std::int64_t decode_tokens = 0;
  double decode_bytes = 0;  ///< that one shard had to read
  double peak_cache_share = 0;
  double summed_bytes = 0;  ///< that all shards sent in all-reduces
  std::vector<records::TrafficRow> traffic;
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
  [[nodiscard]] virtual StepCounts step_counts() const { return {}; }
};

inline std::int64_t to_ns(double seconds) { return static_cast<std::int64_t>(seconds * 1e9); }

/// Throws if work that began at `began_ns` should have ended by now.
void check_device_moves(std::int64_t began_awake_ns, double timeout_s);

}  // namespace hpinfer::serving
