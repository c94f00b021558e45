// What a client learns from its answers. Its size does not depend on the length of the run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collectives/clock_offset.hpp"
#include "load/drift.hpp"
#include "load/histogram.hpp"
#include "load/load_generator.hpp"
#include "load/statistics.hpp"
#include "models/dataset.hpp"
#include "records/result.hpp"
#include "serving/cells.hpp"
#include "serving/messages.hpp"

namespace hpinfer::serving {

/// One client's account of one server.
struct ServerAccount {
  std::int64_t requests = 0;
  std::int64_t late = 0;
  double flops = 0;
  std::int64_t wrong_ids = 0;
  std::int64_t wrong_checksums = 0;
  std::int64_t check_samples = 0;
  double output_error = 0;  ///< the worst
  double scheduled_sum_s = 0;
  records::Replay replay;

  void add_check(double error) {
    ++check_samples;
    output_error = std::max(output_error, error);
  }
};

/// An answer to a check sample whose experts the router picked. It can be checked only by a replay.
struct RoutedAnswer {
  int server = 0;
  int check_sample = 0;
  std::vector<float> logits;
  std::vector<std::int16_t> picks;
};

/// How one answer has come so far. A piece is a token, or an outside server's event with text.
struct AnswerPieces {
  int count = 0;
  int counted = 0;  ///< those that came within the window
  std::int64_t last_ns = 0;
  std::int64_t longest_gap_ns = 0;
};

struct TokenTimes {
  int input_tokens = 0;
  int output_tokens = 0;
  std::int64_t ttft_ns = 0;
  std::int64_t tpot_ns = 0;
  bool tpot_is_measured = true;  ///< else `tpot_ns` is the most that it can have been
  AnswerPieces pieces;
};

/// An answered request. Times are on the client's clock.
struct Completion {
  int server = 0;
  std::int64_t request = 0;
  int batch = 0;
  std::int64_t scheduled_ns = 0;
  std::int64_t picked_ns = 0;
  std::int64_t answered_ns = 0;
  Timing timing;
  std::optional<TokenTimes> tokens;
  bool tokens_late = false;
  models::InputTimes input_times;
};

/// One kind of latency, and how often it was over its bound.
struct Latencies {
  load::Histogram histogram;
  std::optional<double> bound_ms;
  std::int64_t late = 0;

  /// True if it is late.
  bool record(std::int64_t latency_ns);
  /// Likewise, but it stays out of the histogram.
  bool judge(std::int64_t latency_ns);
};

inline double to_ms(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-6; }

/// Adds `weight` times `part` to `total`.
void add_stages(Stages& total, const Stages& part, double weight);

/// The samples of a language model.
struct TokenLedger {
  Latencies ttft;
  Latencies tpot;
  load::Histogram gaps;
  load::Histogram longest_gaps;
  // Of the samples that count.
  std::int64_t input_tokens = 0;
  std::int64_t output_tokens = 0;
  std::int64_t timely_output_tokens = 0;
  /// The output tokens that came within the window, whenever their answers ended.
  double arrived_tokens = 0;

  /// True if the sample missed a bound.
  bool record(const TokenTimes& times);
};

class Ledger : public load::RequestCounts {
 public:
  /// `offsets` are by member, from just before `start_ns`.
  Ledger(const Cell& cell, std::vector<collectives::ClockOffset> offsets, std::int64_t start_ns,
         const load::Bounds& bounds, std::size_t most_traces);

  /// From now on, only what ends between `open_window` and `close_window` counts.
  void await_window(load::UserLoop loop);
  void open_window(std::int64_t now_ns);
  void close_window(std::int64_t now_ns);
  [[nodiscard]] bool counting() const { return counting_; }

  /// `due_ns` is the request's, and `output_tokens` is the length that it asked for.
  void add_pieces(AnswerPieces& pieces, int count, std::int64_t due_ns, int output_tokens,
                  std::int64_t now_ns);
  /// Before its request is recorded. True if the sample missed a bound.
  bool record_tokens(const TokenTimes& times);
  void record_failure(std::int64_t scheduled_ns, std::int64_t now_ns, int requests);
  void record(const Completion& completion);
  /// For an outside server, whose stages the client has timed itself. True if it missed a bound.
  bool record(const Completion& completion, const Stages& stages);
  /// Keeps each server's first and latest.
  void keep(RoutedAnswer answer);
  void expect_tokens() { tokens = {{.bound_ms = bounds_.ttft_ms}, {.bound_ms = bounds_.tpot_ms}}; }
  /// Takes the clocks' drift out of the stages that span two ranks, given the offsets as they are now.
  void correct_drift(std::span<const collectives::ClockOffset> offsets, std::int64_t now_ns);

  [[nodiscard]] std::int64_t start_ns() const { return start_ns_; }
  [[nodiscard]] load::UserLoop* user_loop() { return users ? &*users : nullptr; }
  /// With users: how long they filled the system, and how long the window was then open.
  [[nodiscard]] std::int64_t fill_ns() const { return opened_ns_ - start_ns_; }
  [[nodiscard]] std::int64_t window_ns() const { return closed_ns_ - opened_ns_; }
  [[nodiscard]] std::vector<records::Trace> traces() const;

  std::vector<ServerAccount> servers;  ///< by member
  Latencies latency;
  std::optional<TokenLedger> tokens;
  std::vector<RoutedAnswer> routed_answers;
  load::Trend growth;  ///< latency, or TTFT, over scheduled time
  Stages stage_sums;
  std::int64_t sent_bytes = 0;
  double last_answer_s = 0;
  double clock_uncertainty_ms = 0;
  std::optional<load::UserLoop> users;
  load::WorkTimeline work;  ///< with users: pieces, or else answers
  std::int64_t uncounted = 0;
  std::int64_t longest_request_ns = 0;

 private:
  void keep(const records::Trace& trace);

  const Cell* cell_;
  std::vector<collectives::ClockOffset> offsets_;
  std::int64_t start_ns_;
  std::int64_t opened_ns_ = start_ns_;
  std::int64_t closed_ns_ = start_ns_;
  bool counting_ = true;
  load::Bounds bounds_;
  std::size_t most_traces_;
  std::int64_t trace_stride_ = 1;
  std::vector<records::Trace> traces_;  ///< `server` is a member here
  std::optional<records::Trace> slowest_;
};

}  // namespace hpinfer::serving
