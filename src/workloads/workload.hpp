// A model, loaded and tuned on every rank.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "collectives/route.hpp"
#include "models/sample_pool.hpp"
#include "preflight/ready_test.hpp"
#include "ranks/hardware.hpp"
#include "serving/answer_reader.hpp"
#include "serving/server.hpp"

namespace hpinfer::workloads {

using preflight::RankTest;
using ranks::Hardware;
using ranks::Team;

/// All that differs between batch and token serving.
class Workload {
 public:
  virtual ~Workload() = default;
  /// Collective. The routes that may carry the test's inputs.
  [[nodiscard]] virtual std::vector<collectives::Route> routes(
      const RankTest& test, const collectives::Communicator& cell) const = 0;
  /// Collective. What follows is about this test, which is one of those that the workload was made for.
  /// Its inputs come by `route`.
  virtual void prepare(const RankTest& test, collectives::Route route) = 0;
  [[nodiscard]] virtual const models::SamplePool& pool() const = 0;
  [[nodiscard]] virtual serving::Limits limits() const = 0;
  /// Whether a run of this length would end in about that time, and so can serve to warm up.
  [[nodiscard]] virtual bool drains_within(double seconds) const = 0;
  /// Collective; null on a rank that only sends.
  [[nodiscard]] virtual std::unique_ptr<serving::Server> make_server(serving::Exchange& exchange,
                                                                     serving::ServedCounts& counts,
                                                                     double nap_s) = 0;
  [[nodiscard]] virtual serving::ReaderMaker answer_reader() const = 0;
  /// As `records::Accuracy::kind`.
  [[nodiscard]] virtual std::string_view prediction_kind() const = 0;
  /// Adds what was chosen or measured in preparing.
  virtual void describe(TestResult& result) const = 0;
};

// Both are collective. Of the tests that will share the engine, `test` has the largest batch. `precision` is
// theirs, calibrated.
std::unique_ptr<Workload> load_workload(const preflight::BatchServing& kind, Team& team, Hardware& hardware,
                                        const RankTest& test, const models::Precision& precision);
std::unique_ptr<Workload> load_workload(const preflight::TokenServing& kind, Team& team, Hardware& hardware,
                                        const RankTest& test, const models::Precision& precision);

struct Tuned {
  collectives::Communicator kind;  ///< this rank's, whose rank 0 tuned
  bool from_cache;                 ///< on any rank
};

/// Runs `tune` on one rank of each kind of device, and hands the plans that it chose to the others, so that
/// identical devices run identical plans. Collective.
Tuned tune_once_per_kind(Team& team, Hardware& hardware, const RankTest& test,
                         const std::function<void()>& tune);

inline constexpr const char* cached_plans_note =
    "Plans came from the tuning cache; HPINFER_CACHE= tunes afresh.";

inline std::string tuning_phase(const RankTest& test) { return "tuning " + test.settings.model; }
inline std::string loading_phase(const RankTest& test) { return "loading " + test.settings.model; }

}  // namespace hpinfer::workloads
