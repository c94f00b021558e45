#include "job/provenance.hpp"

namespace hpinfer::job {

std::string_view simulation() { return {}; }

}  // namespace hpinfer::job
