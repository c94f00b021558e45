// The scores, as docs/reference/rules.md defines them.
#pragma once

#include "records/result.hpp"

namespace hpinfer::verdict {

/// Sets `score`, `official` and `unofficial_reasons` from the tests and probes. The last two are about
/// Rserve, unless the job has a test for Rspan and none of Rserve's six.
void add_score(JobResult& job);

}  // namespace hpinfer::verdict
