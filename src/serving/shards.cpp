#include "serving/shards.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "records/wire.hpp"

namespace hpinfer::serving {
namespace {

/// The logits of the tokens that are multiples of `stride`. The check sees no others, so the device's choice
/// is compared with all of them here, and a wrong one spoils the lot.
std::vector<float> checked_logits(std::span<const float> logits, int first_token, int stride,
                                  kernels::Choice choice) {
  const auto best = first_token + (std::ranges::max_element(logits) - logits.begin());
  std::vector<float> checked;
  for (std::size_t index = (stride - first_token % stride) % stride; index < logits.size(); index += stride)
    checked.push_back(choice.token == best ? logits[index] : std::numeric_limits<float>::quiet_NaN());
  return checked;
}

}  // namespace

void Shard::submit(Order order) {
  orders_.push_back(std::move(order));
  if (orders_.size() == 1) start_next();
}

void Shard::start_next() {
  began_awake_ns_ = collectives::awake_ns();
  setup_.engine.submit(orders_.front().step);
}

std::optional<ShardReport> Shard::poll() {
  if (orders_.empty()) return std::nullopt;
  const std::optional<engine::StepResult> result = setup_.engine.poll();
  if (!result) {
    setup_.check_links();
    // In a split model, a step also waits for a rank that has stopped. That rank should be named first.
    check_device_moves(began_awake_ns_, layout().ranks() > 1 ? 1.5 * setup_.timeout_s + 2 : setup_.timeout_s);
    return std::nullopt;
  }
  if (counts_.counting) counts_.busy_ns += to_ns(result->step_s - result->handover_s);
  if (orders_.front().counts) log_.add(orders_.front(), *result);
  ShardReport report = report_of(orders_.front().step, *result);
  orders_.pop_front();
  if (!orders_.empty()) start_next();
  return report;
}

ShardReport Shard::report_of(const engine::Step& step, const engine::StepResult& result) const {
  const auto owned = [](auto values) { return std::vector(values.begin(), values.end()); };
  ShardReport report{.choices = owned(result.choices),
                     .checksums = owned(result.checksums),
                     .entering_checksums = owned(result.entering_checksums),
                     .leaving_checksums = owned(result.leaving_checksums),
                     .step_s = result.step_s};
  std::ranges::transform(result.picks, std::back_inserter(report.picks), owned);
  std::size_t read_bytes = setup_.reads.weights;
  for (const kernels::ExpertTally& layer : result.tallies) {
    report.wrong_receipts += layer.wrong_receipts;
    read_bytes += layer.experts * setup_.reads.expert;
  }
  for (std::size_t part = 0; part < step.parts.size(); ++part) {
    read_bytes += (step.parts[part].past + 1) * setup_.reads.cached_token;
    if (!step.parts[part].wants_logits || result.logits.empty()) continue;
    report.logits.push_back(checked_logits(result.logits.at(report.logits.size()), result.first_token,
                                           setup_.decoder.checked_logit_stride(), report.choices[part]));
  }
  report.read_bytes = static_cast<double>(read_bytes);
  return report;
}

void Leader::tell_followers(const collectives::Bytes& bytes) {
  for (int follower = 1; follower < std::ssize(reports_); ++follower) shard_.mailbox().send(follower, bytes);
}

void Leader::submit(const Order& order) {
  if (reports_.size() > 1) tell_followers(records::encode(order));
  shard_.submit(order);
}

std::optional<MergedReport> Leader::poll(const engine::Step& oldest) {
  if (auto own = shard_.poll()) reports_.front().push_back(std::move(*own));
  while (const auto letter = shard_.mailbox().receive())
    reports_.at(letter->from).push_back(records::decode<ShardReport>(letter->bytes));
  if (std::ranges::any_of(reports_, [](const auto& waiting) { return waiting.empty(); })) return std::nullopt;
  std::vector<ShardReport> of_step;
  for (std::deque<ShardReport>& waiting : reports_) {
    of_step.push_back(std::move(waiting.front()));
    waiting.pop_front();
  }
  return merge(oldest, shard_.layout(), of_step);
}

bool Leader::dismiss() {
  if (!std::exchange(dismissed_, true)) tell_followers({});
  return shard_.mailbox().flushed();
}

bool Follower::step() {
  if (const auto report = shard_.poll()) {
    shard_.mailbox().send(0, records::encode(*report));
    return true;
  }
  // Only a pipeline has a further step to send while this one runs.
  const bool expects_none = shard_.computing() && shard_.layout().stage.count == 1;
  const auto letter = expects_none ? std::nullopt : shard_.mailbox().receive();
  if (!letter) return false;
  dismissed_ = letter->bytes.empty();
  if (!dismissed_) shard_.submit(records::decode<Order>(letter->bytes));
  return true;
}

}  // namespace hpinfer::serving
