#include "job/provenance.hpp"

#include <algorithm>
#include <map>

#include "collectives/transport.hpp"
#include "ranks/build_info.hpp"
#include "records/text.hpp"
#include "results/file.hpp"
#include "serving/http/call.hpp"
#include "telemetry/inventory.hpp"

namespace hpinfer::job {
namespace {

constexpr std::size_t most_notes = 12;

struct RankAccount {
  RankInfo info;
  std::vector<std::string> notes;
};

}  // namespace

std::vector<Property> library_versions(const ranks::Hardware& hardware) {
  std::vector<Property> versions{{"MPI", collectives::mpi_version()}};
  for (const auto& [name, version] : hardware.libraries()) versions.push_back({name, version});
  if (hardware.gpu()) versions.push_back({"NCCL", collectives::nccl_version()});
  versions.push_back({"HDF5", results::hdf5_version()});
  return versions;
}

JobResult describe_job(ranks::Team& team, ranks::Hardware& hardware, const plan::Plan& plan,
                       const JobOptions& options) {
  RankAccount own;
  team.agree("taking stock", [&] { own = {hardware.describe(), hardware.notes()}; });
  const std::vector<RankAccount> accounts = ranks::gather(team.world(), own);
  if (!team.leads()) return {};
  JobResult job{.rank_count = team.world().size(),
                .node_count = std::ranges::max(team.nodes()) + 1,
                .start_utc = records::utc_now(),
                .command = options.command,
                .deck = options.request.deck_text,
                .notes = plan.warnings,
                .system = plan.system,
                .build = ranks::build_info(),
                .libraries = library_versions(hardware),
                .environment = telemetry::steering_environment(),
                .simulation = std::string(simulation())};
  for (const plan::Test& test : plan.tests) job.runs_planned += test.settings.repeat;
  if (std::ranges::any_of(plan.tests,
                          [](const plan::Test& test) { return test.settings.protocol.has_value(); }))
    job.libraries.push_back({"libcurl", serving::http::libcurl_version()});
  const std::size_t room = job.notes.size() + most_notes;
  for (const RankAccount& account : accounts) {
    job.ranks.push_back(account.info);
    for (const std::string& note : account.notes) {
      if (job.notes.size() < room && std::ranges::count(job.notes, note) == 0) job.notes.push_back(note);
    }
  }
  return job;
}

void record_tuning(JobResult& job, const ranks::Hardware& hardware) {
  const std::string note =
      "Tuning dropped plans that failed or gave wrong values, so slower ones may have run. "
      "/tuning in the result file names them.";
  // A resumed job keeps the entries of the tests that it does not run again.
  std::map<std::string, std::string> plans;
  for (const auto& table : {job.tuning, hardware.tuning()}) {
    for (const auto& [name, value] : table) plans[name] = value;
  }
  job.tuning.clear();
  for (const auto& [name, value] : plans) job.tuning.push_back({name, value});
  const auto dropped = [](const Property& entry) { return entry.name.ends_with(" dropped"); };
  if (std::ranges::any_of(job.tuning, dropped) && std::ranges::count(job.notes, note) == 0)
    job.notes.push_back(note);
}

}  // namespace hpinfer::job
