// The ranks that share one copy of a language model. The first sends each step to the others, and merges
// what they report.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "collectives/mpi/mailbox.hpp"
#include "engine/decoder_engine.hpp"
#include "serving/server.hpp"
#include "verdict/traffic_account.hpp"

namespace hpinfer::serving {

struct ShardReport {
  std::vector<kernels::Choice> choices;
  std::vector<std::uint64_t> checksums;
  /// For each part that wants them: this shard's share of the logits that the output check reads.
  std::vector<std::vector<float>> logits;
  verdict::ShardTimes times;
  std::size_t all_reduce_bytes = 0;
};

/// One rank's engine, as the serving loop uses it.
class Shard {
 public:
  struct Setup {
    const models::Decoder& decoder;
    engine::DecoderEngine& engine;
    const collectives::Communicator& group;
    std::function<void()> check_all_reduce;
    double timeout_s;
  };

  /// Collective over the group.
  Shard(const Setup& setup, ServedCounts& counts) : setup_(setup), counts_(counts), mailbox_(setup.group) {}

  void submit(const engine::Step& step);
  [[nodiscard]] std::optional<ShardReport> poll();
  [[nodiscard]] bool computing() const { return computing_; }
  void nap(double seconds) const { setup_.engine.nap(seconds); }
  [[nodiscard]] collectives::Mailbox& mailbox() { return mailbox_; }
  [[nodiscard]] int shards() const { return setup_.group.size(); }

 private:
  Setup setup_;
  ServedCounts& counts_;
  collectives::Mailbox mailbox_;
  bool computing_ = false;
  std::int64_t began_awake_ns_ = 0;
  std::vector<std::size_t> parts_with_logits_;
};

/// All shards' reports of one step, as one.
struct MergedReport {
  std::vector<std::int32_t> tokens;
  std::vector<std::uint64_t> checksums;  ///< spoilt where the shards read different tokens
  std::vector<std::vector<float>> logits;
  std::vector<verdict::ShardTimes> times;
  std::size_t all_reduce_bytes = 0;
};

MergedReport merge(std::vector<ShardReport> reports);

/// The first rank of a group.
class Leader {
 public:
  explicit Leader(Shard& shard) : shard_(shard), reports_(shard.shards()) {}

  void submit(const engine::Step& step);
  /// Once every shard has finished the step. Never blocks.
  [[nodiscard]] std::optional<MergedReport> poll();
  /// Called until it holds, after the last step.
  [[nodiscard]] bool dismiss();

 private:
  void tell_followers(const engine::Step& step);

  Shard& shard_;
  std::vector<ShardReport> reports_;
  int missing_ = 0;
  bool dismissed_ = false;
};

/// Any other rank of a group: it runs the steps that it is sent, until it is sent an empty one.
class Follower final : public Server {
 public:
  Follower(const Shard::Setup& setup, ServedCounts& counts) : shard_(setup, counts) {}

  bool step() override;
  [[nodiscard]] bool computing() const override { return shard_.computing(); }
  void nap(double seconds) override { shard_.nap(seconds); }
  [[nodiscard]] bool finish() override { return dismissed_ && shard_.mailbox().flushed(); }

 private:
  Shard shard_;
  bool dismissed_ = false;
};

}  // namespace hpinfer::serving
