// Whether a test will have too few requests for early stopping, where its settings alone tell.
#pragma once

#include <optional>
#include <string>

#include "records/settings.hpp"

namespace hpinfer::run {

/// A note that names the duration to use. `settings` have passed preflight.
std::optional<std::string> foresee_request_shortage(const records::TestSettings& settings, int ranks);

}  // namespace hpinfer::run
