#include "serving/http/tensor_answers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/input_kind.hpp"
#include "models/prediction.hpp"
#include "serving/http/failure.hpp"

namespace hpinfer::serving::http {
namespace {

using Outputs = std::vector<std::vector<float>>;

Outputs softmax_of_each(Outputs outputs) {
  for (std::vector<float>& values : outputs) {
    const float largest = std::ranges::max(values);
    for (float& value : values) value = std::exp(value - largest);
    const float sum = std::accumulate(values.begin(), values.end(), 0.0F);
    for (float& value : values) value /= sum;
  }
  return outputs;
}

bool are_probabilities(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return value >= 0; }) &&
         std::abs(std::accumulate(values.begin(), values.end(), 0.0) - 1) < 0.02;
}

std::vector<const Output*> outputs_of_size(const TensorReply& reply, std::size_t floats) {
  std::vector<const Output*> found;
  for (const Output& output : reply.outputs) {
    if (output.values.size() == floats) found.push_back(&output);
  }
  return found;
}

Failure wrong_shape(std::size_t wanted) {
  return {"wrong-shape",
          fmt::format("no output has the {} numbers a sample that the model given has; to measure "
                      "another model, name it with --served-model alone",
                      wanted)};
}

std::vector<float> start_and_end_logits(const TensorReply& reply, const TensorAnswers::Place& place) {
  const std::size_t rows = place.samples * place.padded_tokens;
  const std::size_t first = place.index * place.padded_tokens;
  if (const auto joined = outputs_of_size(reply, 2 * rows); !joined.empty()) {
    const auto own = std::span(joined.front()->values).subspan(2 * first, 2 * place.tokens);
    return {own.begin(), own.end()};
  }
  auto apart = outputs_of_size(reply, rows);
  if (apart.size() != 2) throw wrong_shape(2 * place.padded_tokens);
  if (apart.front()->name.find("end") != std::string::npos) std::swap(apart.front(), apart.back());
  std::vector<float> logits;
  for (std::size_t token = first; token < first + place.tokens; ++token)
    logits.insert(logits.end(), {apart.front()->values[token], apart.back()->values[token]});
  return logits;
}

}  // namespace

TensorAnswers::TensorAnswers(const models::Model* model, const Outputs& expected)
    : spans_(model != nullptr && input_kind(*model) == models::InputKind::tokens),
      checked_floats_(expected.empty() ? 0 : expected.front().size()),
      logits_(expected),
      probabilities_(spans_ ? Outputs() : softmax_of_each(expected)) {}

std::vector<float> TensorAnswers::answer(const TensorReply& reply, const Place& place) const {
  if (spans_) return start_and_end_logits(reply, place);
  const Output* output =
      &*std::ranges::max_element(reply.outputs, {}, [](const Output& one) { return one.values.size(); });
  if (checked_floats_ > 0) {
    const auto fitting = outputs_of_size(reply, place.samples * checked_floats_);
    if (fitting.empty()) throw wrong_shape(checked_floats_);
    output = fitting.front();
  }
  const std::size_t floats = output->values.size() / place.samples;
  if (floats == 0) throw Failure("wrong-shape", "no output has numbers, from which to predict a class");
  const auto own = std::span(output->values).subspan(place.index * floats, floats);
  return {own.begin(), own.end()};
}

double TensorAnswers::output_error(int check_sample, std::span<const float> answer) const {
  return (!spans_ && are_probabilities(answer) ? probabilities_ : logits_).output_error(check_sample, answer);
}

std::string TensorAnswers::prediction(std::span<const float> answer) const {
  if (spans_) return models::best_span(answer);
  if (answer.size() > 1) return models::best_classes(answer);
  // A lone whole number is the class itself.
  const float only = answer.front();
  if (only < 0 || only > 1e9F || only != std::trunc(only))
    throw Failure("wrong-shape",
                  fmt::format("the only output, {}, is neither a class nor a score for each", only));
  return fmt::format("{:.0f}", only);
}

}  // namespace hpinfer::serving::http
