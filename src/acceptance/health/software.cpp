// Drivers, libraries and NCCL settings that differ between ranks.
#include <fmt/ranges.h>

#include <sstream>
#include <string_view>

#include "acceptance/health/parts.hpp"

namespace hpinfer::acceptance::health {
namespace {

using records::RankSoftware;

constexpr records::Check software_check = records::Check::software;

struct Claim {
  int rank = 0;
  std::string_view lines;  ///< of NAME=VALUE
};

/// Each name whose value differs, with both values.
std::string differences(std::string_view own, std::string_view usual) {
  std::map<std::string, std::pair<std::optional<std::string>, std::optional<std::string>>> values;
  for (const bool is_own : {true, false}) {
    std::istringstream lines{std::string(is_own ? own : usual)};
    for (std::string line; std::getline(lines, line);) {
      const auto equals = line.find('=');
      auto& pair = values[line.substr(0, equals)];
      (is_own ? pair.first : pair.second) = line.substr(equals + 1);
    }
  }
  std::vector<std::string> parts;
  for (const auto& [name, pair] : values) {
    if (pair.first == pair.second) continue;
    parts.push_back(fmt::format("{} is {} against {}", name, pair.first.value_or("absent"),
                                pair.second.value_or("absent")));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

/// Names the minority, or the system where there is no majority.
void compare(const std::vector<Claim>& claims, const char* figure, const char* cause, Report& report) {
  if (claims.size() < 2) return;
  Vote<std::string_view> vote;
  for (const Claim& claim : claims) vote.add(claim.lines);
  const int usual = vote.counts().at(vote.usual());
  for (const Claim& claim : claims) {
    report.pass(software_check, claim.rank);
    if (claim.lines == vote.usual()) continue;
    const int alike = vote.counts().at(claim.lines);
    report.warn(software_check, vote.tied() ? -1 : claim.rank,
                {.part = "node",
                 .figure = figure,
                 .measured = alike,
                 .expected = vote.voters(),
                 .unit = "ranks alike",
                 .reason = fmt::format("{}, on {} and {} of {} ranks", differences(claim.lines, vote.usual()),
                                       alike, usual, vote.voters()),
                 .cause = cause});
  }
}

void compare_drivers(const JobResult& job, Report& report) {
  std::vector<std::string> lines(job.ranks.size());
  std::vector<Claim> claims;
  for (const RankInfo& rank : job.ranks) {
    if (!has_gpu(rank)) continue;
    if (rank.driver.empty()) {
      report.not_checked(software_check, rank.rank, "NVML does not tell the driver's version");
      continue;
    }
    lines.at(rank.rank) = "the driver=" + rank.driver;
    claims.push_back({rank.rank, lines[rank.rank]});
  }
  compare(claims, "driver", "a node with another image, or one that missed an update", report);
}

}  // namespace

void check_software(const JobResult& job, Report& report) {
  report.explain(software_check, "there is no other rank to compare with");
  compare_drivers(job, report);
  if (!job.health) return;
  for (const auto& rows : by_launch(job.health->software, [](const RankSoftware& row) { return row.rank; })) {
    std::vector<Claim> libraries;
    // Sites give each rank of a node its own NCCL_IB_HCA, so a rank is compared with its like on other nodes.
    std::map<int, std::vector<Claim>> settings;
    for (const RankSoftware* row : rows) {
      libraries.push_back({row->rank, row->libraries});
      const int place = job.node_count > 1 ? job.ranks.at(row->rank).local_rank : 0;
      settings[place].push_back({row->rank, row->nccl_settings});
    }
    compare(libraries, "libraries", "another module, image or LD_LIBRARY_PATH", report);
    for (const auto& [place, claims] : settings) {
      compare(claims, "nccl-settings", "/etc/nccl.conf, or a variable that the launcher did not pass on",
              report);
    }
  }
}

}  // namespace hpinfer::acceptance::health
