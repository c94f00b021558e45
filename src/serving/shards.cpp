#include "serving/shards.hpp"

#include <algorithm>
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

void Shard::submit(const engine::Step& step) {
  parts_with_logits_.clear();
  for (std::size_t part = 0; part < step.parts.size(); ++part) {
    if (step.parts[part].wants_logits) parts_with_logits_.push_back(part);
  }
  began_awake_ns_ = collectives::awake_ns();
  computing_ = true;
  setup_.engine.submit(step);
}

std::optional<ShardReport> Shard::poll() {
  if (!computing_) return std::nullopt;
  std::optional<engine::StepResult> result = setup_.engine.poll();
  if (!result) {
    setup_.check_all_reduce();
    // With several shards, a step also waits for a rank that has stopped. That rank should be named first.
    check_device_moves(began_awake_ns_, shards() > 1 ? 1.5 * setup_.timeout_s + 2 : setup_.timeout_s);
    return std::nullopt;
  }
  computing_ = false;
  counts_.busy_ns += to_ns(result->compute_s);
  ShardReport report{.choices = {result->choices.begin(), result->choices.end()},
                     .checksums = {result->checksums.begin(), result->checksums.end()},
                     .times = {result->compute_s, std::move(result->all_reduce_s)},
                     .all_reduce_bytes = result->all_reduce_bytes};
  for (std::size_t index = 0; index < result->logits.size(); ++index) {
    report.logits.push_back(checked_logits(result->logits[index], result->first_token,
                                           setup_.decoder.checked_logit_stride(),
                                           report.choices[parts_with_logits_[index]]));
  }
  return report;
}

MergedReport merge(std::vector<ShardReport> reports) {
  const ShardReport& first = reports.front();
  MergedReport merged{.checksums = first.checksums,
                      .logits = std::vector<std::vector<float>>(first.logits.size()),
                      .all_reduce_bytes = first.all_reduce_bytes};
  std::vector<kernels::Choice> best = first.choices;
  for (ShardReport& report : reports) {
    for (std::size_t part = 0; part < best.size(); ++part) {
      if (report.choices.at(part).logit > best[part].logit) best[part] = report.choices[part];
      if (report.checksums.at(part) != first.checksums[part]) ++merged.checksums[part];
    }
    for (std::size_t part = 0; part < merged.logits.size(); ++part) {
      const std::vector<float>& own = report.logits.at(part);
      merged.logits[part].insert(merged.logits[part].end(), own.begin(), own.end());
    }
    merged.times.push_back(std::move(report.times));
  }
  for (const kernels::Choice& choice : best) merged.tokens.push_back(choice.token);
  return merged;
}

void Leader::tell_followers(const engine::Step& step) {
  if (shard_.shards() == 1) return;
  const collectives::Bytes bytes = records::encode(step);
  for (int follower = 1; follower < shard_.shards(); ++follower) shard_.mailbox().send(follower, bytes);
}

void Leader::submit(const engine::Step& step) {
  tell_followers(step);
  shard_.submit(step);
  missing_ = shard_.shards();
}

std::optional<MergedReport> Leader::poll() {
  if (auto own = shard_.poll()) {
    reports_.front() = std::move(*own);
    --missing_;
  }
  for (; const auto letter = shard_.mailbox().receive(); --missing_)
    reports_.at(letter->from) = records::decode<ShardReport>(letter->bytes);
  if (missing_ > 0) return std::nullopt;
  return merge(std::exchange(reports_, std::vector<ShardReport>(shard_.shards())));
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
  const auto letter = shard_.computing() ? std::nullopt : shard_.mailbox().receive();
  if (!letter) return false;
  const auto step = records::decode<engine::Step>(letter->bytes);
  dismissed_ = step.parts.empty();
  if (!dismissed_) shard_.submit(step);
  return true;
}

}  // namespace hpinfer::serving
