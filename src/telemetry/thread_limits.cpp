#include <algorithm>
#include <sstream>

#include "inputs/environment.hpp"
#include "telemetry/affinity.hpp"
#include "telemetry/sysfs.hpp"

namespace hpinfer::telemetry {
namespace {

using Path = std::filesystem::path;

/// No quota is written "max" in cgroup v2 and -1 in v1.
std::optional<double> quota_of(const Path& group) {
  std::istringstream text(first_line(group / "cpu.max") + " " + first_line(group / "cpu.cfs_quota_us") + " " +
                          first_line(group / "cpu.cfs_period_us"));
  double quota = 0;
  double period = 0;
  if (text >> quota >> period && quota > 0 && period > 0) return quota / period;
  return std::nullopt;
}

/// This process's cgroups for CPU time, with all their ancestors.
std::vector<Path> cpu_cgroups(const Sources& sources) {
  std::vector<Path> groups;
  for (const std::string& line : lines_if_readable(sources.root / "proc/self/cgroup")) {
    // "id:controllers:path"
    const std::string rest = line.substr(line.find(':') + 1);
    const std::string controllers = rest.substr(0, rest.find(':'));
    const std::string path = rest.substr(rest.find(':') + 1);
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    groups.push_back(sources.root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu"));
    for (const auto& part : Path(path).relative_path()) groups.push_back(groups.back() / part);
  }
  return groups;
}

}  // namespace

ThreadLimits thread_limits(const Sources& sources) {
  ThreadLimits limits;
  // Of a list, as in "8,2", the first number is the outer level's.
  std::istringstream requested(inputs::variable("OMP_NUM_THREADS").value_or(""));
  if (int threads = 0; requested >> threads && threads > 0) limits.requested = threads;
  for (const auto& group : cpu_cgroups(sources)) {
    if (const auto quota = quota_of(group))
      limits.quota_cpus = std::min(*quota, limits.quota_cpus.value_or(*quota));
  }
  return limits;
}

}  // namespace hpinfer::telemetry
