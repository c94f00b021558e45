// A model, loaded and tuned on every rank.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "collectives/route.hpp"
#include "models/sample_pool.hpp"
#include "run/hardware.hpp"
#include "run/preflight.hpp"
#include "serving/exchange.hpp"
#include "serving/server.hpp"

namespace hpinfer::run {

class Workload {
 public:
  virtual ~Workload() = default;
  /// Collective. What follows is about this test, which is one of those that the workload was made for.
  /// Its inputs come by `route`.
  virtual void prepare(const ReadyTest& test, collectives::Route route) = 0;
  [[nodiscard]] virtual const models::SamplePool& pool() const = 0;
  [[nodiscard]] virtual serving::Limits limits() const = 0;
  /// Whether a run of this length would end in about that time, and so can serve to warm up.
  [[nodiscard]] virtual bool drains_within(double seconds) const = 0;
  /// Collective; null on a rank that only sends.
  [[nodiscard]] virtual std::unique_ptr<serving::Server> make_server(serving::Exchange& exchange,
                                                                     serving::ServedCounts& counts,
                                                                     double nap_s) = 0;
  /// Adds what was chosen or measured in preparing.
  virtual void describe(records::TestResult& result) const = 0;
};

// Both are collective. `tests` differ in nothing that the engine depends on; `precision` is theirs,
// calibrated.
std::unique_ptr<Workload> load_batch_workload(Team& team, Hardware& hardware,
                                              std::span<const ReadyTest> tests,
                                              const models::Precision& precision);
std::unique_ptr<Workload> load_token_workload(Team& team, Hardware& hardware,
                                              std::span<const ReadyTest> tests,
                                              const models::Precision& precision);

struct Tuned {
  collectives::Communicator kind;  ///< this rank's, whose rank 0 tuned
  bool from_cache;                 ///< on any rank
};

/// Runs `tune` on one rank of each kind of device, and hands the plans that it chose to the others, so that
/// identical devices run identical plans. Collective.
Tuned tune_once_per_kind(Team& team, Hardware& hardware, const ReadyTest& test,
                         const std::function<void()>& tune);

inline constexpr const char* cached_plans_note =
    "Plans came from the tuning cache; HPINFER_CACHE= tunes afresh.";

inline std::string tuning_phase(const ReadyTest& test) { return "tuning " + test.settings.model; }
inline std::string loading_phase(const ReadyTest& test) { return "loading " + test.settings.model; }

}  // namespace hpinfer::run
