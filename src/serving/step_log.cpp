#include "serving/step_log.hpp"

#include <utility>

#include "records/wire.hpp"

namespace hpinfer::serving {

using verdict::ExchangeKind;

StepLog::StepLog(Setup setup) : setup_(std::move(setup)), timed_{.rank = setup_.rank, .links = setup_.links} {
  for (const auto& [kind, row_bytes] : setup_.exchanges) {
    timed_.exchanges.push_back(kind);
    kinds_[kind] = {kinds_[kind].count + 1, row_bytes};
  }
}

verdict::ExchangeBytes StepLog::bytes_of(ExchangeKind kind, const Order& order,
                                         const engine::StepResult& result) const {
  const auto [count, row_bytes] = kinds_[kind];
  const std::size_t part_bytes = result.bucket_rows * row_bytes;
  const double used_share = static_cast<double>(order.step.tokens.size()) / result.bucket_rows;
  if (kind == ExchangeKind::receive) {
    const auto received = static_cast<double>(part_bytes);
    return {.received = received, .useful = used_share * received};
  }
  const double sent = count * setup_.sent_bytes(kind, part_bytes);
  if (kind == ExchangeKind::send) return {.sent = sent, .useful = used_share * sent};
  if (kind == ExchangeKind::all_reduce) return {sent, sent, used_share * sent};
  double visitors = 0;
  for (const kernels::ExpertTally& layer : result.tallies) visitors += layer.visitors;
  return {sent, sent, visitors * static_cast<double>(row_bytes)};
}

void StepLog::add(const Order& order, const engine::StepResult& result) {
  verdict::TimedStep step{.weight = 1.0 * order.weight, .step_s = result.step_s, .tokens = order.tokens};
  for (std::size_t index = 0; index < verdict::exchange_names.size(); ++index) {
    const auto kind = static_cast<ExchangeKind>(index);
    if (kinds_[kind].count == 0) continue;
    step.bytes[kind] = bytes_of(kind, order, result);
    counts_.sent_bytes += step.bytes[kind].sent;
    if (kind != ExchangeKind::receive) counts_.useful_bytes += step.bytes[kind].useful;
  }
  counts_.working_s += result.step_s - result.handover_s;
  if (result.exchange_s.empty()) return;
  step.exchange_s = result.exchange_s;
  for (const kernels::ExpertTally& layer : result.tallies) step.picks.push_back(layer.picks);
  (order.has_prompts ? timed_.prefill : timed_.decode).add(std::move(step));
}

SplitCounts StepLog::counts(const collectives::Communicator& copy) const {
  SplitCounts counts = counts_;
  if (copy.size() == 1) return counts;
  std::vector<verdict::RankSteps> ranks;
  for (const collectives::Bytes& bytes : copy.gather(records::encode(timed_)))
    ranks.push_back(records::decode<verdict::RankSteps>(bytes));
  if (copy.rank() == 0) counts.account = account_for_steps(setup_.layout, ranks);
  return counts;
}

}  // namespace hpinfer::serving
