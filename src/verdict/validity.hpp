// Whether a measured run counts.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "load/limit_estimate.hpp"
#include "records/result.hpp"

namespace hpinfer::verdict {

/// What is wrong with the answers of a run, naming the ranks. `hosts` is by rank.
std::vector<std::string> wrong_answers(const TestResult& test, std::span<const std::string> hosts);

bool answered_wrongly(const RankRow& row, const TestResult& test);

/// Sets `valid`, `reasons`, `requests_required` and `duration_needed_s` from the figures.
void judge(TestResult& test, std::span<const std::string> hosts);

/// Whether a short trial promises that a full run of `full_requests` at its rate will be valid.
bool trial_passes(const TestResult& trial, std::int64_t full_requests);

/// What a trial, and a full run that has been judged, tell the search.
load::RateEvidence trial_evidence(const TestResult& trial, std::int64_t full_requests);
load::RateEvidence full_run_evidence(const TestResult& run);

/// A Server run is not valid once latency rises by this share of the time elapsed.
inline constexpr double backlog_growth = 0.01;

/// Of a judged run: whether its rate was given, and nothing shows that the system could not have taken more.
bool is_limited_by_its_load(const TestResult& test);

}  // namespace hpinfer::verdict
