#include "serving/token_scheduler.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace hpinfer::serving {
namespace {

/// The last token is never fed back, so it takes no room.
int pages_of(const TokenScheduler::Request& request) {
  return models::pages_for(static_cast<int>(request.prompt.size()) + request.output_tokens - 1);
}

}  // namespace

TokenScheduler::TokenScheduler(const engine::DecoderLimits& limits)
    : limits_(limits), slots_(limits.sequences), free_slots_(limits.sequences), free_pages_(limits.pages) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
  std::iota(free_pages_.rbegin(), free_pages_.rend(), 0);
}

void TokenScheduler::add(Request request) {
  if (pages_of(request) > limits_.pages) throw std::runtime_error("a request is longer than the KV cache");
  waiting_.push_back(std::move(request));
}

bool TokenScheduler::can_admit() const {
  return !waiting_.empty() && !free_slots_.empty() && pages_of(waiting_.front()) <= std::ssize(free_pages_);
}

engine::Step::Admission TokenScheduler::admit_next() {
  const int pages = pages_of(waiting_.front());
  const int slot = running_.emplace_back(free_slots_.back());
  free_slots_.pop_back();
  slots_[slot] = {std::move(waiting_.front()), {free_pages_.rbegin(), free_pages_.rbegin() + pages}};
  free_pages_.resize(free_pages_.size() - pages);
  waiting_.pop_front();
  return {slot, slots_[slot].pages};
}

TokenScheduler::ScheduledStep TokenScheduler::plan() {
  ScheduledStep plan;
  std::vector<engine::Step::Part>& parts = plan.step.parts;
  for (const int slot : running_) {
    if (slots_[slot].produced > 0) parts.push_back({slot, slots_[slot].cached, 1});
  }
  int room = limits_.step_rows - static_cast<int>(parts.size());
  for (std::size_t place = 0; room > 0; ++place) {
    if (place == running_.size()) {
      if (!can_admit()) break;
      plan.step.admissions.push_back(admit_next());
    }
    const Sequence& sequence = slots_[running_[place]];
    if (sequence.produced > 0) continue;
    const int rows = std::min(static_cast<int>(sequence.request.prompt.size()) - sequence.cached, room);
    parts.push_back({running_[place], sequence.cached, rows});
    plan.prompt_rows += rows;
    room -= rows;
  }
  std::ranges::partition(parts, [](const engine::Step::Part& part) { return part.rows == 1; });

  for (engine::Step::Part& part : parts) {
    const Sequence& sequence = slots_[part.slot];
    const Request& request = sequence.request;
    const auto rows = sequence.produced > 0 ? std::span(&sequence.last_token, 1)
                                            : std::span(request.prompt).subspan(part.past, part.rows);
    plan.step.tokens.insert(plan.step.tokens.end(), rows.begin(), rows.end());
    const bool yields = part.past + part.rows >= std::ssize(request.prompt);
    part.wants_logits = yields && sequence.produced < std::ssize(request.forced);
    plan.purposes.push_back({request.key, yields, yields && sequence.produced + 1 == request.output_tokens});
  }
  return plan;
}

void TokenScheduler::commit(const ScheduledStep& plan, std::span<std::int32_t> tokens) {
  for (std::size_t index = 0; index < plan.purposes.size(); ++index) {
    const engine::Step::Part& part = plan.step.parts[index];
    Sequence& sequence = slots_[part.slot];
    sequence.cached += part.rows;
    if (!plan.purposes[index].yields_token) continue;
    if (part.wants_logits) tokens[index] = sequence.request.forced[sequence.produced];
    sequence.last_token = tokens[index];
    ++sequence.produced;
    if (!plan.purposes[index].finishes) continue;
    free_pages_.insert(free_pages_.end(), sequence.pages.rbegin(), sequence.pages.rend());
    free_slots_.push_back(part.slot);
    std::erase(running_, part.slot);
  }
}

}  // namespace hpinfer::serving
