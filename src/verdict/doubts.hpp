// What outside servers' replies leave in doubt, in words.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// The replies whose tokens could not be timed one after another.
std::int64_t untimed_streams(const TestResult& test);

/// A note for each kind of doubt.
std::vector<std::string> doubt_notes(const records::EndpointFigures& endpoint);

/// Where the servers chose the lengths of answers: what was measured.
std::optional<std::string> note_on_lengths(const TestResult& test);

}  // namespace hpinfer::verdict
