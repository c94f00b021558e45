// The servers of one test, ready to be run under any demand.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "measure/timing_window.hpp"
#include "preflight/ready_test.hpp"

namespace hpinfer::measure {

/// A run that does not count. Collective.
using UntimedRun = std::function<TestResult(const load::Demand&, const std::string& label)>;

/// Its functions are collective, except where they are for rank 0.
class SystemUnderTest {
 public:
  virtual ~SystemUnderTest() = default;

  /// Before each repeat: warms up, and settles what the test leaves open, such as its route.
  virtual void get_ready(const UntimedRun& run) = 0;
  /// Rank 0's result holds the figures, not yet judged. Throws Stopped after a stop signal.
  TestResult run(load::Demand demand, const std::string& label);
  /// On rank 0: completes the run that counts, and names what limited it. `hosts` is by rank.
  virtual void conclude(TestResult& result, std::span<const std::string> hosts) const = 0;
  /// Those of an earlier Offline test whose rate would be this system's capacity.
  [[nodiscard]] virtual TestSettings capacity_settings() const { return test_.settings; }
  [[nodiscard]] const preflight::ServedTest& test() const { return test_; }

 protected:
  /// Clients of the same `group` send to the same servers.
  SystemUnderTest(const JobContext& context, const preflight::ServedTest& test, telemetry::Monitor& monitor,
                  int group);

  void warm_up(const UntimedRun& run) const;
  // For accuracy mode.
  [[nodiscard]] serving::Turn take_turn(bool sends) const;
  [[nodiscard]] records::Accuracy gather_predictions(const std::vector<records::Prediction>& own,
                                                     std::string_view kind) const;

  JobContext context_;

 private:
  virtual TestResult measure(const TimingWindow& window) = 0;
  /// On rank 0, once `result` has the test's settings and notes.
  virtual void describe(TestResult& result) const = 0;
  [[nodiscard]] double schedule_end_s(const load::Demand& demand) const;

  const preflight::ServedTest& test_;
  telemetry::Monitor& monitor_;
  load::ClientShare share_;
};

}  // namespace hpinfer::measure
