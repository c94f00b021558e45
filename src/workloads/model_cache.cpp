#include "workloads/model_cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "engine/engine.hpp"
#include "records/key_effects.hpp"

namespace hpinfer::workloads {

using Outputs = std::vector<std::vector<float>>;

namespace {

/// Collective. The first few ranks run `work` together, each with a share of the model's experts.
void share_experts(Team& team, const std::string& phase, const models::Mixture& mixture,
                   const std::function<void(const engine::SharedExperts&)>& work) {
  // Each repeats the attention, so more would gain little.
  constexpr int most_workers = 32;
  const int rank = team.world().rank();
  const int count = std::min({team.world().size(), mixture.experts, most_workers});
  team.together(phase, [&] {
    const collectives::Communicator workers = team.world().split(rank < count ? 0 : 1);
    if (rank < count) work({{rank, count}, [&](std::span<float> values) { workers.sum(values); }});
    team.world().barrier();
  });
}

std::optional<models::Mixture> mixture_of(const models::Model& model) {
  return model.decoder() == nullptr ? std::nullopt : model.decoder()->mixture();
}

template <class Value>
void broadcast_by_name(const collectives::Communicator& group, std::map<std::string, Value>& values) {
  struct Named {
    std::string name;
    Value value;
  };
  std::vector<Named> list;
  list.reserve(values.size());
  for (const auto& [name, value] : values) list.push_back({name, value});
  ranks::broadcast(group, list);
  values.clear();
  for (const Named& named : list) values[named.name] = named.value;
}

}  // namespace

/// The first few ranks each work out some of them, or some of the experts for all of them.
const Outputs& ModelCache::host_answers(const models::Model& model, const std::string& name, bool fp8_weights,
                                        const models::Fit& fit) {
  const auto [entry, is_new] = answers_.try_emplace({&model, fp8_weights});
  Outputs& all = entry->second;
  if (!is_new) return all;
  const std::string phase = fmt::format("working out the answers of {} on the host", name);
  const auto samples = model.check_samples();
  const auto outputs_of = [&](std::span<const std::vector<std::byte>> some,
                              const engine::SharedExperts& shared) {
    return engine::host_outputs(model, some, hardware_.binding().threads, team_.heartbeat(), fp8_weights,
                                shared, fit);
  };
  if (const auto mixture = mixture_of(model)) {
    share_experts(team_, phase, *mixture, [&](const auto& shared) { all = outputs_of(samples, shared); });
    ranks::broadcast(team_.world(), all);
    return all;
  }
  Outputs own;
  team_.agree(phase, [&] {
    const std::size_t workers = std::min<std::size_t>(samples.size(), team_.world().size());
    const std::size_t rank = team_.world().rank();
    if (rank >= workers) return;
    const std::size_t first = rank * samples.size() / workers;
    own = outputs_of(std::span(samples).subspan(first, (rank + 1) * samples.size() / workers - first), {});
  });
  for (const Outputs& part : ranks::all_gather(team_.world(), own)) ranks::append(all, part);
  return all;
}

/// All get the scales of one rank, whatever their CPUs.
models::Precision ModelCache::calibrated(const RankTest& test) {
  models::Precision precision = test.precision;
  if (!precision.needs_ranges()) return precision;
  // Seeded weights have no fit, so one calibration serves all their precisions.
  const auto products = is_trained(*test.model) ? precision.products : kernels::DataType::fp32;
  Calibration& kept = calibrations_[{test.model.get(), products}];
  if (kept.ranges.empty()) {
    const std::string phase = fmt::format("calibrating {} for 8 bits", test.settings.model);
    const auto calibrate = [&](const engine::SharedExperts& shared) {
      const models::Precision made = engine::with_calibration(
          *test.model, precision, hardware_.binding().threads, team_.heartbeat(), shared);
      kept = {made.ranges, made.fit};
    };
    if (const auto mixture = mixture_of(*test.model)) {
      share_experts(team_, phase, *mixture, calibrate);
    } else {
      team_.agree(phase, [&] {
        if (team_.leads()) calibrate({});
      });
    }
    broadcast_by_name(team_.world(), kept.ranges);
    broadcast_by_name(team_.world(), kept.fit);
  }
  precision.ranges = kept.ranges;
  precision.fit = kept.fit;
  return precision;
}

ModelCache::Entry ModelCache::prepare(const RankTest& test, std::span<const preflight::ReadyTest> planned) {
  const std::string identity = identity_of(records::Reach::engine, test.settings);
  if (workload_ && engine_identity_ == identity) return {*workload_, check_, scales_note_};
  unload();
  const std::string& name = test.settings.model;
  if (test.model->parameters() > 0) progress_.say("    loading and tuning " + name);
  const models::Precision precision = calibrated(test);
  scales_note_ = describe(precision.fit);
  // fp8 leaves a weight four bits. That shifts all outputs alike, and would use up the margin for faults.
  const Outputs& answers =
      host_answers(*test.model, name, precision.products == kernels::DataType::fp8, precision.fit);
  team_.agree(fmt::format("working out the answers of {} on the host", name),
              [&] { check_ = verdict::OutputCheck(answers); });

  const RankTest* largest = &test;
  for (const preflight::ReadyTest& later : planned) {
    if (later->index <= test.index) continue;
    if (identity_of(records::Reach::engine, later->settings) != identity) break;
    const auto& sharer = std::get<RankTest>(later.kind);
    if (sharer.largest_batch > largest->largest_batch) largest = &sharer;
  }
  const auto load = [&](const auto& kind) {
    return load_workload(kind, team_, hardware_, *largest, precision);
  };
  workload_ = std::visit(load, largest->serving);
  engine_identity_ = identity;
  return {*workload_, check_, scales_note_};
}

}  // namespace hpinfer::workloads
