// Where the time of a split model's steps goes. docs/reference/network.md gives the reasoning.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/exchange_kind.hpp"
#include "models/layout.hpp"
#include "verdict/traffic_account.hpp"

namespace hpinfer::verdict {

using kernels::ExchangeKind;

/// As `records::ExchangeRow` has them, in the order of `ExchangeKind`.
inline constexpr auto exchange_names = records::words("all-reduce", "dispatch", "combine", "send", "receive");

template <class T>
struct ByExchange {
  std::array<T, exchange_names.size()> values{};

  T& operator[](ExchangeKind kind) { return values.at(static_cast<std::size_t>(kind)); }
  const T& operator[](ExchangeKind kind) const { return values.at(static_cast<std::size_t>(kind)); }
};

/// As in `records::ExchangeRow`.
struct ExchangeBytes {
  double sent = 0;
  double received = 0;
  double useful = 0;
};

/// One rank's part in one step, on its own clock.
struct TimedStep {
  double weight = 1;               ///< the steps that this one stands for
  double step_s = 0;               ///< exchanges included
  std::vector<double> exchange_s;  ///< each, from entering to leaving
  ByExchange<ExchangeBytes> bytes;
  int tokens = 0;                    ///< that its replica's step produced
  std::vector<std::uint32_t> picks;  ///< that its experts served, by layer
};

/// Timed steps of one kind, in bounded memory. Ranks that add the same steps keep the same ones.
struct StepSample {
  void add(TimedStep step);

  std::vector<TimedStep> steps;
  std::int64_t added = 0;
  std::int64_t stride = 1;
};

/// One rank's part in a run.
struct RankSteps {
  int rank = 0;
  std::vector<ExchangeKind> exchanges;  ///< in a step's order
  ByExchange<LinkModel> links;
  StepSample decode;
  StepSample prefill;
};

/// The account of one copy of a model.
struct StepAccount {
  std::vector<records::TrafficRow> traffic;  ///< for each rank a row of each kind of step that was timed
  std::vector<records::ExchangeRow> exchanges;
  // Sums over the run.
  double handover_s = 0;     ///< of all ranks, without their waiting
  double busiest_picks = 0;  ///< in each layer, of the busiest rank of each expert group
  double mean_picks = 0;     ///< likewise, of its mean rank
};

/// `ranks` are by `ParallelLayout::place`. Throws unless all have timed the same steps.
StepAccount account_for_steps(const models::ParallelLayout& layout, std::span<const RankSteps> ranks);

}  // namespace hpinfer::verdict
