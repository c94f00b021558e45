#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "serving/exchange.hpp"
#include "serving/lockstep.hpp"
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
    const collectives::Communicator& leaders;  ///< of the replicas that share this one's experts
  };

  /// Collective over the copy.
  TokenServer(Setup setup, Exchange& exchange, ServedCounts& counts);

  bool step() override;
  [[nodiscard]] bool computing() const override { return shard_.computing(); }
  void nap(double seconds) override { shard_.nap(seconds); }
  [[nodiscard]] bool finish() override;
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

  struct Flight {
    TokenScheduler::ScheduledStep plan;
    bool has_prompts = false;  ///< as in `Order`
    std::int64_t began_ns = 0;
  };

  void accept(const Delivery& delivery);
  /// Each is false if there was nothing to do.
  bool start_steps();
  bool end_step();
  void start(TokenScheduler::ScheduledStep plan, const Lockstep::Proposal& agreed);
  void stream_tokens(const TokenScheduler::ScheduledStep& plan, const MergedReport& report);
  void count_step(const Flight& flight, const MergedReport& report);

  Setup setup_;
  Exchange& exchange_;
  ServedCounts& counts_;
  Shard shard_;
  Leader leader_;
  Lockstep lockstep_;
  TokenScheduler scheduler_;
  bool router_picks_;
  std::optional<TokenScheduler::ScheduledStep> proposed_;  ///< while its round lasts
  std::deque<Flight> flights_;
  bool clients_done_ = false;
  bool all_done_ = false;  ///< in all replicas that share the experts
  std::int64_t last_ended_ns_ = 0;
  std::unordered_map<std::int64_t, Ticket> tickets_;
  std::int64_t next_key_ = 0;
  Sampling prefill_sampling_;
  Sampling decode_sampling_;
  StepCounts steps_;
};

}  // namespace hpinfer::serving
