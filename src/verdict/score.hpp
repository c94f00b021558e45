// Ruleset 1's score, as docs/reference/rules.md defines it.
#pragma once

#include "records/result.hpp"

namespace hpinfer::verdict {

/// Sets `score`, `official` and `unofficial_reasons` from the tests and probes.
void add_score(JobResult& job);

}  // namespace hpinfer::verdict
