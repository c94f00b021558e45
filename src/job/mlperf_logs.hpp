// --mlperf-logs: a folder for each run, with a summary in LoadGen's layout.
#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>

#include "preflight/preflight.hpp"
#include "records/result.hpp"

namespace hpinfer::job {

/// Throws InputError unless every summary of `tests` could be written, and would replace nothing unasked.
/// Leaves the disk as it was.
void check_mlperf_logs(const std::filesystem::path& folder, std::span<const preflight::ReadyTest> tests,
                       bool overwrite);

/// What ends the names of the folders. Two jobs can share a place only if they have none of these in common.
std::set<std::string> mlperf_log_kinds(std::span<const preflight::ReadyTest> tests);

/// Does nothing for an accuracy run, whose times mean little.
void write_mlperf_log(const std::filesystem::path& folder, const TestResult& run);

}  // namespace hpinfer::job
