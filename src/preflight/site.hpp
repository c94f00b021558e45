// The job that a plan is checked against: this one, or one that is not running.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "ranks/hardware.hpp"

namespace hpinfer::preflight {

/// As --plan-for gives it.
struct JobShape {
  int nodes = 1;
  int gpus_per_node = 1;
  double gpu_gb = 80;  ///< as the GPU is sold

  /// Such a gigabyte is 2^30 bytes, and the driver and a context take 2% of them.
  [[nodiscard]] std::size_t free_gpu_bytes() const { return static_cast<std::size_t>(gpu_gb * 1.05e9); }
};

/// From "16x4:80". Throws InputError.
JobShape parse_job_shape(std::string_view text);

struct Site {
  ranks::Team& team;
  ranks::Hardware& hardware;
  /// Then a GPU test passes on a login node, which has no GPU to check against.
  bool planning_only = false;
  std::optional<JobShape> imagined;  ///< in place of the team's ranks and GPUs

  [[nodiscard]] int ranks() const {
    return imagined ? imagined->nodes * imagined->gpus_per_node : team.world().size();
  }
  /// The node of each rank.
  [[nodiscard]] std::vector<int> nodes() const;
};

}  // namespace hpinfer::preflight
