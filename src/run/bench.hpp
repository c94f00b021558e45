// The ranks, made ready for one test, to be run under any demand.
#pragma once

#include <string>
#include <vector>

#include "collectives/route.hpp"
#include "load/scenario.hpp"
#include "run/preflight.hpp"
#include "run/progress.hpp"
#include "serving/input_feed.hpp"
#include "serving/ledger.hpp"
#include "serving/server.hpp"
#include "telemetry/monitor.hpp"

namespace hpinfer::run {

/// What the tests of a job share.
struct Facilities {
  Team& team;
  Hardware& hardware;
  Progress& progress;
  const std::vector<records::RankInfo>& ranks;  ///< on rank 0
};

class Bench {
 public:
  virtual ~Bench() = default;

  /// Collective. Rank 0's result holds the figures, not yet judged. Throws Stopped after a stop signal.
  records::TestResult run(load::Demand demand, const std::string& label);

  /// Whether a run of this length would end in about that time, and so can serve to warm up.
  [[nodiscard]] virtual bool drains_within(double seconds) const = 0;
  /// The routes that the test's inputs may take. It starts on the first.
  [[nodiscard]] virtual std::vector<collectives::Route> routes() const { return {}; }
  /// Collective.
  virtual void use(collectives::Route /*route*/) {}

 protected:
  Bench(const Facilities& facilities, const ReadyTest& test, telemetry::Monitor& monitor)
      : facilities_(facilities), test_(test), monitor_(monitor) {}

  [[nodiscard]] std::size_t most_traces() const;
  /// Shows the progress. False if the run should end.
  bool observe(const load::Demand& demand, const serving::Ledger& ledger,
               const serving::ServedCounts& served);

  // For accuracy mode; both are collective.
  [[nodiscard]] serving::Turn take_turn(bool sends) const;
  [[nodiscard]] records::Accuracy pool_predictions(const std::vector<records::Prediction>& own,
                                                   std::string_view kind) const;

  Facilities facilities_;
  const ReadyTest& test_;
  telemetry::Monitor& monitor_;

 private:
  /// Collective.
  virtual records::TestResult measure(const load::Demand& demand) = 0;
  /// On rank 0, once `result` has the test's settings and notes.
  virtual void describe(records::TestResult& result) const = 0;
  [[nodiscard]] double schedule_end_s(const load::Demand& demand) const;
};

}  // namespace hpinfer::run
