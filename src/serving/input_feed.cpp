#include "serving/input_feed.hpp"

#include <fmt/ranges.h>

#include <tuple>
#include <utility>

#include "models/prediction.hpp"

namespace hpinfer::serving {

InputFeed::InputFeed(Setup setup, kernels::Device& device)
    : setup_(std::move(setup)), pool_(setup_.model, device, {}, {}) {
  if (setup_.settings.for_accuracy()) return;
  std::vector<int> samples(pool_.room());
  for (int place = 0; place < pool_.room(); ++place)
    samples[place] = setup_.dataset.sample_at(place, pool_.room());
  fill(samples);
}

void InputFeed::fill(const std::vector<int>& samples) {
  pool_.fill(samples, [&](int sample) {
    setup_.heartbeat();
    models::InputTimes untimed;
    return setup_.dataset.request(sample, untimed);
  });
}

void InputFeed::rewind() {
  next_ = setup_.turn.first;
  predictions_.clear();
  fill({});
}

bool InputFeed::advance() {
  std::vector<int> samples;
  for (; next_ < setup_.dataset.size() && std::ssize(samples) < pool_.room(); next_ += setup_.turn.step)
    samples.push_back(next_);
  fill(samples);
  return !samples.empty();
}

void InputFeed::prepare(int pool_index, models::InputTimes& times) const {
  const int sample = pool_[pool_index].sample;
  if (setup_.settings.preprocess == records::Preprocess::timed && sample >= 0)
    std::ignore = setup_.dataset.request(sample, times);
}

bool InputFeed::wants_answer(int pool_index) const {
  return setup_.settings.for_accuracy() && pool_[pool_index].sample >= 0;
}

void InputFeed::keep_outputs(int pool_index, std::span<const float> outputs) {
  if (!wants_answer(pool_index)) return;
  const auto predict = setup_.dataset.images() != nullptr ? models::best_classes : models::best_span;
  predictions_.push_back({.sample = pool_[pool_index].sample, .output = predict(outputs)});
}

void InputFeed::keep_tokens(int pool_index, std::span<const std::int32_t> tokens) {
  if (!wants_answer(pool_index)) return;
  predictions_.push_back(
      {.sample = pool_[pool_index].sample, .output = fmt::to_string(fmt::join(tokens, " "))});
}

}  // namespace hpinfer::serving
