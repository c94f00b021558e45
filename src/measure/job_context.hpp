#pragma once

#include <vector>

#include "ranks/hardware.hpp"
#include "ranks/progress.hpp"

namespace hpinfer::measure {

/// What the tests of a job share.
struct JobContext {
  ranks::Team& team;
  ranks::Hardware& hardware;
  ranks::Progress& progress;
  const std::vector<RankInfo>& ranks;  ///< on rank 0
};

}  // namespace hpinfer::measure
