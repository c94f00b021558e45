// The bodies of the protocols that carry tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "serving/http/tensor.hpp"

namespace hpinfer::serving::http {

struct TensorRequest {
  std::span<const TensorSpec> specs;
  std::span<const Tensor> inputs;  ///< by spec, with the samples' dimension where it has one
  std::int64_t id = 0;
  bool binary = false;
  bool strings_are_text = true;  ///< else they are files, which JSON carries in base64
};

struct Output {
  std::string name;
  std::size_t elements = 0;
  std::vector<float> values;  ///< none, if they are not numbers
};

struct TensorReply {
  std::optional<std::string> id;
  std::string model;            ///< may be empty
  std::vector<Output> outputs;  ///< at least one
};

/// Returns the length of the JSON, if binary tensors follow it.
std::optional<std::size_t> write_kserve(const TensorRequest& request, std::string& body);
void write_tf_serving(const TensorRequest& request, std::string& body);

// Both throw a Failure.
/// `json_length` is the header Inference-Header-Content-Length.
TensorReply read_kserve(std::string_view body, std::optional<std::string_view> json_length);
TensorReply read_tf_serving(std::string_view body);

}  // namespace hpinfer::serving::http
