// A test that this job can run.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "engine/decoder_engine.hpp"
#include "models/dataset.hpp"
#include "records/settings.hpp"
#include "serving/cells.hpp"

namespace hpinfer::run {

struct EndpointPlan;

struct ReadyTest {
  /// The batch, the rate and the transport may still be open, to be found by trial.
  records::TestSettings settings;
  /// Null for a probe, and for a model that only outside servers know.
  std::shared_ptr<const models::Model> model;
  models::Precision precision;  ///< not calibrated
  serving::Cell cell;
  int largest_batch = 1;  ///< the batch that was set, or the largest that tuning may try
  engine::DecoderLimits decoder_limits;
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  std::vector<std::string> notes;
  int index = 0;                                   ///< its place in the plan
  int finished_runs = 0;                           ///< by the job that this one resumes
  std::shared_ptr<const models::Dataset> dataset;  ///< with real inputs
  std::shared_ptr<const EndpointPlan> endpoint;    ///< with outside servers
};

}  // namespace hpinfer::run
