#include "serving/ledger.hpp"

#include <boost/pfr/core.hpp>
#include <ranges>
#include <utility>

namespace hpinfer::serving {
namespace {

Stages split_latency(const Completion& completion, std::int64_t offset_ns) {
  const Timing& timing = completion.timing;
  const auto [ingest_ns, preprocess_ns] = completion.input_times;
  const std::int64_t received = timing.received_ns - offset_ns;
  const std::int64_t computed = timing.computed_ns - offset_ns;
  return {.send_lag_ms = to_ms(completion.picked_ns - completion.scheduled_ns),
          .pack_ms = to_ms(timing.sent_ns - completion.picked_ns - ingest_ns - preprocess_ns),
          .transfer_ms = to_ms(received - timing.sent_ns),
          .queue_ms = to_ms(computed - received - timing.copy_in_ns - timing.compute_ns),
          .copy_in_ms = to_ms(timing.copy_in_ns),
          .compute_ms = to_ms(timing.compute_ns),
          .return_ms = to_ms(completion.answered_ns - computed),
          .ingest_ms = to_ms(ingest_ns),
          .preprocess_ms = to_ms(preprocess_ns)};
}

void shift_server_clock(Stages& stages, double gained_ms) {
  stages.transfer_ms -= gained_ms;
  stages.return_ms += gained_ms;
}

}  // namespace

void add_stages(Stages& total, const Stages& part, double weight) {
  boost::pfr::for_each_field(total, [&](double& stage, auto index) {
    stage += weight * boost::pfr::get<decltype(index)::value>(part);
  });
}

bool Latencies::record(std::int64_t latency_ns) {
  histogram.record(latency_ns);
  return judge(latency_ns);
}

bool Latencies::judge(std::int64_t latency_ns) {
  const bool is_late = bound_ms && to_ms(latency_ns) > *bound_ms;
  late += is_late ? 1 : 0;
  return is_late;
}

Ledger::Ledger(const Cell& cell, std::vector<collectives::ClockOffset> offsets, std::int64_t start_ns,
               const load::Bounds& bounds, std::size_t most_traces)
    : servers(cell.ranks.size()),
      latency{.bound_ms = bounds.latency_ms},
      cell_(&cell),
      offsets_(std::move(offsets)),
      start_ns_(start_ns),
      bounds_(bounds),
      most_traces_(most_traces) {}

bool TokenLedger::record(const TokenTimes& times) {
  input_tokens += times.input_tokens;
  output_tokens += times.output_tokens;
  const bool starts_late = ttft.record(times.ttft_ns);
  if (times.output_tokens <= 1) return starts_late;
  if (times.pieces.count > 1) longest_gaps.record(times.pieces.longest_gap_ns);
  const bool is_slow = times.tpot_is_measured ? tpot.record(times.tpot_ns) : tpot.judge(times.tpot_ns);
  return starts_late || is_slow;
}

void Ledger::await_window(load::UserLoop loop) {
  users = std::move(loop);
  counting_ = false;
}

void Ledger::open_window(std::int64_t now_ns) {
  opened_ns_ = now_ns;
  counting_ = true;
}

void Ledger::close_window(std::int64_t now_ns) {
  closed_ns_ = now_ns;
  counting_ = false;
  users->stop();
}

void Ledger::add_pieces(AnswerPieces& pieces, int count, std::int64_t due_ns, int output_tokens,
                        std::int64_t now_ns) {
  for (int piece = 0; piece < count; ++piece, ++pieces.count) {
    const std::int64_t gap_ns = now_ns - std::exchange(pieces.last_ns, now_ns);
    if (pieces.count > 0) pieces.longest_gap_ns = std::max(pieces.longest_gap_ns, gap_ns);
    if (!counting_) continue;
    ++pieces.counted;
    if (pieces.count > 0) tokens->gaps.record(gap_ns);
    if (users) work.add(now_ns - opened_ns_);
  }
  if (users) users->note_progress(due_ns, std::min(1.0 * pieces.count / output_tokens, 1.0), now_ns);
}

bool Ledger::record_tokens(const TokenTimes& times) {
  const AnswerPieces& pieces = times.pieces;
  // An outside server says only at the end how many tokens its pieces held.
  if (pieces.count > 0) {
    tokens->arrived_tokens += 1.0 * times.output_tokens * pieces.counted / pieces.count;
  } else if (counting_) {
    tokens->arrived_tokens += times.output_tokens;
  }
  return counting_ && tokens->record(times);
}

void Ledger::record_failure(std::int64_t scheduled_ns, std::int64_t now_ns, int requests) {
  failed += requests;
  last_answer_s = to_ms(now_ns - start_ns_) * 1e-3;
  if (users) users->note_end(scheduled_ns, now_ns);
}

void Ledger::record(const Completion& completion) {
  record(completion, split_latency(completion, offsets_[completion.server].offset_ns));
}

bool Ledger::record(const Completion& completion, const Stages& stages) {
  const std::int64_t latency_ns = completion.answered_ns - completion.scheduled_ns;
  if (users) {
    users->note_end(completion.scheduled_ns, completion.answered_ns);
    longest_request_ns = std::max(longest_request_ns, latency_ns);
    if (!counting_) {
      ++uncounted;
      return false;
    }
    if (!completion.tokens || completion.tokens->pieces.count == 0)
      work.add(completion.answered_ns - opened_ns_);
  }
  records::Trace trace{.server = completion.server,
                       .request = completion.request,
                       .batch = completion.batch,
                       .scheduled_s = to_ms(completion.scheduled_ns - start_ns_) * 1e-3,
                       .latency_ms = to_ms(latency_ns),
                       .stages = stages};
  if (completion.tokens) {
    trace.ttft_ms = to_ms(completion.tokens->ttft_ns);
    trace.output_tokens = completion.tokens->output_tokens;
  }
  keep(trace);
  growth.add(trace.scheduled_s, trace.ttft_ms.value_or(trace.latency_ms) * 1e-3);
  add_stages(stage_sums, trace.stages, 1);
  last_answer_s = to_ms(completion.answered_ns - start_ns_) * 1e-3;
  ServerAccount& account = servers[completion.server];
  ++account.requests;
  account.scheduled_sum_s += trace.scheduled_s;
  const bool ends_late = latency.record(latency_ns);
  if (!ends_late && !completion.tokens_late) {
    if (completion.tokens) tokens->timely_output_tokens += completion.tokens->output_tokens;
    return false;
  }
  ++account.late;
  ++late;
  return true;
}

void Ledger::keep(RoutedAnswer answer) {
  if (++servers[answer.server].replay.check_answers <= 2) {
    routed_answers.push_back(std::move(answer));
    return;
  }
  auto latest_first = routed_answers | std::views::reverse;
  const auto latest = std::ranges::find(latest_first, answer.server, &RoutedAnswer::server);
  *latest = std::move(answer);
}

/// Evenly spaced requests, thinned by half whenever there are too many; and the slowest.
void Ledger::keep(const records::Trace& trace) {
  if (!slowest_ || trace.latency_ms > slowest_->latency_ms) slowest_ = trace;
  if (trace.request % trace_stride_ != 0) return;
  traces_.push_back(trace);
  if (traces_.size() < most_traces_) return;
  trace_stride_ *= 2;
  std::erase_if(traces_, [&](const records::Trace& kept) { return kept.request % trace_stride_ != 0; });
}

void Ledger::correct_drift(std::span<const collectives::ClockOffset> offsets, std::int64_t now_ns) {
  const auto drift_ms_per_s = [&](int member) {
    return to_ms(offsets[member].offset_ns - offsets_[member].offset_ns) / (to_ms(now_ns - start_ns_) * 1e-3);
  };
  for (const int member : cell_->servers) {
    shift_server_clock(stage_sums, drift_ms_per_s(member) * servers[member].scheduled_sum_s);
    clock_uncertainty_ms = std::max({clock_uncertainty_ms, to_ms(offsets[member].uncertainty_ns),
                                     to_ms(offsets_[member].uncertainty_ns)});
  }
  const auto correct = [&](records::Trace& trace) {
    shift_server_clock(trace.stages, drift_ms_per_s(trace.server) * trace.scheduled_s);
  };
  std::ranges::for_each(traces_, correct);
  if (slowest_) correct(*slowest_);
}

std::vector<records::Trace> Ledger::traces() const {
  std::vector<records::Trace> rows = traces_;
  if (slowest_ && slowest_->request % trace_stride_ != 0) rows.push_back(*slowest_);
  std::ranges::sort(rows, {}, &records::Trace::request);
  for (records::Trace& row : rows) {
    row.rank = cell_->ranks[cell_->self];
    row.server = cell_->ranks[row.server];
    row.scheduled_s -= to_ms(fill_ns()) * 1e-3;
  }
  return rows;
}

}  // namespace hpinfer::serving
