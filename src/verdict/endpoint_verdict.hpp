// The parts of a verdict that only tests of outside servers have.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// A Server run is not valid once one server, a rank too, is late on over this share of its requests.
inline constexpr double most_late_share = 0.05;

/// "12 timeout, 3 http-429"; empty without errors.
std::string error_counts(const records::EndpointFigures& endpoint);

/// Wrong ids and failed output checks, naming the servers.
std::vector<std::string> wrong_server_answers(const TestResult& test);

/// Failed requests, and servers that were idle or often late.
std::vector<std::string> server_troubles(const TestResult& test);

/// Sets `limited_by` and `limit_sentence`. `hosts` is by rank.
void name_endpoint_limit(TestResult& test, std::span<const std::string> hosts);

}  // namespace hpinfer::verdict
