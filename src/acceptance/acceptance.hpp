// Whether to sign for the hardware, and if not, which parts to send back.
#pragma once

#include <optional>

#include "acceptance/reference_checks.hpp"
#include "records/result.hpp"

namespace hpinfer::acceptance {

/// Call it after `add_score`.
records::Acceptance judge_acceptance(const JobResult& job, const AcceptSettings& accept,
                                     const std::optional<Baseline>& baseline);

}  // namespace hpinfer::acceptance
