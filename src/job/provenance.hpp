#pragma once

#include "job/options.hpp"
#include "ranks/hardware.hpp"
#include "records/result.hpp"

namespace hpinfer::job {

std::vector<Property> library_versions(const ranks::Hardware& hardware);

/// A result without tests: what ran, where, and with what. Collective; filled in on rank 0.
JobResult describe_job(ranks::Team& team, ranks::Hardware& hardware, const plan::Plan& plan,
                       const JobOptions& options);

/// Stores the plans chosen so far, and notes it if any were unfit, since slower ones may have stood in.
void record_tuning(JobResult& job, const ranks::Hardware& hardware);

/// What stands in for the hardware in this executable, as in "emulated GPUs"; empty in hpinfer itself.
/// A test's executable links a definition of its own, so that none of its files can pass for a measurement.
std::string_view simulation();

}  // namespace hpinfer::job
