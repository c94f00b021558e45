// KServe's v2 protocol, with Triton's extension for binary tensors.
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <numeric>

#include "serving/http/failure.hpp"
#include "serving/http/json_reply.hpp"
#include "serving/http/json_text.hpp"
#include "serving/http/tensor_codec.hpp"

namespace hpinfer::serving::http {
namespace {

/// As a real number, which no shape can overflow.
double declared_elements(const Json& shape) {
  double count = 1;
  for (const Json& size : items_of(shape)) {
    if (!count_of(size)) return -1;
    count *= static_cast<double>(*count_of(size));
  }
  return shape.is_array() && std::isfinite(count) ? count : -1;
}

void read_binary(Output& output, const Json& tensor, std::string_view data) {
  const auto element = element_named(text_of(member(tensor, "datatype")));
  if (!element) throw malformed("the output " + output.name + " has an unknown datatype");
  if (*element == Element::bytes) {
    output.elements = static_cast<std::size_t>(
        std::clamp(declared_elements(member(tensor, "shape")), 0.0, static_cast<double>(data.size())));
    return;
  }
  if (data.size() % size_of(*element) != 0)
    throw malformed("the output " + output.name + " ends within an element");
  output.values = to_floats(data, *element);
  output.elements = output.values.size();
}

Output read_output(const Json& tensor, std::string_view& binary) {
  Output output{.name = std::string(text_of(member(tensor, "name")))};
  if (const auto size = count_of(member(member(tensor, "parameters"), "binary_data_size"))) {
    const auto bytes = static_cast<std::size_t>(*size);
    if (bytes > binary.size()) throw malformed("the reply ends within the output " + output.name);
    read_binary(output, tensor, binary.substr(0, bytes));
    binary.remove_prefix(bytes);
  } else if (const Json& data = member(tensor, "data"); data.is_array()) {
    output.elements = flatten(data, output.values);
  } else {
    throw malformed("the output " + output.name + " has no data");
  }
  if (static_cast<double>(output.elements) != declared_elements(member(tensor, "shape")))
    throw malformed(fmt::format("the output {} has {} elements, which is not what its shape says",
                                output.name, output.elements));
  return output;
}

}  // namespace

std::optional<std::size_t> write_kserve(const TensorRequest& request, std::string& body) {
  body.assign(R"({"id":")").append(fmt::format_int(request.id).c_str()).append(R"(","inputs":[)");
  for (std::size_t index = 0; index < request.inputs.size(); ++index) {
    const TensorSpec& spec = request.specs[index];
    const Tensor& input = request.inputs[index];
    body.append(index > 0 ? R"(,{"name":)" : R"({"name":)").append(json_string(spec.name));
    body.append(R"(,"datatype":")").append(name_of(spec.element)).append(R"(","shape":[)");
    for (const std::int64_t& size : input.shape)
      body.append(&size == input.shape.data() ? "" : ",").append(fmt::format_int(size).c_str());
    if (request.binary) {
      body.append(R"(],"parameters":{"binary_data_size":)")
          .append(fmt::format_int(input.data.size()).c_str())
          .append("}}");
      continue;
    }
    body += R"(],"data":)";
    const std::array flat{
        std::reduce(input.shape.begin(), input.shape.end(), std::int64_t{1}, std::multiplies())};
    append_json(body, input.data, spec.element, flat,
                request.strings_are_text ? Strings::text : Strings::base64);
    body += '}';
  }
  body += request.binary ? R"(],"parameters":{"binary_data_output":true}})" : "]}";
  if (!request.binary) return std::nullopt;
  const std::size_t json_bytes = body.size();
  for (const Tensor& input : request.inputs) body += input.data;
  return json_bytes;
}

TensorReply read_kserve(std::string_view body, std::optional<std::string_view> json_length) {
  std::size_t json_bytes = body.size();
  if (json_length) {
    const char* const end = json_length->data() + json_length->size();
    const auto [stop, error] = std::from_chars(std::to_address(json_length->begin()), end, json_bytes);
    if (error != std::errc{} || stop != end || json_bytes > body.size())
      throw malformed("Inference-Header-Content-Length does not fit the reply: " + std::string(*json_length));
  }
  const Json json = parse_reply(body.substr(0, json_bytes));
  const auto outputs = items_of(member(json, "outputs"));
  if (outputs.empty()) throw malformed("no outputs: " + std::string(body.substr(0, json_bytes)));
  TensorReply reply;
  if (const std::string_view id = text_of(member(json, "id")); !id.empty()) reply.id = id;
  reply.model = text_of(member(json, "model_name"));
  std::string_view binary = body.substr(json_bytes);
  for (const Json& tensor : outputs) reply.outputs.push_back(read_output(tensor, binary));
  return reply;
}

}  // namespace hpinfer::serving::http
