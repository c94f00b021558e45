// The sections of the text report. One with nothing to say is empty.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "records/keys.hpp"
#include "records/result.hpp"
#include "results/report.hpp"

namespace hpinfer::results {

/// Longer names of models are clipped in tables.
inline constexpr std::size_t model_width = 22;

/// "3" for the third test; "3.2" for its second run, if it is repeated.
std::string label_of(const TestResult& test);

/// "-" where it is not known, or there is no arithmetic.
std::string precision_in(const TestSettings& settings);

// To the microsecond; "-" for none.
std::string ms(std::optional<double> value);
std::string stage_ms(const TestResult& test, double Stages::* stage);
std::string latency_ms(const TestResult& test, double LatencySummary::* member);

/// What all tests share, on one line; then, test by test, what tells them apart.
std::string common_settings(const JobResult& result);
std::string differing_settings(const JobResult& result);

/// Columns for the keys that tell apart tests of one model and scenario: two at most, to keep to the page.
class SweptColumns {
 public:
  explicit SweptColumns(const JobResult& result);
  // Each puts them in after the first `after` cells.
  [[nodiscard]] std::vector<std::string> headings(std::vector<std::string> cells, int after) const;
  [[nodiscard]] std::vector<std::string> row(const TestResult& test, std::vector<std::string> cells,
                                             int after) const;

 private:
  [[nodiscard]] bool is_layout(const records::Key& key) const;
  [[nodiscard]] std::string value_of(const records::Key& key, const TestSettings& settings) const;

  bool shows_layouts_;  ///< then the tensor, expert and pipeline counts share one column
  std::vector<const records::Key*> keys_;
};

std::string acceptance_summary(const JobResult& result);
std::string score_table(const JobResult& result);
/// Official or not, and why.
std::string standing(const JobResult& result);

std::string probe_tables(const JobResult& result);
std::string results_table(const JobResult& result);
std::string token_tables(const JobResult& result);
std::string users_tables(const JobResult& result);
std::string goodput_table(const JobResult& result, ReportLength length);
std::string detail_tables(const JobResult& result);

std::string endpoint_tables(const JobResult& result);
/// For a model and scenario that the job ran both by itself and on outside servers.
std::string comparison_tables(const JobResult& result);
std::string accuracy_table(const JobResult& result);

/// Where the time between ranks goes; and each test's limit, in a sentence.
std::string account_table(const JobResult& result);
std::string limits(const JobResult& result);

std::string layout_tables(const JobResult& result);
/// For split models that the job ran in several layouts: the fastest beside the slowest.
std::string layout_comparisons(const JobResult& result);

}  // namespace hpinfer::results
