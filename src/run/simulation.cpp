#include "run/simulation.hpp"

namespace hpinfer::run {

std::string_view simulation() { return {}; }

}  // namespace hpinfer::run
