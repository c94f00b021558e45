// The commands that run on all ranks. Each starts MPI, and returns the exit status.
#pragma once

#include "job/options.hpp"

namespace hpinfer::job {

int run_job(JobOptions options);

/// Every op against the reference, the transports between all ranks, and the meters.
int run_check(const JobOptions& options);

}  // namespace hpinfer::job
