#include "measure/reduction.hpp"

#include <algorithm>

#include "load/early_stopping.hpp"
#include "measure/merge_histograms.hpp"
#include "measure/token_figures.hpp"
#include "measure/user_figures.hpp"
#include "telemetry/inventory.hpp"
#include "telemetry/series.hpp"

namespace hpinfer::measure {
namespace {

using ranks::append;

// Eight bins to a doubling.
constexpr int bins_per_rank_bin = 128;
// Past 512 ranks, time series get coarser, since rank 0 holds them all.
constexpr int series_points_per_run = 128 * 1024;
constexpr int fewest_points_per_rank = 16;

struct RankReport {
  RankRow row;
  bool computes = false;
  std::int64_t samples_served = 0;
  std::int64_t batched = 0;
  std::vector<records::HistogramBin> bins;
  std::vector<records::Trace> traces;
  telemetry::Window telemetry;
  records::Replay replay;
};

void add_replay(records::Replay& total, const records::Replay& part) {
  total.check_answers += part.check_answers;
  total.replayed_answers += part.replayed_answers;
  total.picks += part.picks;
  total.differing_picks += part.differing_picks;
  total.pick_error = std::max(total.pick_error, part.pick_error);
}

void add_place(RankRow& row, const serving::Cell& cell) {
  if (cell.layout.ranks() == 1) return;
  const auto index_of = [](models::Share share) {
    return share.count > 1 ? std::optional(share.index) : std::nullopt;
  };
  row.copy = cell.copy_index;
  row.tensor_rank = index_of(cell.layout.tensor);
  row.expert_rank = index_of(cell.layout.expert);
  row.stage = index_of(cell.layout.stage);
}

/// A server's record comes from its clients, since they alone know what was right and what was late.
void add_server_figures(RankRow& row, const collectives::Communicator& cell_group,
                        const RankOutcome& outcome) {
  const auto accounts = ranks::all_gather(cell_group, outcome.ledger.servers);
  for (const int client : outcome.cell.clients) {
    const serving::ServerAccount& account = accounts[client][outcome.cell.self];
    row.served += account.requests;
    row.served_late += account.late;
    row.served_flops += account.flops;
    row.wrong_ids += account.wrong_ids;
    row.wrong_checksums += account.wrong_checksums;
    row.probes += account.check_samples;
    if (account.check_samples > 0) row.residual = std::max(row.residual.value_or(0), account.output_error);
    if (account.replay.replayed_answers > 0)
      row.pick_error = std::max(row.pick_error.value_or(0), account.replay.pick_error);
  }
  row.serves = outcome.cell.serves();
  row.batches = outcome.served.batches;
  row.busy_s = static_cast<double>(outcome.served.busy_ns) * 1e-9;
  row.received_bytes = outcome.cell.ranks.size() > 1 ? outcome.served.input_bytes.load() : 0;
}

RankReport report_of(const collectives::Communicator& world, const collectives::Communicator& cell_group,
                     const RankOutcome& outcome) {
  const int rank = world.rank();
  const serving::Ledger& ledger = outcome.ledger;
  RankRow row{.rank = rank,
              .cell = outcome.cell.index,
              .issued = ledger.issued,
              .requests = ledger.latency.histogram.count(),
              .over_bound = ledger.late,
              .sent_bytes = ledger.sent_bytes,
              .duration_s = ledger.users ? serving::to_ms(ledger.window_ns()) * 1e-3 : ledger.last_answer_s,
              .clock_uncertainty_ms = ledger.clock_uncertainty_ms,
              .peak_memory_bytes = telemetry::peak_memory_bytes(),
              .failed = ledger.failed,
              .uncounted = ledger.uncounted};
  if (row.requests > 0) {
    row.p50_ms = ledger.latency.histogram.percentile_ms(0.5);
    row.p99_ms = ledger.latency.histogram.percentile_ms(0.99);
    serving::add_stages(row.stages, ledger.stage_sums, 1 / static_cast<double>(row.requests));
  }
  add_server_figures(row, cell_group, outcome);
  add_place(row, outcome.cell);
  records::Replay replay;
  for (const serving::ServerAccount& account : ledger.servers) add_replay(replay, account.replay);
  const int points = std::max(series_points_per_run / world.size(), fewest_points_per_rank);
  return {row,
          outcome.cell.computes(),
          outcome.served.samples,
          outcome.served.batched,
          ledger.latency.histogram.bins(rank, bins_per_rank_bin),
          ledger.traces(),
          {outcome.telemetry.meters, telemetry::thinned(outcome.telemetry.series, points)},
          replay};
}

void add_latencies(TestResult& test, const load::Histogram& latencies, Scenario scenario) {
  test.latency = latencies.summary();
  test.histogram = latencies.bins(-1, 1);
  if (!load::is_stream(scenario)) return;
  const auto late = load::late_allowed(load::judged_percentile(scenario), latencies.count());
  if (late > 0) test.early_stopping_ms = latencies.sorted_ms(latencies.count() - *late);
}

void add_ranks(TestResult& test, const std::vector<RankReport>& reports) {
  double flops = 0;
  double busy_s = 0;
  double batches = 0;
  double batched = 0;
  double servers = 0;
  Stages stage_sums;
  for (const RankReport& report : reports) {
    const RankRow& row = test.ranks.emplace_back(report.row);
    append(test.rank_histograms, report.bins);
    append(test.traces, report.traces);
    append(test.series, report.telemetry.series);
    append(test.meters, report.telemetry.meters);
    if (report.replay.check_answers > 0)
      add_replay(test.replay ? *test.replay : test.replay.emplace(), report.replay);
    test.requests += row.requests;
    test.samples += report.samples_served;
    test.moved_bytes += row.sent_bytes;
    if (!test.users) test.duration_s = std::max(test.duration_s, row.duration_s);
    test.clock_uncertainty_ms = std::max(test.clock_uncertainty_ms, row.clock_uncertainty_ms);
    test.residual = std::max(test.residual, row.residual);
    serving::add_stages(stage_sums, row.stages, static_cast<double>(row.requests));
    flops += row.served_flops;
    busy_s += row.busy_s;
    batches += static_cast<double>(row.batches);
    batched += static_cast<double>(report.batched);
    servers += report.computes ? 1 : 0;
  }
  // A request at the window's edge may be inside it for its server, and outside for its client.
  if (test.users) test.samples = test.requests;
  if (test.requests == 0) return;
  const auto samples = static_cast<double>(test.samples);
  serving::add_stages(test.stages.emplace(), stage_sums, 1 / static_cast<double>(test.requests));
  test.samples_per_s = samples / test.duration_s;
  if (batches > 0) test.mean_batch = batched / batches;
  if (servers > 0) test.utilisation = std::min(busy_s / servers / test.duration_s, 1.0);
  if (flops > 0) {
    test.per_sample_flops = flops / samples;
    test.tflop_per_s = flops / test.duration_s * 1e-12;
  }
}

void add_goodput(const collectives::Communicator& world, const load::Demand& demand,
                 const serving::Ledger& ledger, TestResult& test) {
  const std::int64_t failed = world.sum(ledger.failed);
  const auto timely_tokens =
      static_cast<double>(world.sum(ledger.tokens ? ledger.tokens->timely_output_tokens : 0));
  if (test.requests == 0) return;
  const auto answered = static_cast<double>(test.requests);
  const double timely = answered - static_cast<double>(*test.over_bound);
  // Requests that failed, or that the clients gave up, met no bound.
  const double wanted = std::max(answered + static_cast<double>(failed),
                                 test.overloaded ? demand.rate_per_s * demand.duration_s : 0);
  test.goodput = {timely / wanted, test.samples_per_s * timely / answered};
  if (test.tokens) test.goodput->tokens_per_s = test.samples_per_s * timely_tokens / answered;
}

}  // namespace

TestResult reduce_over_ranks(const ranks::Team& team, const collectives::Communicator& cell_group,
                             const load::Demand& demand, const RankOutcome& outcome) {
  const collectives::Communicator& world = team.world();
  const load::Histogram latencies = merge_histograms(world, outcome.ledger.latency.histogram);
  load::Trend growth = outcome.ledger.growth;
  world.sum(growth.sums);
  const std::int64_t late = world.sum(outcome.ledger.late);
  const bool cut_short = world.any(outcome.ledger.overloaded);
  const std::vector<RankReport> reports = ranks::gather(world, report_of(world, cell_group, outcome));

  TestResult test{.start_utc = outcome.start_utc, .end_utc = outcome.end_utc};
  if (demand.scenario == Scenario::server) {
    // The quiet time after the last arrival is part of the schedule.
    if (!cut_short) test.duration_s = demand.duration_s;
    test.rate_offered_per_s = demand.rate_per_s;
    test.latency_growth = growth.slope();
    test.overloaded = cut_short;
  }
  if (demand.bounds.any()) test.over_bound = late;
  if (demand.scenario == Scenario::users) add_user_figures(world, demand, outcome, test);
  add_ranks(test, reports);
  add_latencies(test, latencies, demand.scenario);
  if (outcome.ledger.tokens) add_token_figures(team, outcome, test);
  if (demand.bounds.any()) add_goodput(world, demand, outcome.ledger, test);
  return test;
}

}  // namespace hpinfer::measure
