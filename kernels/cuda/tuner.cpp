#include "kernels/cuda/tuner.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

namespace hpinfer::kernels::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// The first timings are taken while the GPU's clocks are still rising, so the leaders run again, in turn.
constexpr std::size_t finalists = 3;

struct Entrant {
  std::string name;
  KernelPlan plan;
  double seconds = 0;
};

/// The tuning of one op and shape.
class Contest {
 public:
  Contest(std::string key, PlanTimer& timer, TuningBudget budget)
      : key_(std::move(key)), timer_(timer), budget_(budget) {}

  Entrant winner(const std::vector<Tier>& tiers) {
    for (const auto& tier : tiers) {
      auto entrants = time_fit_plans(tier);
      if (!entrants.empty()) return final_of(std::move(entrants));
    }
    throw std::runtime_error(
        fmt::format("no plan for {}: {}", key_, dropped_.empty() ? "the libraries offer none" : dropped()));
  }

  [[nodiscard]] std::string dropped() const { return fmt::format("{}", fmt::join(dropped_, "; ")); }

 private:
  std::vector<Entrant> time_fit_plans(const Tier& tier) {
    Candidates candidates;
    attempt("listing", [&] { candidates = tier(); });
    const auto deadline = Clock::now() + budget_.time;
    std::vector<Entrant> entrants;
    for (const auto& candidate : candidates) {
      if (entrants.size() >= budget_.plans && Clock::now() >= deadline) break;
      attempt(candidate.name, [&] {
        const KernelPlan plan = candidate.build();
        timer_.verify(plan);
        entrants.push_back({candidate.name, plan, timer_.seconds(plan)});
      });
    }
    return entrants;
  }

  Entrant final_of(std::vector<Entrant> entrants) {
    std::ranges::sort(entrants, {}, &Entrant::seconds);
    entrants.resize(std::min(entrants.size(), finalists));
    for (int round = 0; round < budget_.final_rounds && entrants.size() > 1; ++round)
      for (auto& entrant : entrants)
        entrant.seconds = std::min(entrant.seconds, timer_.seconds(entrant.plan));
    return *std::ranges::min_element(entrants, {}, &Entrant::seconds);
  }

  void attempt(const std::string& name, const std::function<void()>& step) {
    try {
      step();
    } catch (const Unfit& unfit) {
      dropped_.push_back(fmt::format("{}: {}", name, unfit.what()));
    } catch (const OutOfMemory&) {
      throw;
    } catch (const DeviceError& error) {
      throw DeviceError(fmt::format("tuning {} with {}: {}", key_, name, error.what()));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("tuning {} with {}: {}", key_, name, error.what()));
    }
  }

  std::string key_;
  PlanTimer& timer_;
  TuningBudget budget_;
  std::vector<std::string> dropped_;
};

/// Empty if this GPU or library has no such plan.
KernelPlan build_named(const std::string& name, const std::vector<Tier>& tiers) {
  for (const auto& tier : tiers) {
    try {
      const auto candidates = tier();
      const auto found = std::ranges::find(candidates, name, &Candidate::name);
      if (found != candidates.end()) return found->build();
    } catch (const Unfit&) {
      continue;
    }
  }
  return {};
}

}  // namespace

Tier merged(std::vector<Tier> sources) {
  return [sources = std::move(sources)] {
    std::multimap<int, Candidate> by_rank;
    std::string refusals;
    for (const auto& source : sources) {
      try {
        int rank = 0;
        for (auto& candidate : source()) by_rank.emplace(rank++, std::move(candidate));
      } catch (const Unfit& unfit) {
        refusals += std::string(refusals.empty() ? "" : ", ") + unfit.what();
      }
    }
    if (by_rank.empty() && !refusals.empty()) throw Unfit(refusals);
    Candidates result;
    for (auto& [rank, candidate] : by_rank) result.push_back(std::move(candidate));
    return result;
  };
}

Tier unless_disabled(Feature family, Tier source) {
  if (is_disabled(family)) return [] { return Candidates{}; };
  return source;
}

Tier if_enabled(UnprovenKernel kernel, Tier source) {
  if (is_enabled(kernel)) return source;
  return [] { return Candidates{}; };
}

KernelPlan Tuner::choose(const std::string& key, const std::vector<Tier>& tiers, PlanTimer& timer) {
  if (const auto entry = table_.find(key); entry != table_.end()) {
    KernelPlan& plan = built_[{key, entry->second}];
    if (!plan) plan = build_named(entry->second, tiers);
    if (plan) return plan;
  }
  const KernelPlan winner = hold_contest(key, tiers, timer);
  return built_[{key, table_[key]}] = winner;
}

std::string Tuner::challenge(const std::string& key, const Candidate& usual, const Candidates& rivals,
                             PlanTimer& timer) {
  if (rivals.empty()) return usual.name;
  Candidates all{usual};
  all.insert(all.end(), rivals.begin(), rivals.end());
  if (!table_.contains(key) || std::ranges::find(all, table_[key], &Candidate::name) == all.end())
    hold_contest(key, {[&] { return all; }}, timer);
  return table_[key];
}

Candidates Tuner::shared(const std::string& key, const Tier& source) {
  const auto [entry, is_new] = listed_.try_emplace(key);
  if (!is_new) return entry->second;
  try {
    entry->second = source();
  } catch (const Unfit&) {
    return {};
  }
  for (Candidate& candidate : entry->second) {
    candidate.build = [build = candidate.build, plan = std::make_shared<KernelPlan>()] {
      if (!*plan) *plan = build();
      return *plan;
    };
  }
  return entry->second;
}

KernelPlan Tuner::hold_contest(const std::string& key, const std::vector<Tier>& tiers, PlanTimer& timer) {
  Contest contest(key, timer, budget_);
  const Entrant winner = contest.winner(tiers);
  table_[key] = winner.name;
  if (const auto dropped = contest.dropped(); !dropped.empty()) table_[key + " dropped"] = dropped;
  return winner.plan;
}

}  // namespace hpinfer::kernels::cuda
