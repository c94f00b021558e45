#include <fmt/format.h>

#include <map>
#include <string>

#include "acceptance/checks.hpp"
#include "acceptance/nameplate_rates.hpp"
#include "records/text.hpp"

namespace hpinfer::acceptance {
namespace {

constexpr records::Check device_nameplate_check = records::Check::device_nameplate;
/// Beyond it, the nameplate is not this device's.
constexpr double highest_credible_share = 1.05;

/// By rank and figure. Only the best counts, since small sizes do not fill a device.
std::map<std::pair<int, ProbeFigure>, double> best_figures(const JobResult& job) {
  std::map<std::pair<int, ProbeFigure>, double> best;
  for (const ProbeResult& probe : job.probes) {
    if (!is_gpu(probe.settings.backend)) continue;
    for (const ProbeRow& row : probe.rows) {
      const bool is_gemm = facts_of(row.figure).probe == Probe::gemm;
      const auto rate = is_gemm ? row.tflop_per_s : row.bytes_per_s;
      if (row.rank < 0 || !rate || (!is_gemm && row.figure != ProbeFigure::memory_read)) continue;
      double& kept = best[{row.rank, row.figure}];
      kept = std::max(kept, *rate);
    }
  }
  return best;
}

void check_figure(const RankInfo& gpu, ProbeFigure figure, double rate, const AcceptSettings& settings,
                  Findings& findings) {
  const bool is_gemm = facts_of(figure).probe == Probe::gemm;
  const auto peak =
      is_gemm ? peak_tflop_per_s(gpu, facts_of(figure).precision) : peak_memory_bytes_per_s(gpu);
  // Models that are sold without their chip's fp64 are judged on their other figures.
  if (!peak && figure == ProbeFigure::gemm_fp64 && peak_tflop_per_s(gpu, records::Precision::fp16)) return;
  if (!peak || rate > *peak * highest_credible_share) {
    findings.not_checked(device_nameplate_check, gpu.rank,
                         fmt::format("the nameplate {} of {} is not known", figure, gpu.device));
    return;
  }
  const double share = is_gemm ? settings.gemm_share.value_or(default_gemm_share(gpu))
                               : settings.memory_share.value_or(default_memory_share(gpu));
  if (rate >= share * *peak) {
    findings.pass(device_nameplate_check, gpu.rank);
    return;
  }
  const auto text = [&](double value) {
    return is_gemm ? fmt::format("{:.4g} TFLOP/s", value) : records::format_bytes(value) + "/s";
  };
  findings.fail(
      device_nameplate_check, gpu.rank,
      {.figure = format_as(figure),
       .measured = rate,
       .expected = share * *peak,
       .unit = is_gemm ? "TFLOP/s" : "B/s",
       .reason = fmt::format("{} is {}, {:.0f}% of the nameplate's {}, and should be {:.0f}% or more", figure,
                             text(rate), 100 * rate / *peak, text(*peak), 100 * share),
       .cause = is_gemm ? "locked clocks, a lowered power limit, heat, or another process on the GPU"
                        : "a lowered memory clock, hot memory, or another process on the GPU"});
}

}  // namespace

void check_device_nameplate(const JobResult& job, const AcceptSettings& settings, Findings& findings) {
  findings.explain(device_nameplate_check,
                   "no gemm or memory probe ran on a GPU of the node, and CPUs have no nameplate here");
  std::map<std::pair<int, std::string>, int> users;
  for (const RankInfo& rank : job.ranks) ++users[{rank.node, rank.device_uuid}];
  for (const auto& [key, rate] : best_figures(job)) {
    const RankInfo& gpu = job.ranks.at(key.first);
    if (gpu.pci_bus_id.empty()) continue;
    if (users[{gpu.node, gpu.device_uuid}] > 1) {
      findings.not_checked(device_nameplate_check, gpu.rank, "several ranks share the GPU");
    } else {
      check_figure(gpu, key.second, rate, settings, findings);
    }
  }
}

}  // namespace hpinfer::acceptance
