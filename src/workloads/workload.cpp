#include "workloads/workload.hpp"

#include <fmt/format.h>

#include "workloads/tuning_cache.hpp"

namespace hpinfer::workloads {

Tuned tune_once_per_kind(Team& team, Hardware& hardware, const RankTest& test,
                         const std::function<void()>& tune) {
  kernels::Backend& backend = hardware.backend(test.settings.backend);
  const kernels::DeviceInfo& device = backend.device().info();
  const bool computes = test.cell.computes();
  // The last stage of a pipeline alone has the head.
  const models::Share stage = test.cell.layout.stage;
  const char* const part = stage.count > 1 && stage.is_last() ? " last stage" : "";
  auto kind = team.split_by(computes ? fmt::format("{} {}{}", device.name, device.processors, part) : "");
  bool from_cache = false;
  team.agree(tuning_phase(test), [&] {
    if (!computes || kind.rank() != 0) return;
    const TuningCache cache(
        cache_folder(), backend,
        fmt::format("{} {}{}", test.settings.model, name_of(test.settings.precision), part));
    const bool was_alone = hardware.ranks_on_device() == 1 && !hardware.gpu_has_other_processes();
    tune();
    // Plans that were timed beside other work may not be the fastest.
    if (was_alone && !hardware.gpu_has_other_processes()) cache.save();
    from_cache = cache.is_from_earlier_job();
  });
  std::vector<Property> choices;
  for (const auto& [key, choice] : backend.tuning()) choices.push_back({key, choice});
  ranks::broadcast(kind, choices);
  for (const auto& [key, choice] : choices) backend.tuning()[key] = choice;
  return {std::move(kind), team.world().any(from_cache)};
}

}  // namespace hpinfer::workloads
