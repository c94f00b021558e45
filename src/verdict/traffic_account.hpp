// Where the time between ranks goes. docs/reference/network.md gives the reasoning.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// As fitted in the same run.
struct LinkModel {
  double latency_s = 0;
  double bytes_per_s = 0;
};

/// One shard's times in one step, on its own clock.
struct ShardTimes {
  double step_s = 0;                 ///< all-reduces included
  std::vector<double> all_reduce_s;  ///< each, from entering to leaving
};

struct TimedStep {
  std::span<const ShardTimes> shards;
  double sent_bytes = 0;  ///< by one rank in one all-reduce
  int tokens = 0;         ///< that the step produced
  bool decode = true;
  double weight = 1;  ///< the steps that this one stands for
};

/// The account of one tensor-parallel group, in constant memory.
class StepAccount {
 public:
  /// `ranks` has each shard's rank in the job.
  StepAccount(std::vector<int> ranks, LinkModel link);

  /// Throws unless every shard is there, each with the same number of all-reduces.
  void add(const TimedStep& step);
  /// For every rank a "decode" and a "prefill" row, of those kinds that were timed.
  [[nodiscard]] std::vector<records::TrafficRow> rows() const;

 private:
  struct Sums {
    std::int64_t steps = 0;
    double weight = 0;
    double tokens = 0;
    double sent_bytes = 0;
    double exchange_s = 0;
    double wire_s = 0;
    std::vector<double> step_s;  ///< by shard, like the next
    std::vector<double> all_reduce_s;
  };

  [[nodiscard]] records::TrafficRow row(const Sums& sums, std::size_t shard, const char* kind) const;

  std::vector<int> ranks_;
  LinkModel link_;
  Sums decode_;
  Sums prefill_;
};

/// A "batch" row for every rank that ran batches, from `test.ranks` and `test.duration_s`.
/// `links` is by rank, and empty for a rank that is alone in its cell.
std::vector<records::TrafficRow> batch_account(const TestResult& test,
                                               std::span<const std::optional<LinkModel>> links);

/// Answers return over MPI, which may be on a slower network than NCCL. A sentence, if they take over half of
/// some rank's link.
std::optional<std::string> crowded_answer_path(const TestResult& test,
                                               std::span<const std::optional<LinkModel>> links,
                                               std::size_t answer_bytes);

}  // namespace hpinfer::verdict
