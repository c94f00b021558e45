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
  return {slot, slots_[slot].pages, models::sample_key(slots_[slot].request.prompt)};
}

void TokenScheduler::add_decoding(ScheduledStep& plan) const {
  const auto decoding =
      std::ranges::count_if(running_, [&](int slot) { return slots_[slot].prompt_left() == 0; });
  const auto quota = (decoding + limits_.steps_in_flight - 1) / limits_.steps_in_flight;
  for (const int slot : running_) {
    const Sequence& sequence = slots_[slot];
    if (sequence.produced > 0 && !sequence.awaits_token && std::ssize(plan.step.parts) < quota)
      plan.step.parts.push_back({slot, sequence.cached, 1});
  }
}

int TokenScheduler::prompt_budget() const {
  if (limits_.steps_in_flight == 1) return limits_.step_rows;
  std::int64_t pending = 0;
  for (const int slot : running_) pending += slots_[slot].prompt_left();
  for (std::size_t place = 0; place < std::min(waiting_.size(), free_slots_.size()); ++place)
    pending += std::ssize(waiting_[place].prompt);
  // Smaller chunks would be slow products.
  const int least = (limits_.step_rows + 3) / 4;
  return static_cast<int>(
      std::clamp<std::int64_t>(pending / limits_.steps_in_flight, least, limits_.step_rows));
}

void TokenScheduler::add_prompts(ScheduledStep& plan) {
  std::vector<engine::Step::Part>& parts = plan.step.parts;
  int room = std::min(limits_.step_rows - static_cast<int>(parts.size()), prompt_budget());
  for (std::size_t place = 0; room > 0 && std::ssize(parts) < limits_.step_sequences(); ++place) {
    if (place == running_.size()) {
      if (!can_admit()) break;
      plan.step.admissions.push_back(admit_next());
    }
    const Sequence& sequence = slots_[running_[place]];
    const int rows = std::min(sequence.prompt_left(), room);
    if (rows == 0) continue;
    parts.push_back({running_[place], sequence.cached, rows});
    plan.prompt_rows += rows;
    room -= rows;
  }
}

TokenScheduler::ScheduledStep TokenScheduler::plan() {
  ScheduledStep plan;
  add_decoding(plan);
  add_prompts(plan);
  std::vector<engine::Step::Part>& parts = plan.step.parts;
  std::ranges::partition(parts, [](const engine::Step::Part& part) { return part.rows == 1; });

  for (engine::Step::Part& part : parts) {
    Sequence& sequence = slots_[part.slot];
    const Request& request = sequence.request;
    const auto rows = sequence.produced > 0 ? std::span<const std::int32_t>(&sequence.last_token, 1)
                                            : std::span(request.prompt).subspan(part.past, part.rows);
    plan.step.tokens.insert(plan.step.tokens.end(), rows.begin(), rows.end());
    sequence.cached += part.rows;
    const bool yields = sequence.awaits_token = sequence.prompt_left() == 0;
    const bool checked = sequence.produced < std::ssize(request.forced);
    part.wants_logits = yields && checked;
    part.wants_picks = request.wants_picks && checked;
    plan.purposes.push_back({request.key, yields, yields && sequence.produced + 1 == request.output_tokens});
  }
  return plan;
}

void TokenScheduler::commit(const ScheduledStep& plan, std::span<std::int32_t> tokens) {
  for (std::size_t index = 0; index < plan.purposes.size(); ++index) {
    const engine::Step::Part& part = plan.step.parts[index];
    Sequence& sequence = slots_[part.slot];
    if (!plan.purposes[index].yields_token) continue;
    sequence.awaits_token = false;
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
