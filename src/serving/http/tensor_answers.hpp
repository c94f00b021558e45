// Finds each sample's answer among a reply's outputs, and holds a check sample's against the host's.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/model.hpp"
#include "serving/http/tensor_codec.hpp"
#include "verdict/output_check.hpp"

namespace hpinfer::serving::http {

class TensorAnswers {
 public:
  /// `model` may be null, and `expected` empty.
  TensorAnswers(const models::Model* model, const std::vector<std::vector<float>>& expected);

  /// A sample's place in a request.
  struct Place {
    std::size_t index = 0;
    std::size_t samples = 1;
    std::size_t tokens = 0;  ///< its own
    std::size_t padded_tokens = 0;
  };

  /// In the form of the model's own output, if hpinfer knows it. Throws a Failure if none is there.
  [[nodiscard]] std::vector<float> answer(const TensorReply& reply, const Place& place) const;
  [[nodiscard]] double output_error(int check_sample, std::span<const float> answer) const;
  [[nodiscard]] std::string prediction(std::span<const float> answer) const;
  [[nodiscard]] std::string_view prediction_kind() const { return spans_ ? "span" : "classes"; }

 private:
  bool spans_;  ///< the model gives a start and an end logit for each token
  std::size_t checked_floats_;
  verdict::OutputCheck logits_;
  verdict::OutputCheck probabilities_;
};

}  // namespace hpinfer::serving::http
