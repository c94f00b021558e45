#include "job/mlperf_logs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "records/text.hpp"
#include "results/mlperf_summary.hpp"
#include "results/whole_file.hpp"

namespace hpinfer::job {
namespace {

namespace fs = std::filesystem;

bool has_log(const TestSettings& settings) {
  return !settings.probe && !settings.for_accuracy() && settings.scenario != Scenario::users;
}

/// "resnet50-server"
std::string kind_of_log(const TestSettings& settings) {
  std::string model = records::last_part(settings.model).substr(0, 100);
  std::ranges::replace_if(
      model, [](unsigned char letter) { return !std::isalnum(letter) && letter != '.' && letter != '-'; },
      '_');
  return fmt::format("{}-{}", model, name_of(settings.scenario));
}

/// "2-resnet50-server/...", or "2.1-resnet50-server/..." for the first of several runs.
fs::path summary_path(const fs::path& folder, const TestSettings& settings, int test_index,
                      int repeat_index) {
  const std::string repeat = settings.repeat > 1 ? fmt::format(".{}", repeat_index + 1) : "";
  return folder / fmt::format("{}{}-{}", test_index + 1, repeat, kind_of_log(settings)) /
         results::mlperf_summary_file;
}

std::int64_t errors_of_servers(const TestResult& run) {
  if (!run.endpoint) return 0;
  std::int64_t errors = run.endpoint->failed;
  for (const records::ServerRow& server : run.endpoint->servers)
    errors += server.wrong_ids + (server.residual > run.residual_limit ? 1 : 0);
  return errors;
}

}  // namespace

void check_mlperf_logs(const fs::path& folder, std::span<const preflight::ReadyTest> tests, bool overwrite) {
  std::error_code absent;
  fs::path nearest = fs::absolute(folder);
  while (!fs::exists(nearest, absent)) nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, absent))
    throw InputError(fmt::format("--mlperf-logs {}: {} is not a folder", folder.string(), nearest.string()));
  results::check_writable(nearest / results::mlperf_summary_file, true);
  for (const preflight::ReadyTest& test : tests) {
    if (!has_log(test->settings)) continue;
    for (int repeat = 0; repeat < test->settings.repeat; ++repeat) {
      const fs::path path = summary_path(folder, test->settings, test->index, repeat);
      if (fs::exists(path.parent_path(), absent)) results::check_writable(path, overwrite);
    }
  }
}

std::set<std::string> mlperf_log_kinds(std::span<const preflight::ReadyTest> tests) {
  std::set<std::string> kinds;
  for (const preflight::ReadyTest& test : tests) {
    if (has_log(test->settings)) kinds.insert(kind_of_log(test->settings));
  }
  return kinds;
}

void write_mlperf_log(const fs::path& folder, const TestResult& run) {
  if (!has_log(run.settings)) return;
  const fs::path path = summary_path(folder, run.settings, run.test_index, run.repeat_index);
  fs::create_directories(path.parent_path());
  results::save_text(results::mlperf_summary(run, errors_of_servers(run)), path);
}

}  // namespace hpinfer::job
