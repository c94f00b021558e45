#pragma once

#include <vector>

#include "records/settings.hpp"

namespace hpinfer::ranks {

/// The version first, then the commit, the compilers and their flags. The build writes its definition.
std::vector<Property> build_info();

}  // namespace hpinfer::ranks
