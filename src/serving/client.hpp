#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "load/load_generator.hpp"
#include "models/decoder.hpp"
#include "serving/answer_reader.hpp"

namespace hpinfer::serving {

/// Carries this rank's share of a run's requests to the servers of its cell, and checks their answers.
class Client final : load::RequestSink {
 public:
  struct Setup {
    const Cell& cell;
    ReaderMaker make_reader;
    const models::SamplePool& pool;
    const verdict::OutputCheck& check;
    const Limits& limits;
    double timeout_s;
    InputFeed* feed = nullptr;  ///< with real inputs; `pool` is its pool
    bool checks_apart = false;  ///< check samples go beside the requests, and not among them
    /// Replicas in lockstep would all route the same samples to the same experts, so each starts elsewhere.
    bool staggered = false;
    const models::Decoder* decoder = nullptr;  ///< it makes the requests whose lengths a trace gives
  };

  Client(const Setup& setup, const load::Demand& demand, Exchange& exchange, Ledger& ledger);

  /// False if there was nothing to do.
  bool step();
  /// Issues nothing more, and waits for what is out.
  void stop() { generator_.stop(); }
  [[nodiscard]] bool done() const { return said_done_; }
  /// Until the next scheduled arrival, if one is still to come.
  [[nodiscard]] std::optional<double> idle_for_s() const;
  /// Throws if a server has owed an answer for too long.
  void check_servers_answer() const;

 private:
  struct ServerState {
    int member = 0;
    int cursor = 0;  ///< into the pool; every server starts with a check sample
    int outstanding = 0;
    int until_check = 0;  ///< with checks apart: samples
    int check_cursor = 0;
    std::int64_t waiting_since_ns = 0;  ///< on the awake clock
  };

  [[nodiscard]] int room() const override;
  int send(std::span<const load::DueSample> due, std::int64_t now) override;
  void send_traced(ServerState& server, const load::DueSample& due, std::int64_t now);
  [[nodiscard]] bool idle() const override { return outstanding_ == 0; }
  [[nodiscard]] bool has_inputs_left() override;
  [[nodiscard]] std::size_t least_loaded() const;
  ServerState& next_server(int samples);
  void post_from_pool(ServerState& server, Header header, int first, int count);
  void post(ServerState& server, Header header, std::span<const std::byte> payload);
  [[nodiscard]] int next_run(ServerState& server, int most) const;
  bool send_due_checks();
  void accept(const collectives::Mailbox::Letter& answer);

  Setup setup_;
  load::Demand demand_;
  Exchange& exchange_;
  Ledger& ledger_;
  load::LoadGenerator generator_;
  std::unique_ptr<AnswerReader> reader_;
  std::vector<ServerState> servers_;
  std::size_t first_choice_ = 0;
  std::int64_t next_id_ = 0;
  std::size_t unchecked_servers_ = 0;  ///< accuracy: however few the inputs are, each gets a check sample
  int unsent_ = 0;                     ///< accuracy: the first entry of the pool that no server has had
  int outstanding_ = 0;
  bool has_begun_ = false;
  bool was_counting_ = false;
  bool said_done_ = false;
};

}  // namespace hpinfer::serving
