// Where the time between ranks goes. docs/reference/network.md gives the reasoning.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// As fitted in the same run.
struct LinkModel {
  double latency_s = 0;
  double bytes_per_s = 0;
};

/// Completes a row whose times are known.
void add_link(records::TrafficRow& row, const LinkModel& link);

/// A "batch" row for every rank that ran batches, from `test.ranks` and `test.duration_s`.
/// `links` is by rank, and empty for a rank that is alone in its cell.
std::vector<records::TrafficRow> batch_account(const TestResult& test,
                                               std::span<const std::optional<LinkModel>> links);

/// Answers return over MPI, which may be on a slower network than NCCL. A sentence, if they take over half of
/// some rank's link.
std::optional<std::string> crowded_answer_path(const TestResult& test,
                                               std::span<const std::optional<LinkModel>> links,
                                               std::size_t answer_bytes);

}  // namespace hpinfer::verdict
