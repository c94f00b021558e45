#include "job/resume.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "preflight/input_digests.hpp"
#include "records/errors.hpp"
#include "records/keys.hpp"
#include "records/text.hpp"

namespace hpinfer::job {
namespace {

using Texts = std::vector<std::string>;

/// Empty if there is none.
std::string difference(std::string_view what, const Texts& saved, const Texts& now) {
  const auto pair = records::first_difference(saved, now);
  return pair ? fmt::format("{}: it has '{}' where this job has '{}'", what, pair->first, pair->second) : "";
}

Texts plan_of(const JobResult& job) {
  Texts lines = job.plan;
  for (const records::Key& key : records::keys()) {
    if (key.reach != records::Reach::nothing) continue;
    for (std::string& line : lines) {
      const std::size_t start = line.rfind(fmt::format(" {}=", key.name));
      if (start != std::string::npos) line.erase(start, line.find(' ', start + 1) - start);
    }
  }
  if (job.acceptance) lines.emplace_back("[accept]");
  return lines;
}

Texts pairs_of(const std::vector<Property>& properties) {
  Texts pairs;
  for (const auto& [name, value] : properties) pairs.push_back(fmt::format("{} {}", name, value));
  return pairs;
}

Texts hosts_of(const JobResult& job) {
  Texts hosts;
  for (const RankInfo& rank : job.ranks) hosts.push_back(rank.host.substr(0, rank.host.find('.')));
  return hosts;
}

Texts ranks_of(const JobResult& job) {
  Texts ranks;
  for (const RankInfo& rank : job.ranks) {
    std::string text =
        fmt::format("rank {} on {}, {}, {} threads", rank.rank, rank.host, rank.cpu_model, rank.threads);
    if (!rank.device_uuid.empty()) {
      text += fmt::format(", {}, driver {}, limit {} W", rank.device_uuid, rank.driver,
                          rank.power_limit_w.value_or(0));
    }
    ranks.push_back(text);
  }
  return ranks;
}

std::string system_difference(const JobResult& saved, const JobResult& now) {
  if (hosts_of(saved) != hosts_of(now)) {
    return fmt::format("another system: it had {} rank(s) on {}. Use --ntasks={} --nodelist={}",
                       saved.rank_count, records::host_list(hosts_of(saved)), saved.rank_count,
                       records::host_list(hosts_of(saved)));
  }
  return difference("another system", ranks_of(saved), ranks_of(now));
}

}  // namespace

void check_resumable(const JobResult& saved, const JobResult& now, const std::string& path) {
  for (const std::string& problem :
       {difference("another plan", plan_of(saved), plan_of(now)), system_difference(saved, now),
        difference("another system", pairs_of(saved.system), pairs_of(now.system)),
        difference("another build", pairs_of(saved.build), pairs_of(now.build)),
        difference("other libraries", pairs_of(saved.libraries), pairs_of(now.libraries)),
        difference("other inputs", preflight::digest_lines(saved.input_digests),
                   preflight::digest_lines(now.input_digests)),
        difference("other terms in [accept]", pairs_of(saved.accept_terms), pairs_of(now.accept_terms))}) {
    if (problem.empty()) continue;
    throw InputError(fmt::format(
        "{}: cannot resume, as it is the result of {}. To start afresh, name another file", path, problem));
  }
}

std::optional<std::string> changed_environment(const JobResult& saved, const JobResult& now) {
  const auto of_libraries = [](const JobResult& job) {
    Texts pairs = pairs_of(job.environment);
    // The launcher's own variables differ in every job.
    std::erase_if(pairs, [](const std::string& pair) {
      return std::ranges::none_of(
          records::words("NCCL_", "UCX_", "OMP_", "HPINFER_DISABLE", "HPINFER_ENABLE"),
          [&](std::string_view prefix) { return pair.starts_with(prefix); });
    });
    return pairs;
  };
  const auto pair = records::first_difference(of_libraries(saved), of_libraries(now));
  if (!pair) return std::nullopt;
  return fmt::format("The launch of {} had '{}' in its environment, where the first had '{}'.", now.start_utc,
                     pair->second, pair->first);
}

std::vector<int> finished_runs(const JobResult& job) {
  std::vector<int> runs(job.plan.size());
  for (const TestResult& test : job.tests) ++runs.at(test.test_index);
  for (const ProbeResult& probe : job.probes) ++runs.at(probe.test_index);
  for (const records::SkippedTest& skipped : job.skipped) runs.at(skipped.test_index) = records::max_runs;
  return runs;
}

}  // namespace hpinfer::job
