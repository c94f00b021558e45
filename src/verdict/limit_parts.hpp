// What the limits of batches and of a split model's steps have in common.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// A rank is slow once the others lose this share of their time to it.
inline constexpr double slow_share = 0.2;

struct Limit {
  std::string part;
  std::string sentence;
};

/// Sums over ranks, of which only the ratios matter.
struct Times {
  int ranks = 0;
  double whole = 0;
  double compute = 0;
  double waiting = 0;
  double latency = 0;
  double wire = 0;
  double bytes_per_s = 0;

  void add(const records::TrafficRow& row);
  [[nodiscard]] double exchange() const { return latency + wire; }
};

Times times_of(std::span<const records::TrafficRow> rows);
std::vector<records::TrafficRow> rows_of(const TestResult& test, std::string_view kind);
std::string percent(double part, double whole = 1);
Limit link_limit(const Times& times, std::string_view period);

/// By its steps of that `kind`, of which `test` has some rows.
Limit step_limit(const TestResult& test, std::string_view kind, std::span<const std::string> hosts);

}  // namespace hpinfer::verdict
