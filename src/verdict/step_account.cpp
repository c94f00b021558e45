#include "verdict/step_account.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace hpinfer::verdict {
namespace {

using models::ParallelLayout;
using records::ExchangeRow;
using records::TrafficRow;

constexpr bool is_handover(ExchangeKind kind) {
  return kind == ExchangeKind::send || kind == ExchangeKind::receive;
}

double total(const std::vector<double>& times) { return std::reduce(times.begin(), times.end()); }

/// One rank's side of the exchanges of one kind.
struct Side {
  int place;
  ExchangeKind kind;
};

/// All who take part in them.
std::vector<Side> sides_of(const ParallelLayout& own, ExchangeKind kind) {
  ParallelLayout other = own;
  if (is_handover(kind)) {
    const bool sends = kind == ExchangeKind::send;
    other.stage.index += sends ? 1 : -1;
    return {{own.place(), kind}, {other.place(), sends ? ExchangeKind::receive : ExchangeKind::send}};
  }
  std::vector<Side> sides;
  models::Share& share = kind == ExchangeKind::all_reduce ? other.tensor : other.expert;
  for (share.index = 0; share.index < share.count; ++share.index) sides.push_back({other.place(), kind});
  return sides;
}

/// The steps of one kind, on all ranks of a copy.
class KindOfStep {
 public:
  KindOfStep(const ParallelLayout& layout, std::span<const RankSteps> ranks, StepSample RankSteps::* sample,
             const char* name)
      : layout_(layout), ranks_(ranks), sample_(sample), name_(name) {
    for (const RankSteps& rank : ranks) {
      const auto is_whole = [&](const TimedStep& step) {
        return step.exchange_s.size() == rank.exchanges.size();
      };
      if ((rank.*sample).steps.size() != steps(0).size() ||
          !std::ranges::all_of((rank.*sample).steps, is_whole))
        throw std::runtime_error("the ranks of a model did not all time the same exchanges");
    }
    for (const TimedStep& step : steps(0)) weight_ += step.weight;
  }

  void add_to(StepAccount& account) const {
    if (weight_ == 0) return;
    std::vector<std::vector<ExchangeRow>> rows(ranks_.size());
    for (int place = 0; place < layout_.ranks(); ++place) {
      for (std::size_t index = 0; index < exchange_names.size(); ++index) {
        const auto kind = static_cast<ExchangeKind>(index);
        if (std::ranges::count(ranks_[place].exchanges, kind) == 0) continue;
        const std::vector<Side> sides = sides_of(layout_.at(place), kind);
        if (sides.front().place == place && kind != ExchangeKind::receive) add_exchange_rows(sides, rows);
      }
      if (layout_.at(place).expert.is_first() && layout_.expert.count > 1) add_picks(place, account);
    }
    for (int place = 0; place < layout_.ranks(); ++place) {
      account.traffic.push_back(traffic_row(place, rows[place]));
      for (const ExchangeRow& row : rows[place]) {
        account.exchanges.push_back(row);
        if (row.exchange == "send" || row.exchange == "receive")
          account.handover_s += 1e-3 * weight_ * (row.latency_ms + row.wire_ms);
      }
    }
  }

 private:
  [[nodiscard]] const std::vector<TimedStep>& steps(int place) const {
    return (ranks_[place].*sample_).steps;
  }

  [[nodiscard]] std::vector<double> times_s(const Side& side, std::size_t step) const {
    std::vector<double> times;
    for (std::size_t index = 0; index < ranks_[side.place].exchanges.size(); ++index) {
      if (ranks_[side.place].exchanges[index] == side.kind)
        times.push_back(steps(side.place)[step].exchange_s[index]);
    }
    return times;
  }

  [[nodiscard]] ExchangeRow blank_row(const Side& side) const {
    const RankSteps& rank = ranks_[side.place];
    return {.rank = rank.rank,
            .kind = name_,
            .exchange = std::string(exchange_names.at(static_cast<std::size_t>(side.kind))),
            .count = static_cast<int>(std::ranges::count(rank.exchanges, side.kind)),
            .link_latency_ms = 1e3 * rank.links[side.kind].latency_s,
            .link_bytes_per_s = rank.links[side.kind].bytes_per_s};
  }

  /// The last rank to enter an exchange waits for no one, so the least of the ranks' times is the exchange's.
  /// But on a slow link ranks take turns at being last: each finds the others' bytes there, and leaves while
  /// its own are still on the wire. So time that all spend is exchange too, as far as the fit explains it. Of
  /// a hand-over, that holds for each side by itself, since a sender can leave early in every step.
  void add_exchange_rows(std::span<const Side> sides, std::vector<std::vector<ExchangeRow>>& rows) const {
    for (const Side& side : sides) rows[side.place].push_back(blank_row(side));
    for (std::size_t step = 0; step < steps(0).size(); ++step) {
      std::vector<double> least_s = times_s(sides.front(), step);
      std::vector<double> spent_s;
      for (const Side& side : sides) {
        const std::vector<double> times = times_s(side, step);
        std::ranges::transform(least_s, times, least_s.begin(), std::ranges::min);
        spent_s.push_back(total(times));
      }
      const double by_all_s = std::ranges::min(spent_s);
      for (std::size_t index = 0; index < sides.size(); ++index) {
        const auto [place, kind] = sides[index];
        add_step(rows[place].back(), steps(place)[step], kind,
                 {spent_s[index], total(least_s), is_handover(kind) ? spent_s[index] : by_all_s});
      }
    }
  }

  /// Bounds on the time of one step's exchanges of a kind.
  struct Spent {
    double own_s;
    double least_s;
    double most_s;
  };

  void add_step(ExchangeRow& row, const TimedStep& step, ExchangeKind kind, const Spent& spent) const {
    const ExchangeBytes& bytes = step.bytes[kind];
    const double fitted_wire_s = std::max(bytes.sent, bytes.received) / row.link_bytes_per_s;
    const double fitted_s = 1e-3 * row.count * row.link_latency_ms + fitted_wire_s;
    const double exchanged_s = std::max(spent.least_s, std::min(spent.most_s, fitted_s));
    const double wire_s = std::min(exchanged_s, fitted_wire_s);
    const double share = step.weight / weight_;
    row.waiting_ms += 1e3 * share * (spent.own_s - exchanged_s);
    row.latency_ms += 1e3 * share * (exchanged_s - wire_s);
    row.wire_ms += 1e3 * share * wire_s;
    row.sent_bytes += share * bytes.sent;
    row.received_bytes += share * bytes.received;
    row.useful_bytes += share * bytes.useful;
    if (kind == ExchangeKind::reduce_scatter)
      row.picks = row.picks.value_or(0) + share * std::reduce(step.picks.begin(), step.picks.end(), 0.0);
  }

  void add_picks(int first_place, StepAccount& account) const {
    const std::vector<Side> sides = sides_of(layout_.at(first_place), ExchangeKind::all_gather);
    for (std::size_t step = 0; step < steps(0).size(); ++step) {
      const TimedStep& first = steps(first_place)[step];
      for (std::size_t layer = 0; layer < first.picks.size(); ++layer) {
        double busiest = 0;
        for (const Side& side : sides) {
          const double picks = steps(side.place)[step].picks.at(layer);
          busiest = std::max(busiest, picks);
          account.mean_picks += first.weight * picks / layout_.expert.count;
        }
        account.busiest_picks += first.weight * busiest;
      }
    }
  }

  [[nodiscard]] TrafficRow traffic_row(int place, const std::vector<ExchangeRow>& exchanges) const {
    TrafficRow row{.rank = ranks_[place].rank,
                   .kind = name_,
                   .group = ranks_.front().rank,
                   .timed = std::ssize(steps(place))};
    for (const TimedStep& step : steps(place)) {
      row.answers += step.weight / weight_ * step.tokens;
      row.whole_ms += 1e3 * step.weight / weight_ * step.step_s;
    }
    for (const ExchangeRow& exchange : exchanges) {
      row.waiting_ms += exchange.waiting_ms;
      row.latency_ms += exchange.latency_ms;
      row.wire_ms += exchange.wire_ms;
      row.sent_bytes += exchange.sent_bytes;
      row.received_bytes += exchange.received_bytes;
    }
    row.compute_ms = std::max(0.0, row.whole_ms - row.waiting_ms - row.latency_ms - row.wire_ms);
    const ExchangeRow& longest = *std::ranges::max_element(
        exchanges, {}, [](const ExchangeRow& each) { return each.latency_ms + each.wire_ms; });
    add_link(row, {1e-3 * longest.link_latency_ms, longest.link_bytes_per_s});
    return row;
  }

  ParallelLayout layout_;
  std::span<const RankSteps> ranks_;
  StepSample RankSteps::* sample_;
  const char* name_;
  double weight_ = 0;  ///< of all its steps
};

}  // namespace

void StepSample::add(TimedStep step) {
  constexpr std::size_t most_steps = 256;
  if (added++ % stride != 0) {
    steps.back().weight += step.weight;
    return;
  }
  steps.push_back(std::move(step));
  if (steps.size() <= most_steps) return;
  // Every other one stays, and stands for the next as well.
  std::vector<TimedStep> kept;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (index % 2 == 0) {
      kept.push_back(std::move(steps[index]));
    } else {
      kept.back().weight += steps[index].weight;
    }
  }
  steps = std::move(kept);
  stride *= 2;
}

StepAccount account_for_steps(const ParallelLayout& layout, std::span<const RankSteps> ranks) {
  StepAccount account;
  KindOfStep(layout, ranks, &RankSteps::decode, "decode").add_to(account);
  KindOfStep(layout, ranks, &RankSteps::prefill, "prefill").add_to(account);
  return account;
}

}  // namespace hpinfer::verdict
