// Real inputs, as the requests of one model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inputs/image_folder.hpp"
#include "inputs/text_lines.hpp"
#include "models/model.hpp"
#include "records/settings.hpp"

namespace hpinfer::models {

/// What it took to turn files into requests.
struct InputTimes {
  std::int64_t ingest_ns = 0;
  std::int64_t preprocess_ns = 0;
};

class Dataset {
 public:
  /// `model` outlives it, and is null for an outside server's model that hpinfer does not know. Reads no
  /// image. Throws InputError if the inputs do not suit the model.
  Dataset(const TestSettings& settings, const Model* model);

  /// Throws InputError.
  void read_labels(const std::string& file);

  [[nodiscard]] int size() const;
  /// The sample that stands at `place` when only `room` of them can be used: they are spread over the whole.
  [[nodiscard]] int sample_at(int place, int room) const;
  [[nodiscard]] std::string name(int sample) const;
  [[nodiscard]] std::optional<int> label(int sample) const;
  /// One of the two is null.
  [[nodiscard]] const inputs::ImageFolder* images() const { return images_ ? &*images_ : nullptr; }
  [[nodiscard]] const inputs::TextLines* lines() const { return lines_; }

  // Both add to `times`, and throw an InputError that names a broken file.
  [[nodiscard]] std::string jpeg(int sample, InputTimes& times) const;
  /// In the form of `Model::sample`.
  [[nodiscard]] std::vector<std::byte> request(int sample, InputTimes& times) const;

 private:
  void check_lines(const TestSettings& settings) const;

  const Model* model_;
  bool overrides_output_tokens_;
  std::optional<inputs::ImageFolder> images_;
  const inputs::TextLines* lines_ = nullptr;
  std::vector<int> labels_;  ///< of images
};

}  // namespace hpinfer::models
