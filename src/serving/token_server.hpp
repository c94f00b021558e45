#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "serving/exchange.hpp"
#include "serving/messages.hpp"
#include "serving/shards.hpp"
#include "serving/token_scheduler.hpp"

namespace hpinfer::serving {

/// The first rank of a language model's replica: it schedules the steps, and streams their tokens back.
class TokenServer final : public Server {
 public:
  struct Setup {
    Shard::Setup shard;
    engine::DecoderLimits limits;
    models::Precision precision;
    std::optional<verdict::StepAccount> account;    ///< with several shards
    std::function<double(std::size_t)> sent_bytes;  ///< by one rank, for a tensor's all-reduce
  };

  /// Collective over the shards.
  TokenServer(Setup setup, Exchange& exchange, ServedCounts& counts);

  bool step() override;
  [[nodiscard]] bool computing() const override { return shard_.computing(); }
  void nap(double seconds) override { shard_.nap(seconds); }
  [[nodiscard]] bool finish() override { return leader_.dismiss(); }
  [[nodiscard]] StepCounts step_counts() const override;

 private:
  struct Ticket {
    int client = 0;
    bool apart = false;
    TokenAnswer::End end;
    std::int64_t began_ns = 0;
  };

  /// Times the first steps of a kind, and then one in many, so that timing costs next to nothing.
  struct Sampling {
    std::int64_t steps = 0;
    std::int64_t timed_at = 0;
    /// The steps that this one stands for, or 0 if it is not to be timed.
    int next_weight();
  };

  void accept(const Delivery& delivery);
  void start_step();
  void stream_tokens(const TokenScheduler::ScheduledStep& plan, const MergedReport& report);
  void count_tokens(const TokenScheduler::ScheduledStep& plan, const MergedReport& report);
  void count_step(const TokenScheduler::ScheduledStep& plan, const MergedReport& report, int weight);

  Setup setup_;
  Exchange& exchange_;
  ServedCounts& counts_;
  Shard shard_;
  Leader leader_;
  TokenScheduler scheduler_;
  std::optional<TokenScheduler::ScheduledStep> running_;
  int running_weight_ = 0;
  std::unordered_map<std::int64_t, Ticket> tickets_;
  std::int64_t next_key_ = 0;
  Sampling prefill_sampling_;
  Sampling decode_sampling_;
  int all_reduces_per_step_ = 0;  ///< known from the first step, which is timed
  StepCounts steps_;
};

}  // namespace hpinfer::serving
