// Picks the fastest of the plans that give right values. It knows nothing of CUDA.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/switches.hpp"

namespace hpinfer::kernels::cuda {

/// Runs plans on the operands of one op.
class PlanTimer {
 public:
  virtual ~PlanTimer() = default;
  /// Throws Unfit unless the plan gives right values.
  virtual void verify(const KernelPlan& plan) = 0;
  /// The time of one run. May throw Unfit.
  [[nodiscard]] virtual double seconds(const KernelPlan& plan) = 0;
};

/// Lists plans that compete with each other. It is asked only if no earlier tier had a fit plan.
using Tier = std::function<Candidates()>;

/// The candidates of all `sources`, taken in turn so that a tight budget still tries the best of each.
/// One source's refusal counts only if the others have nothing either.
Tier merged(std::vector<Tier> sources);

/// `source`, or no candidates while its family is switched off.
Tier unless_disabled(Feature family, Tier source);

/// `source`, or no candidates unless its kernel is switched on.
Tier if_enabled(UnprovenKernel kernel, Tier source);

struct TuningBudget {
  /// For each op and shape. No further plan is begun after it, once `plans` of them have been timed.
  std::chrono::milliseconds time{200};
  std::size_t plans = 8;
  int final_rounds = 2;  ///< in which the leaders run again
};

class Tuner {
 public:
  explicit Tuner(TuningBudget budget = {}) : budget_(budget) {}

  /// The plan that the table names for `key`. Failing that, the winner on `bench`, which is then entered;
  /// "<key> dropped" says which plans were unfit, and why. Throws if all were.
  [[nodiscard]] KernelPlan choose(const std::string& key, const std::vector<Tier>& tiers, PlanTimer& timer);
  /// The same for plans that hold their addresses, and so are never shared. `usual` competes with `rivals`,
  /// and the result is the winner's name. Without rivals nothing is entered.
  [[nodiscard]] std::string challenge(const std::string& key, const Candidate& usual,
                                      const Candidates& rivals, PlanTimer& timer);
  /// The candidates of `source`, which is asked once for each `key`. Each of them is built once.
  [[nodiscard]] Candidates shared(const std::string& key, const Tier& source);
  [[nodiscard]] TuningTable& table() { return table_; }

 private:
  /// Enters the winner, and gives its plan.
  KernelPlan hold_contest(const std::string& key, const std::vector<Tier>& tiers, PlanTimer& timer);

  TuningBudget budget_;
  TuningTable table_;
  std::map<std::pair<std::string, std::string>, KernelPlan> built_;  ///< by key and name
  std::map<std::string, Candidates> listed_;
};

}  // namespace hpinfer::kernels::cuda
