#include "run/model_cache.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/engine.hpp"

namespace hpinfer::run {
namespace {

using Outputs = std::vector<std::vector<float>>;

auto engine_essentials(const ReadyTest& test) {
  const records::TestSettings& settings = test.settings;
  // Only a split model has the transport built into it.
  const auto transport =
      settings.tensor_parallel > 1 ? settings.transport : records::TransportKind::automatic;
  return std::tuple(test.model, settings.backend, settings.precision, settings.clients,
                    settings.tensor_parallel, transport);
}

}  // namespace

/// The first few ranks each work out some of the probes.
const verdict::OutputCheck& ModelCache::output_check(const ReadyTest& test) {
  // fp8 leaves a weight four bits. That shifts all outputs alike, and would use up the margin for faults.
  const bool fp8_weights = test.precision.products == kernels::DataType::fp8;
  const std::pair key(test.model.get(), fp8_weights);
  if (const auto known = checks_.find(key); known != checks_.end()) return known->second;
  const std::string phase = fmt::format("working out the answers of {} on the host", test.settings.model);
  Outputs own;
  team_.agree(phase, [&] {
    const auto probes = test.model->probes();
    const std::size_t workers = std::min<std::size_t>(probes.size(), team_.world().size());
    const std::size_t rank = team_.world().rank();
    if (rank >= workers) return;
    const std::size_t first = rank * probes.size() / workers;
    const auto share = std::span(probes).subspan(first, (rank + 1) * probes.size() / workers - first);
    own =
        engine::host_outputs(*test.model, share, hardware_.binding().threads, team_.heartbeat(), fp8_weights);
  });
  Outputs all;
  for (const Outputs& part : all_gather(team_.world(), own)) all.insert(all.end(), part.begin(), part.end());
  team_.agree(phase, [&] { checks_.emplace(key, verdict::OutputCheck(std::move(all))); });
  return checks_.at(key);
}

/// On one rank, so that all get the same scales whatever their CPUs.
models::Precision ModelCache::calibrated(const ReadyTest& test) {
  models::Precision precision = test.precision;
  if (!is_8_bit(precision.products)) return precision;
  std::vector<float>& ranges = ranges_[test.model.get()];
  if (ranges.empty()) {
    team_.agree(fmt::format("calibrating {} for 8 bits", test.settings.model), [&] {
      if (team_.leads())
        ranges = engine::calibrate(*test.model, hardware_.binding().threads, team_.heartbeat());
    });
    broadcast(team_.world(), ranges);
  }
  precision.ranges = ranges;
  return precision;
}

ModelCache::Entry ModelCache::prepare(std::span<const ReadyTest> remaining) {
  const ReadyTest& test = remaining.front();
  if (tests_left_to_workload_ == 0) {
    workload_.reset();
    if (test.model->parameters() > 0)
      progress_.say(fmt::format("    loading and tuning {}", test.settings.model));
    output_check(test);
    const auto other = std::ranges::find_if(
        remaining, [&](const ReadyTest& next) { return engine_essentials(next) != engine_essentials(test); });
    tests_left_to_workload_ = other - remaining.begin();
    const auto load = test.model->decoder() != nullptr ? load_token_workload : load_batch_workload;
    workload_ = load(team_, hardware_, {remaining.begin(), other}, calibrated(test));
  }
  --tests_left_to_workload_;
  return {*workload_, output_check(test)};
}

}  // namespace hpinfer::run
