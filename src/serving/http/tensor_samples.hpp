// A test's samples, in the form that a server's model declares.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "models/dataset.hpp"
#include "serving/http/tensor.hpp"

namespace hpinfer::serving::http {

/// By input, without the dimension that counts samples.
using Sample = std::vector<Tensor>;

class TensorSamples {
 public:
  static constexpr std::size_t max_sample_bytes = 64U << 20U;

  /// Either pointer may be null. Throws InputError if the inputs cannot take such samples.
  TensorSamples(std::vector<TensorSpec> inputs, const TestSettings& settings, const models::Model* model,
                const models::Dataset* dataset);

  /// That of the dataset, or the seeded one.
  [[nodiscard]] Sample make(int index, models::InputTimes& times) const;
  /// From the form of `Model::sample`.
  [[nodiscard]] Sample convert(std::span<const std::byte> request) const;

  [[nodiscard]] const std::vector<TensorSpec>& inputs() const { return inputs_; }
  /// Without what depends on the sample: its count of tokens, or its text.
  [[nodiscard]] double sample_bytes() const;
  [[nodiscard]] bool takes_batches() const;
  /// Why the server's answers could differ from the host's, even with the same weights; or empty.
  [[nodiscard]] std::string_view obstacle_to_check(int batch) const;

 private:
  enum class Form : std::uint8_t { image, tokens, strings, noise };
  enum class Role : std::uint8_t { ids, mask, zeros, positions };

  void fit_image();
  void fit_tokens();
  void fit_strings();
  void fit_noise(std::int64_t payload_bytes);
  [[noreturn]] void refuse(std::string_view wanted) const;
  [[nodiscard]] Sample from_image(std::span<const std::byte> pixels) const;
  [[nodiscard]] Sample from_tokens(std::span<const std::byte> request) const;
  [[nodiscard]] Sample noise(int index) const;

  std::vector<TensorSpec> inputs_;
  std::int64_t seed_;
  const models::Model* model_;
  const models::Dataset* dataset_;
  Form form_ = Form::noise;
  std::vector<Shape> shapes_;  ///< by input, of a sample; -1 only for the length of tokens
  std::vector<Role> roles_;    ///< tokens: by input
};

}  // namespace hpinfer::serving::http
