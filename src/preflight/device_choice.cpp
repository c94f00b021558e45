// A test's backend, transport and precision, which probes and models both need.
#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "preflight/steps.hpp"
#include "preflight/transports.hpp"

namespace hpinfer::preflight {
namespace {

models::Precision with_narrow_attention(models::Precision precision, const plan::Test& test,
                                        std::span<const kernels::DataType> offered, BackendKind backend) {
  precision.fp8_attention = test.settings.attention_precision == records::Width::fp8;
  precision.fp8_cache = test.settings.kv_cache == records::Width::fp8;
  if (precision.fp8_cache && std::ranges::count(offered, kernels::DataType::fp8) == 0) {
    test.refuse("kv_cache", fmt::format("the {} backend has no fp8 here; that takes an Ada, Hopper or newer "
                                        "GPU and a build with CUDA 12.4 or later, or --backend reference",
                                        name_of(backend)));
  }
  return precision;
}

}  // namespace

records::Precision precision_of(kernels::DataType type) {
  return *records::from_name<records::Precision>(name_of(type));
}

std::vector<kernels::DataType> choose_device(const Site& where, const plan::Test& test, PlannedTest& ready) {
  TestSettings& settings = ready.settings;
  if (settings.clients >= where.ranks()) {
    test.refuse("placement",
                fmt::format("that leaves no server among this job's {} rank(s); start {} or more",
                            where.ranks(), settings.clients + 1));
  }
  if (where.imagined && settings.backend == BackendKind::automatic) settings.backend = BackendKind::cuda;
  settings.backend = where.hardware.resolve(settings.backend);
  const std::string obstacle = where.hardware.obstacle(settings.backend);
  const bool computes = where.team.world().rank() < where.ranks() - settings.clients;
  const bool gpu_imagined =
      where.planning_only && is_gpu(settings.backend) && (where.imagined || !obstacle.empty());
  if (!obstacle.empty() && computes && !gpu_imagined) test.refuse("backend", obstacle);
  if (gpu_imagined && !where.imagined)
    ready.notes.emplace_back(
        "There is no GPU here, so the plan is for GPUs of 80 GB. To plan for your job, add --plan-for "
        "NODESxGPUS:GB.");
  settings.transport = choose_transport(test, settings.backend, where.hardware, gpu_imagined, ready.notes);

  // This also opens the backend. A result names the libraries of those that are open when the job starts.
  if (obstacle.empty() && computes && !gpu_imagined)
    return where.hardware.backend(settings.backend).precisions();
  using enum kernels::DataType;
  return {fp16, bf16, fp32, fp8, int8};
}

models::Precision choose_precision(const plan::Test& test, std::span<const kernels::DataType> offered,
                                   PlannedTest& ready) {
  records::Precision& precision = ready.settings.precision;
  if (precision == records::Precision::automatic) precision = precision_of(offered.front());
  std::vector<std::string_view> names;
  for (const kernels::DataType type : offered) {
    if (precision_of(type) == precision)
      return with_narrow_attention({type, offered.front()}, test, offered, ready.settings.backend);
    names.emplace_back(name_of(type));
  }
  test.refuse("precision",
              fmt::format("the {} backend cannot run {} here; it has {}", name_of(ready.settings.backend),
                          name_of(precision), fmt::join(names, ", ")));
}

}  // namespace hpinfer::preflight
