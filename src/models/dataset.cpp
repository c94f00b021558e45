#include "models/dataset.hpp"

#include <fmt/format.h>

#include <chrono>
#include <limits>

#include "inputs/image_labels.hpp"
#include "models/decoder.hpp"
#include "models/input_kind.hpp"
#include "records/errors.hpp"

namespace hpinfer::models {
namespace {

template <class Work>
auto timed(std::int64_t& total_ns, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  total_ns += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace

Dataset::Dataset(const TestSettings& settings, const Model* model)
    : model_(model), overrides_output_tokens_(settings.output_tokens.has_value()) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(settings.inputs, error);
  if (error) throw InputError(error.message());
  if (model != nullptr) {
    const InputKind kind = input_kind(*model);
    if (kind == InputKind::bytes) throw InputError(settings.model + " takes no real inputs");
    if (is_folder != (kind == InputKind::image)) {
      throw InputError(fmt::format(
          "{} takes {}", settings.model,
          is_folder ? "a file of JSON Lines, not a folder" : "a folder of JPEG images, not a file"));
    }
  }
  if (is_folder) {
    images_ = inputs::list_images(settings.inputs);
  } else {
    lines_ = &inputs::text_lines_of(settings.inputs);
    check_lines(settings);
  }
}

void Dataset::check_lines(const TestSettings& settings) const {
  // An outside server may take text. A language model has checked the lines when it was opened.
  if (settings.protocol || model_->decoder() != nullptr) return;
  lines_->require_tokens(vocabulary_of(*model_),
                         static_cast<int>(model_->max_input_bytes() / sizeof(std::int32_t)));
}

void Dataset::read_labels(const std::string& file) {
  if (!images_) throw InputError(R"(JSON Lines carry their own labels, as "label": 3; leave this out)");
  const int classes = model_ != nullptr ? static_cast<int>(model_->output_floats(model_->max_input_bytes()))
                                        : std::numeric_limits<int>::max();
  labels_ = inputs::read_image_labels(file, *images_, classes);
}

int Dataset::size() const {
  return static_cast<int>(images_ ? images_->names.size() : lines_->samples.size());
}

int Dataset::sample_at(int place, int room) const {
  return size() <= room ? place % size() : static_cast<int>(std::int64_t{place} * size() / room);
}

std::string Dataset::name(int sample) const {
  return images_ ? images_->names[sample] : fmt::format("line {}", lines_->samples[sample].line);
}

std::optional<int> Dataset::label(int sample) const {
  if (!images_) return lines_->samples[sample].label;
  return labels_.empty() ? std::nullopt : std::optional(labels_[sample]);
}

std::string Dataset::jpeg(int sample, InputTimes& times) const {
  return timed(times.ingest_ns, [&] { return inputs::read_jpeg(images_->path / name(sample)); });
}

std::vector<std::byte> Dataset::request(int sample, InputTimes& times) const {
  if (images_) {
    const std::string file = jpeg(sample, times);
    return timed(times.preprocess_ns,
                 [&] { return inputs::prepare_image((images_->path / name(sample)).string(), file); });
  }
  const inputs::TextSample& line = lines_->samples[sample];
  std::vector<std::int32_t> words;
  if (model_ != nullptr && model_->decoder() != nullptr) {
    const std::optional<int> given = overrides_output_tokens_ ? std::nullopt : line.output_tokens;
    words = {given ? *given : TextRequest(model_->sample(sample)).output_tokens, 0};
  }
  words.insert(words.end(), line.tokens.begin(), line.tokens.end());
  const auto bytes = std::as_bytes(std::span(words));
  return {bytes.begin(), bytes.end()};
}

}  // namespace hpinfer::models
