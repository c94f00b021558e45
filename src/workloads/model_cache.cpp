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

/// The first few ranks each work out some of them.
const Outputs& ModelCache::host_answers(const models::Model& model, const std::string& name,
                                        bool fp8_weights) {
  const auto [entry, is_new] = answers_.try_emplace({&model, fp8_weights});
  Outputs& all = entry->second;
  if (!is_new) return all;
  Outputs own;
  team_.agree(fmt::format("working out the answers of {} on the host", name), [&] {
    const auto samples = model.check_samples();
    const std::size_t workers = std::min<std::size_t>(samples.size(), team_.world().size());
    const std::size_t rank = team_.world().rank();
    if (rank >= workers) return;
    const std::size_t first = rank * samples.size() / workers;
    const auto share = std::span(samples).subspan(first, (rank + 1) * samples.size() / workers - first);
    own = engine::host_outputs(model, share, hardware_.binding().threads, team_.heartbeat(), fp8_weights);
  });
  for (const Outputs& part : ranks::all_gather(team_.world(), own)) ranks::append(all, part);
  return all;
}

/// On one rank, so that all get the same scales whatever their CPUs.
models::Precision ModelCache::calibrated(const RankTest& test) {
  models::Precision precision = test.precision;
  if (!is_8_bit(precision.products)) return precision;
  std::vector<float>& ranges = ranges_[test.model.get()];
  if (ranges.empty()) {
    team_.agree(fmt::format("calibrating {} for 8 bits", test.settings.model), [&] {
      if (team_.leads())
        ranges = engine::calibrate(*test.model, hardware_.binding().threads, team_.heartbeat());
    });
    ranks::broadcast(team_.world(), ranges);
  }
  precision.ranges = ranges;
  return precision;
}

ModelCache::Entry ModelCache::prepare(const RankTest& test, std::span<const preflight::ReadyTest> planned) {
  const std::string identity = identity_of(records::Reach::engine, test.settings);
  if (workload_ && engine_identity_ == identity) return {*workload_, check_};
  unload();
  const std::string& name = test.settings.model;
  if (test.model->parameters() > 0) progress_.say("    loading and tuning " + name);
  // fp8 leaves a weight four bits. That shifts all outputs alike, and would use up the margin for faults.
  const Outputs& answers = host_answers(*test.model, name, test.precision.products == kernels::DataType::fp8);
  team_.agree(fmt::format("working out the answers of {} on the host", name),
              [&] { check_ = verdict::OutputCheck(answers); });

  const RankTest* largest = &test;
  for (const preflight::ReadyTest& later : planned) {
    if (later->index <= test.index) continue;
    if (identity_of(records::Reach::engine, later->settings) != identity) break;
    const auto& sharer = std::get<RankTest>(later.kind);
    if (sharer.largest_batch > largest->largest_batch) largest = &sharer;
  }
  const models::Precision precision = calibrated(test);
  const auto load = [&](const auto& kind) {
    return load_workload(kind, team_, hardware_, *largest, precision);
  };
  workload_ = std::visit(load, largest->serving);
  engine_identity_ = identity;
  return {*workload_, check_};
}

}  // namespace hpinfer::workloads
