// A test that this job can run.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/decoder_engine.hpp"
#include "inputs/trace_summary.hpp"
#include "models/dataset.hpp"
#include "records/result.hpp"
#include "serving/cells.hpp"
#include "serving/http/discovery.hpp"

namespace hpinfer::preflight {

/// What every kind of test has.
struct PlannedTest {
  /// The batch, the rate and the transport may still be open, to be found by trial.
  TestSettings settings;
  int index = 0;          ///< its place in the plan
  int finished_runs = 0;  ///< by the job that this one resumes
  std::vector<std::string> notes;
  std::vector<std::string> warnings;  ///< of the job as a whole, to be said before it starts
  std::vector<records::InputDigest> digests;
  std::optional<int> curve_start;  ///< as in `plan::Test`
};

struct ProbeTest : PlannedTest {
  std::vector<kernels::DataType> offered;  ///< by this rank's device
};

struct Trace {
  std::string path;
  double speed = 1;
  std::optional<inputs::LengthLimits> lengths;  ///< empty where only its times are replayed
};

/// A test in which requests are sent.
struct ServedTest : PlannedTest {
  serving::Cell cell;
  std::shared_ptr<const models::Dataset> dataset;  ///< null for seeded samples
  std::optional<Trace> trace;
};

struct BatchServing {};

struct TokenServing {
  engine::DecoderLimits limits;
};

/// The job's own ranks serve the model.
struct RankTest : ServedTest {
  std::shared_ptr<const models::Model> model;
  models::Precision precision;  ///< not calibrated
  std::variant<BatchServing, TokenServing> serving;
  int replicas = 1;       ///< each takes requests of its own
  int largest_batch = 1;  ///< the batch that was set, or the largest that tuning may try
  bool uses_transport =
      false;  ///< for inputs or a split model's exchanges, so that its speed depends on the route
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
};

/// Outside servers serve it.
struct HttpTest : ServedTest {
  std::shared_ptr<const models::Model> model;  ///< null if only the servers know it
  serving::http::Access access;
  std::vector<std::string> urls;                   ///< of all servers
  std::vector<serving::http::ServerInfo> servers;  ///< this rank's, in the order of `server_shares`
  std::vector<serving::http::TensorSpec> inputs;
  std::string unchecked;  ///< why the answers cannot be checked, or empty
};

struct ReadyTest {
  std::variant<ProbeTest, RankTest, HttpTest> kind;

  const PlannedTest* operator->() const {
    return std::visit([](const PlannedTest& test) { return &test; }, kind);
  }
  PlannedTest* operator->() {
    return std::visit([](PlannedTest& test) { return &test; }, kind);
  }
};

}  // namespace hpinfer::preflight
