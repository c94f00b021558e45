#pragma once

#include <functional>
#include <string>
#include <vector>

#include "measure/job_context.hpp"

namespace hpinfer::measure {

/// Collective. Does `attempt` again if all ranks were suspended during it, as a scheduler does to a whole
/// job. A pause of some ranks is one of the system under test, and stays in the figures. Returns notes on
/// either. Throws AgreedError if no attempt is left in peace.
std::vector<std::string> repeat_if_suspended(const JobContext& context, const std::string& label,
                                             const std::function<void()>& attempt);

}  // namespace hpinfer::measure
