#pragma once

#include <span>
#include <string>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// Sets `limited_by` and `limit_sentence` of a judged test whose `traffic`, `tokens` and `search` are in
/// place. `hosts` is by rank.
void name_limit(TestResult& test, std::span<const std::string> hosts);

}  // namespace hpinfer::verdict
