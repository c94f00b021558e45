#include "serving/http/tensor_samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <cstring>
#include <numeric>

#include "collectives/mpi/communicator.hpp"
#include "models/input_kind.hpp"
#include "models/samples.hpp"
#include "records/errors.hpp"

namespace hpinfer::serving::http {
namespace {

using models::image_size;
using models::InputKind;

/// Of the sizes that are given; as a real number, which no shape can overflow.
double elements_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, [](double count, std::int64_t size) {
    return size < 0 ? count : count * static_cast<double>(size);
  });
}

bool fits(const Shape& declared, const Shape& actual) {
  return std::ranges::equal(declared, actual,
                            [](std::int64_t one, std::int64_t other) { return one == -1 || one == other; });
}

}  // namespace

TensorSamples::TensorSamples(std::vector<TensorSpec> inputs, const TestSettings& settings,
                             const models::Model* model, const models::Dataset* dataset)
    : inputs_(std::move(inputs)), seed_(settings.seed), model_(model), dataset_(dataset) {
  for (const TensorSpec& input : inputs_) shapes_.push_back(input.sample_shape());
  InputKind kind = model != nullptr ? input_kind(*model) : InputKind::bytes;
  if (dataset != nullptr) kind = dataset->images() != nullptr ? InputKind::image : InputKind::tokens;
  if (std::ranges::count(inputs_, Element::bytes, &TensorSpec::element) > 0) {
    fit_strings();
  } else if (kind == InputKind::bytes) {
    fit_noise(settings.payload_bytes);
  } else if (kind == InputKind::image) {
    fit_image();
  } else {
    fit_tokens();
  }
  if (sample_bytes() > max_sample_bytes)
    refuse(fmt::format("a sample may have {} MiB at most", max_sample_bytes >> 20U));
}

double TensorSamples::sample_bytes() const {
  double bytes = 0;
  for (std::size_t index = 0; index < inputs_.size(); ++index)
    bytes += elements_of(shapes_[index]) * static_cast<double>(size_of(inputs_[index].element));
  return bytes;
}

void TensorSamples::refuse(std::string_view wanted) const {
  throw InputError(fmt::format("the servers' model takes {:.300}, and {}", describe(inputs_), wanted));
}

void TensorSamples::fit_image() {
  form_ = Form::image;
  const Element element = inputs_.front().element;
  for (const Shape& layout : {Shape{image_size, image_size, 3}, Shape{3, image_size, image_size}}) {
    if (inputs_.size() > 1 || !fits(shapes_.front(), layout) ||
        (!is_real(element) && element != Element::uint8))
      continue;
    shapes_.front() = layout;
    return;
  }
  refuse("an image needs one input, of UINT8 or a real type, and of 224x224x3 or 3x224x224");
}

void TensorSamples::fit_tokens() {
  form_ = Form::tokens;
  for (const TensorSpec& input : inputs_) {
    Role role = Role::ids;
    if (boost::icontains(input.name, "position")) role = Role::positions;
    if (boost::icontains(input.name, "type") || boost::icontains(input.name, "segment")) role = Role::zeros;
    if (boost::icontains(input.name, "mask")) role = Role::mask;
    roles_.push_back(role);
    const bool holds_ids = size_of(input.element) >= 4 || role == Role::mask || role == Role::zeros;
    if (input.sample_shape().size() != 1 || input.sample_shape() != shapes_.front() || !holds_ids)
      refuse("tokens need inputs of one length, such as input_ids:INT64:-1x-1");
  }
  if (std::ranges::count(roles_, Role::ids) != 1)
    refuse(
        "tokens need one input for their ids; any others must be named for a mask, a type, a segment or a "
        "position");
  // Ids pass through fp32, which holds this many exactly.
  constexpr int most_ids = 1U << 24U;
  const std::int64_t length = shapes_.front().front();
  std::int64_t longest = length < 0 ? most_ids : std::min<std::int64_t>(length, most_ids);
  const auto own_longest =
      model_ != nullptr ? static_cast<std::int64_t>(model_->max_input_bytes() / 4) : longest;
  if (dataset_ != nullptr) {
    dataset_->lines()->require_tokens(model_ != nullptr ? vocabulary_of(*model_) : most_ids,
                                      static_cast<int>(longest));
  } else if (longest < own_longest) {
    refuse(
        fmt::format("the seeded samples have up to {} tokens; give shorter ones with --inputs", own_longest));
  }
}

void TensorSamples::fit_strings() {
  form_ = Form::strings;
  if (inputs_.size() > 1 || elements_of(shapes_.front()) != 1 || dataset_ == nullptr)
    refuse("BYTES can only be one file or text to a sample, from --inputs");
  std::ranges::fill(shapes_.front(), 1);
  if (dataset_->lines() == nullptr) return;
  for (const inputs::TextSample& line : dataset_->lines()->samples) {
    if (line.text.empty()) refuse(fmt::format("{}:{} has no text", dataset_->lines()->path, line.line));
  }
}

void TensorSamples::fit_noise(std::int64_t payload_bytes) {
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    Shape& shape = shapes_[index];
    if (std::ranges::count(shape, -1) > 1)
      refuse("more than one of its sizes is open; fix them with --tensors");
    const double given_bytes = elements_of(shape) * static_cast<double>(size_of(inputs_[index].element));
    const auto size = static_cast<std::int64_t>(static_cast<double>(payload_bytes) / given_bytes);
    std::ranges::replace(shape, std::int64_t{-1}, std::max<std::int64_t>(size, 1));
  }
}

bool TensorSamples::takes_batches() const {
  return std::ranges::all_of(
      inputs_, [](const TensorSpec& input) { return input.batched() && input.shape.front() < 0; });
}

std::string_view TensorSamples::obstacle_to_check(int batch) const {
  if (form_ == Form::strings) return "the servers prepare their own input from files or text";
  const bool pads = form_ == Form::tokens && (batch > 1 || shapes_.front().front() > 0);
  return pads && std::ranges::count(roles_, Role::mask) == 0
             ? "the tokens are padded, and the model takes no mask"
             : "";
}

Sample TensorSamples::make(int index, models::InputTimes& times) const {
  if (form_ == Form::noise) return noise(index);
  if (form_ == Form::strings) {
    Tensor tensor{shapes_.front()};
    append_string(tensor.data, dataset_->images() != nullptr ? dataset_->jpeg(index, times)
                                                             : dataset_->lines()->samples[index].text);
    return {tensor};
  }
  const auto request = dataset_ != nullptr ? dataset_->request(index, times) : model_->sample(index);
  const std::int64_t start_ns = collectives::now_ns();
  Sample sample = convert(request);
  times.preprocess_ns += collectives::now_ns() - start_ns;
  return sample;
}

Sample TensorSamples::convert(std::span<const std::byte> request) const {
  return form_ == Form::image ? from_image(request) : from_tokens(request);
}

Sample TensorSamples::from_image(std::span<const std::byte> pixels) const {
  // ImageNet's, as in the model's first layer.
  constexpr std::array mean{0.485F, 0.456F, 0.406F};
  constexpr std::array deviation{0.229F, 0.224F, 0.225F};
  const Element element = inputs_.front().element;
  const bool planar = shapes_.front().front() == 3;
  const std::size_t area = pixels.size() / 3;
  std::vector<float> values(pixels.size());
  for (std::size_t colour = 0; colour < 3; ++colour) {
    const float scale = is_real(element) ? 1 / (255 * deviation.at(colour)) : 1;
    const float shift = is_real(element) ? -mean.at(colour) / deviation.at(colour) : 0;
    for (std::size_t pixel = 0; pixel < area; ++pixel) {
      const auto byte = static_cast<float>(std::to_integer<int>(pixels[3 * pixel + colour]));
      values[planar ? colour * area + pixel : 3 * pixel + colour] = scale * byte + shift;
    }
  }
  Sample sample{{shapes_.front()}};
  append_values(sample.front().data, element, values);
  return sample;
}

Sample TensorSamples::from_tokens(std::span<const std::byte> request) const {
  std::vector<std::int32_t> tokens(request.size() / sizeof(std::int32_t));
  std::memcpy(tokens.data(), request.data(), request.size());
  const std::int64_t length = std::max<std::int64_t>(shapes_.front().front(), std::ssize(tokens));
  Sample sample;
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    std::vector<float> values(length);
    const auto used = std::span(values).first(tokens.size());
    if (roles_[index] == Role::ids) std::ranges::copy(tokens, used.begin());
    if (roles_[index] == Role::mask) std::ranges::fill(used, 1.0F);
    if (roles_[index] == Role::positions) std::iota(used.begin(), used.end(), 0.0F);
    append_values(sample.emplace_back(Tensor{{length}}).data, inputs_[index].element, values);
  }
  return sample;
}

Sample TensorSamples::noise(int index) const {
  Sample sample;
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    const kernels::RandomKey key = kernels::random_key(seed_, "tensor").with(index).with(input);
    const Element element = inputs_[input].element;
    std::vector<float> values(static_cast<std::size_t>(elements_of(shapes_[input])));
    // Wider integers are mostly places in a table, and 0 and 1 are in any.
    const std::uint32_t limit = element == Element::uint8 ? 256 : 2;
    for (std::uint32_t place = 0; place < values.size(); ++place) {
      values[place] = is_real(element) ? kernels::random_bell(key, place)
                                       : static_cast<float>(kernels::random_below(key, place, limit));
    }
    append_values(sample.emplace_back(Tensor{shapes_[input]}).data, element, values);
  }
  return sample;
}

}  // namespace hpinfer::serving::http
