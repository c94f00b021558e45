// Stands in for NCCL in a build without CUDA.
#include <stdexcept>

#include "collectives/group.hpp"
#include "collectives/timed_traffic.hpp"
#include "collectives/transport.hpp"

namespace hpinfer::collectives {

std::unique_ptr<Transport> make_nccl_transport(const Communicator& /*cell*/, kernels::Device& /*device*/) {
  throw std::runtime_error("this hpinfer was built without NCCL");
}

std::unique_ptr<Group> make_nccl_group(const Communicator& /*ranks*/) {
  throw std::runtime_error("this hpinfer was built without NCCL");
}

std::unique_ptr<TimedTraffic> make_nccl_traffic(const Communicator& /*group*/, kernels::Device& /*device*/,
                                                const Wait& /*wait*/) {
  throw std::runtime_error("this hpinfer was built without NCCL");
}

std::unique_ptr<TimedTraffic> make_nccl_pair_traffic(const Communicator& /*pair*/,
                                                     kernels::Device& /*device*/, const Wait& /*wait*/) {
  throw std::runtime_error("this hpinfer was built without NCCL");
}

void prepare_nccl_for_pairs() {}

// NOLINTNEXTLINE(modernize-use-string-view): the real one formats its text
std::string nccl_version() { return {}; }

}  // namespace hpinfer::collectives
