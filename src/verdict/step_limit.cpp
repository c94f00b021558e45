// What limits a model that is split over ranks.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "verdict/limit_parts.hpp"

namespace hpinfer::verdict {
namespace {

using records::ExchangeRow;
using records::TrafficRow;

/// A rank or a stage with this much more work than the mean is not slow, but has more to do.
constexpr double uneven_work = 1.15;

class StepJudge {
 public:
  StepJudge(const TestResult& test, std::string_view kind, std::span<const std::string> hosts)
      : test_(test),
        hosts_(hosts),
        period_(kind == "decode" ? "a token's time" : "a prefill step"),
        rows_(rows_of(test, kind)) {
    std::map<int, double> between_stages_ms;
    for (const ExchangeRow& row : test.exchanges) {
      if (row.kind != kind) continue;
      if (row.exchange == "send" || row.exchange == "receive") between_stages_ms[row.rank] += row.waiting_ms;
      if (row.exchange != "combine") continue;
      picks_[row.rank] = row.picks.value_or(0);
      waiting_for_experts_ms_ += row.waiting_ms;
    }
    // That wait is part of the pipeline's idle share, and says nothing of the ranks within a stage.
    for (TrafficRow& row : rows_) {
      row.waiting_ms -= between_stages_ms[row.rank];
      row.whole_ms -= between_stages_ms[row.rank];
    }
    times_ = times_of(rows_);
  }

  [[nodiscard]] Limit limit() const {
    for (const auto find : {&StepJudge::idle_pipeline, &StepJudge::slow_rank, &StepJudge::uneven_experts}) {
      if (const std::optional<Limit> found = (this->*find)()) return *found;
    }
    if (times_.exchange() > std::max(times_.compute, times_.waiting)) return link_limit(times_, period_);
    if (times_.waiting > times_.compute) {
      return {"host",
              fmt::format("Waiting is the limit: the ranks take turns at being late, which costs {} of {}.",
                          share_of_step(times_.waiting), period_)};
    }
    const std::string stages =
        idle_share()
            ? fmt::format(" Between steps, the stages are idle for {} of the time.", percent(*idle_share()))
            : "";
    return {"device",
            fmt::format("Compute is the limit: it takes {} of {}, waiting {} and the exchange {}.{}",
                        share_of_step(times_.compute), period_, share_of_step(times_.waiting),
                        share_of_step(times_.exchange()), stages)};
  }

 private:
  [[nodiscard]] std::string share_of_step(double time) const { return percent(time, times_.whole); }
  [[nodiscard]] std::optional<double> idle_share() const {
    return test_.tokens ? test_.tokens->pipeline_idle_share : std::nullopt;
  }
  [[nodiscard]] int stage_of(int rank) const {
    return std::cmp_less(rank, test_.ranks.size()) ? test_.ranks[rank].stage.value_or(0) : 0;
  }

  [[nodiscard]] std::optional<Limit> idle_pipeline() const {
    const double idle = idle_share().value_or(0);
    // Stages are also idle while they wait for a link that is the real limit.
    if (idle < slow_share || times_.exchange() > times_.compute) return std::nullopt;
    const TrafficRow& longest = *std::ranges::max_element(rows_, {}, &TrafficRow::compute_ms);
    const double over_mean = longest.compute_ms * times_.ranks / times_.compute;
    const bool uneven = over_mean >= uneven_work && 1 - 1 / over_mean >= idle / 2;
    // With enough steps in flight, the longest stage would never be idle.
    const bool starved = 1 - (1 - idle) * over_mean >= slow_share;
    std::string sentence =
        fmt::format("The pipeline is the limit: its stages are idle for {} of the time.", percent(idle));
    if (starved || !uneven)
      sentence += " Too few steps are in flight to fill them, or the steps differ in size.";
    if (uneven) {
      sentence += fmt::format(" Rank {} on {}, in stage {}, computes for {:.1f} times as long as the mean.",
                              longest.rank, hosts_[longest.rank], stage_of(longest.rank), over_mean);
    }
    return Limit{"pipeline", sentence};
  }

  /// Whether its experts got more picks than those of the others in `group`, or its replica more tokens.
  [[nodiscard]] bool has_more_work(const TrafficRow& row, std::span<const TrafficRow> group) const {
    if (picks_.empty()) return false;
    double picks = 0;
    double answers = 0;
    for (const TrafficRow& other : group) {
      picks += picks_.at(other.rank) / static_cast<double>(group.size());
      answers += other.answers / static_cast<double>(group.size());
    }
    return picks_.at(row.rank) > uneven_work * picks || row.answers > (1 + 2 * slow_share) * answers;
  }

  /// The rank that the rest of its stage waits for most, if that costs more than the exchange does.
  [[nodiscard]] std::optional<Limit> slow_rank() const {
    std::map<std::pair<int, int>, std::vector<TrafficRow>> groups;
    for (const TrafficRow& row : rows_) groups[{row.group, stage_of(row.rank)}].push_back(row);
    std::optional<Limit> limit;
    double worst = slow_share;
    for (const auto& [place, members] : groups) {
      const Times group = times_of(members);
      if (group.ranks == 1) continue;
      for (const TrafficRow& row : members) {
        const double others_waiting = (group.waiting - row.waiting_ms) / (group.ranks - 1);
        const double lost = (others_waiting - row.waiting_ms) * group.ranks / group.whole;
        if (lost < worst || lost < group.exchange() / group.whole || has_more_work(row, members)) continue;
        worst = lost;
        limit = {"device",
                 fmt::format(
                     "A slow rank is the limit: the rest of its group waits for rank {} on {} for {} of {}.",
                     row.rank, hosts_[row.rank], percent(lost), period_)};
      }
    }
    return limit;
  }

  /// Ranks enter a combine when their experts are done, so what they wait there is due to the experts.
  [[nodiscard]] std::optional<Limit> uneven_experts() const {
    constexpr double telling_wait = 0.1;
    const double imbalance = test_.tokens ? test_.tokens->expert_imbalance.value_or(1) : 1;
    if (imbalance < 1 + slow_share ||
        waiting_for_experts_ms_ < std::max(telling_wait * times_.whole, times_.exchange()))
      return std::nullopt;
    return Limit{"experts",
                 fmt::format("Uneven routing is the limit: a layer's busiest rank gets {:.1f} times the mean "
                             "rank's tokens, and waiting for it takes {} of {}.",
                             imbalance, share_of_step(waiting_for_experts_ms_), period_)};
  }

  const TestResult& test_;
  std::span<const std::string> hosts_;
  std::string_view period_;
  std::vector<TrafficRow> rows_;
  Times times_;
  std::map<int, double> picks_;  ///< by rank
  double waiting_for_experts_ms_ = 0;
};

}  // namespace

Limit step_limit(const TestResult& test, std::string_view kind, std::span<const std::string> hosts) {
  return StepJudge(test, kind, hosts).limit();
}

}  // namespace hpinfer::verdict
