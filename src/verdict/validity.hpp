// Whether a measured run counts.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "load/limit_estimate.hpp"
#include "records/result.hpp"

namespace hpinfer::verdict {

/// A Server run is not valid once latency rises by this share of the time elapsed.
inline constexpr double backlog_growth = 0.01;
/// Nor once a single server is late on over this share of its requests.
inline constexpr double most_late_share = 0.05;

/// What is wrong with the answers of a run, naming the ranks. `hosts` is by rank.
std::vector<std::string> wrong_answers(const records::TestResult& test, std::span<const std::string> hosts);

bool answered_wrongly(const records::RankRow& row, const records::TestResult& test);

/// Sets `valid`, `reasons`, `requests_required` and `duration_needed_s` from the figures.
void judge(records::TestResult& test, std::span<const std::string> hosts);

/// Whether a short probe promises that a full run of `full_requests` at its rate will be valid.
bool probe_passes(const records::TestResult& probe, std::int64_t full_requests);

/// What a probe, and a full run that has been judged, tell the search.
load::RateEvidence probe_evidence(const records::TestResult& probe, std::int64_t full_requests);
load::RateEvidence full_run_evidence(const records::TestResult& run);

/// "device", "network", "host" or "offered load". `searched`: the rate is the highest that was found.
std::string_view limiting_part(const records::TestResult& test, bool searched);

}  // namespace hpinfer::verdict
