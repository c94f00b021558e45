// The ranks of a language model's replica. The first sends each step to the others, and merges what they
// report.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "collectives/mpi/mailbox.hpp"
#include "serving/shard_reports.hpp"
#include "serving/step_log.hpp"

namespace hpinfer::serving {

/// One rank's engine, as the serving loop uses it. Steps queue here, and run in their order.
class Shard {
 public:
  struct Setup {
    const models::Decoder& decoder;
    engine::DecoderEngine& engine;
    const collectives::Communicator& replica;  ///< by `ParallelLayout::place_in_replica`
    const collectives::Communicator& copy;     ///< by `ParallelLayout::place`
    StepLog::Setup log;
    models::StepReads reads;
    std::function<void()> check_links;
    double timeout_s;
  };

  /// Collective over the replica.
  Shard(const Setup& setup, ServedCounts& counts)
      : setup_(setup), counts_(counts), mailbox_(setup.replica), log_(setup.log) {}

  void submit(Order order);
  /// Of the oldest step, once it is done.
  [[nodiscard]] std::optional<ShardReport> poll();
  [[nodiscard]] bool computing() const { return !orders_.empty(); }
  void nap(double seconds) const { setup_.engine.nap(seconds); }
  [[nodiscard]] collectives::Mailbox& mailbox() { return mailbox_; }
  [[nodiscard]] const models::ParallelLayout& layout() const { return setup_.log.layout; }
  /// Collective over the copy.
  [[nodiscard]] SplitCounts split_counts() const { return log_.counts(setup_.copy); }

 private:
  void start_next();
  [[nodiscard]] ShardReport report_of(const engine::Step& step, const engine::StepResult& result) const;

  Setup setup_;
  ServedCounts& counts_;
  collectives::Mailbox mailbox_;
  StepLog log_;
  std::deque<Order> orders_;  ///< the first is on the device
  std::int64_t began_awake_ns_ = 0;
};

/// The first rank of a replica.
class Leader {
 public:
  explicit Leader(Shard& shard) : shard_(shard), reports_(shard.layout().ranks_per_replica()) {}

  void submit(const Order& order);
  /// Once every rank has finished `oldest`, the oldest step in flight. Never blocks.
  [[nodiscard]] std::optional<MergedReport> poll(const engine::Step& oldest);
  /// Called until it holds, after the last step.
  [[nodiscard]] bool dismiss();

 private:
  void tell_followers(const collectives::Bytes& bytes);

  Shard& shard_;
  std::vector<std::deque<ShardReport>> reports_;  ///< by rank
  bool dismissed_ = false;
};

/// Any other rank of a replica: it runs the steps that it is sent, until it is sent an empty letter.
class Follower final : public Server {
 public:
  Follower(const Shard::Setup& setup, ServedCounts& counts) : shard_(setup, counts) {}

  bool step() override;
  [[nodiscard]] bool computing() const override { return shard_.computing(); }
  void nap(double seconds) override { shard_.nap(seconds); }
  [[nodiscard]] bool finish() override { return dismissed_ && shard_.mailbox().flushed(); }
  [[nodiscard]] StepCounts step_counts() const override { return {.split = shard_.split_counts()}; }

 private:
  Shard shard_;
  bool dismissed_ = false;
};

}  // namespace hpinfer::serving
