#include "measure/system_under_test.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "load/arrivals.hpp"
#include "measure/trace_replay.hpp"
#include "ranks/stop_signal.hpp"
#include "verdict/accuracy.hpp"

namespace hpinfer::measure {

namespace {

/// A group's shares lie together, so that whole users are dealt out evenly to the groups. Collective.
load::ClientShare place_share(const collectives::Communicator& world, int group, double load_share) {
  struct Sender {
    int group;
    int rank;
    double load_share;
  };
  std::vector<Sender> senders = ranks::all_gather(world, Sender{group, world.rank(), load_share});
  std::ranges::sort(senders, {}, [](const Sender& sender) { return std::pair(sender.group, sender.rank); });
  load::ClientShare own;
  double all = 0;
  for (const Sender& sender : senders) {
    if (sender.rank == world.rank()) own = {all, all + sender.load_share};
    all += sender.load_share;
  }
  return {own.begin / all, own.end / all};
}

}  // namespace

SystemUnderTest::SystemUnderTest(const JobContext& context, const preflight::ServedTest& test,
                                 telemetry::Monitor& monitor, int group)
    : context_(context),
      test_(test),
      monitor_(monitor),
      share_(place_share(context.team.world(), group, test.cell.load_share)) {}

/// The schedule is seeded, so the time at which it holds `min_requests` is known beforehand.
double SystemUnderTest::schedule_end_s(const load::Demand& demand) const {
  const auto wanted = static_cast<double>(demand.min_requests);
  if (demand.duration_s * demand.rate_per_s >= wanted + 12 * demand.variation * std::sqrt(wanted))
    return demand.duration_s;
  const collectives::Communicator& world = context_.team.world();
  load::Arrivals arrivals(demand.rate_per_s * test_.cell.load_share, demand.seed, demand.run, world.rank(),
                          demand.variation);
  std::int64_t count = 0;
  for (double end_s = std::max(demand.duration_s, wanted / demand.rate_per_s);; end_s *= 1.01) {
    for (; arrivals.next_ns() < end_s * 1e9; arrivals.advance()) ++count;
    if (world.sum(count) >= demand.min_requests) return end_s;
  }
}

void SystemUnderTest::warm_up(const UntimedRun& run) const {
  if (!test_.settings.for_accuracy())
    run({.duration_s = load::warm_up_s(test_.settings.duration_s)}, "warming up");
}

serving::Turn SystemUnderTest::take_turn(bool sends) const {
  const collectives::Communicator& world = context_.team.world();
  const std::vector<int> senders = ranks::all_gather(world, sends ? 1 : 0);
  return {std::reduce(senders.begin(), senders.begin() + world.rank()),
          std::reduce(senders.begin(), senders.end())};
}

records::Accuracy SystemUnderTest::gather_predictions(const std::vector<records::Prediction>& own,
                                                      std::string_view kind) const {
  const models::Dataset& dataset = *test_.dataset;
  records::Accuracy accuracy{.kind = std::string(kind), .samples = dataset.size()};
  for (const auto& part : ranks::gather(context_.team.world(), own)) {
    for (const records::Prediction& made : part)
      accuracy.predictions.push_back(
          {made.sample, dataset.name(made.sample), dataset.label(made.sample), made.output});
  }
  std::ranges::sort(accuracy.predictions, {}, &records::Prediction::sample);
  verdict::score_predictions(accuracy);
  return accuracy;
}

TestResult SystemUnderTest::run(load::Demand demand, const std::string& label) {
  ranks::Team& team = context_.team;
  TestResult result;
  context_.progress.begin(label);
  team.together(fmt::format("running {} in {}", test_.settings.model, name_of(demand.scenario)), [&] {
    if (demand.scenario == Scenario::server) demand.duration_s = schedule_end_s(demand);
    if (test_.trace && demand.counts)
      demand.replay = [this] { return std::make_unique<TraceReplay>(*test_.trace, share_); };
    result = measure({context_, test_.cell, monitor_, demand, share_});
    if (!team.leads()) return;
    result.settings = test_.settings;
    result.notes.insert(result.notes.begin(), test_.notes.begin(), test_.notes.end());
    describe(result);
  });
  if (team.world().any(ranks::stop_requested())) throw ranks::Stopped{};
  return result;
}

}  // namespace hpinfer::measure
