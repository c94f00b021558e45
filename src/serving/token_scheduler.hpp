// Continuous batching: which tokens of which sequences go into a language model's next step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "engine/decoder_engine.hpp"

namespace hpinfer::serving {

/// Every step takes one token of each sequence that is decoding, and fills up with chunks of prompts, the
/// oldest first. Requests are admitted in order, each with all the pages that it will ever need, so that
/// none starves, none is evicted, and memory cannot run out.
///
/// With several steps in flight, each takes an equal part of the sequences that decode and of the prompts
/// that wait, since a stage is idle for as long as the step before or after its own is longer.
class TokenScheduler {
 public:
  struct Request {
    std::int64_t key = 0;
    std::vector<std::int32_t> prompt;
    std::vector<std::int32_t> forced;
    int output_tokens = 1;
    bool wants_picks = false;  ///< for all the tokens that lead to its checked logits
  };

  /// What a part of a step is for.
  struct Purpose {
    std::int64_t key = 0;
    bool yields_token = false;  ///< false for a chunk that does not end its prompt
    bool finishes = false;
  };

  struct ScheduledStep {
    engine::Step step;
    std::vector<Purpose> purposes;  ///< by part
    int prompt_rows = 0;
  };

  explicit TokenScheduler(const engine::DecoderLimits& limits);

  /// Throws if the whole cache could not hold it.
  void add(Request request);
  [[nodiscard]] bool idle() const { return waiting_.empty() && running_.empty(); }
  /// It has no parts if all sequences wait for steps in flight. Plans are committed in their order.
  [[nodiscard]] ScheduledStep plan();
  /// `tokens` is the model's choice for each part. Where a token is forced, it is put in that place.
  void commit(const ScheduledStep& plan, std::span<std::int32_t> tokens);

  [[nodiscard]] int pages_in_use() const { return limits_.pages - static_cast<int>(free_pages_.size()); }

 private:
  struct Sequence {
    Request request;
    std::vector<std::int32_t> pages;
    int cached = 0;  ///< once the steps in flight are done
    int produced = 0;
    std::int32_t last_token = 0;
    bool awaits_token = false;

    [[nodiscard]] int prompt_left() const {
      return std::max(0, static_cast<int>(request.prompt.size()) - cached);
    }
  };

  [[nodiscard]] bool can_admit() const;
  engine::Step::Admission admit_next();
  void add_decoding(ScheduledStep& plan) const;
  void add_prompts(ScheduledStep& plan);
  [[nodiscard]] int prompt_budget() const;

  engine::DecoderLimits limits_;
  std::deque<Request> waiting_;
  std::vector<Sequence> slots_;
  std::vector<int> running_;  ///< slots, the oldest first
  std::vector<int> free_slots_;
  std::vector<std::int32_t> free_pages_;
};

}  // namespace hpinfer::serving
