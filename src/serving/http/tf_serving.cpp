// TensorFlow Serving's REST protocol: by rows where the inputs have a dimension for samples, else by columns.
#include <algorithm>
#include <cstring>

#include "serving/http/failure.hpp"
#include "serving/http/json_reply.hpp"
#include "serving/http/json_text.hpp"
#include "serving/http/tensor_codec.hpp"

namespace hpinfer::serving::http {
namespace {

/// One of a tensor's `rows`, taken off the front of `data`.
std::string_view take_row(std::string_view& data, Element element, std::size_t rows) {
  std::size_t bytes = data.size() / rows;
  if (element == Element::bytes) {
    std::uint32_t length = 0;
    std::memcpy(&length, data.substr(0, sizeof length).data(), sizeof length);
    bytes = sizeof length + length;
  }
  const std::string_view row = data.substr(0, bytes);
  data.remove_prefix(bytes);
  return row;
}

/// A lone tensor goes without its name. `append` writes the one with the index that it is given.
template <class Append>
void append_named(std::string& body, std::span<const TensorSpec> specs, const Append& append) {
  if (specs.size() == 1) {
    append(0);
    return;
  }
  for (std::size_t index = 0; index < specs.size(); ++index) {
    body += index == 0 ? '{' : ',';
    body += json_string(specs[index].name) + ':';
    append(index);
  }
  body += '}';
}

void add_values(std::vector<Output>& outputs, std::string_view name, const Json& lists) {
  auto output = std::ranges::find(outputs, name, &Output::name);
  if (output == outputs.end()) output = outputs.insert(output, {.name = std::string(name)});
  output->elements += flatten(lists, output->values);
}

void add_tensors(std::vector<Output>& outputs, const Json& tensors) {
  if (!tensors.is_object() || !member(tensors, "b64").is_null()) {
    add_values(outputs, "", tensors);
    return;
  }
  constexpr std::size_t most_outputs = 1024;
  for (const auto& [name, lists] : members_of(tensors)) {
    if (outputs.size() > most_outputs) throw malformed("too many outputs");
    add_values(outputs, name, lists);
  }
}

}  // namespace

void write_tf_serving(const TensorRequest& request, std::string& body) {
  const Strings strings = request.strings_are_text ? Strings::text : Strings::base64_object;
  if (!std::ranges::all_of(request.specs, &TensorSpec::batched)) {
    body = R"({"inputs":)";
    append_named(body, request.specs, [&](std::size_t index) {
      append_json(body, request.inputs[index].data, request.specs[index].element, request.inputs[index].shape,
                  strings);
    });
    body += '}';
    return;
  }
  std::vector<std::string_view> rest;
  for (const Tensor& input : request.inputs) rest.emplace_back(input.data);
  body = R"({"instances":[)";
  for (auto rows = static_cast<std::size_t>(request.inputs.front().shape.front()); rows > 0; --rows) {
    append_named(body, request.specs, [&](std::size_t index) {
      const Element element = request.specs[index].element;
      append_json(body, take_row(rest[index], element, rows), element,
                  std::span(request.inputs[index].shape).subspan(1), strings);
    });
    body += rows > 1 ? "," : "]}";
  }
}

TensorReply read_tf_serving(std::string_view body) {
  const Json json = parse_reply(body);
  TensorReply reply;
  if (const Json& rows = member(json, "predictions"); rows.is_array()) {
    for (const Json& row : items_of(rows)) add_tensors(reply.outputs, row);
  } else if (const Json& columns = member(json, "outputs"); !columns.is_null()) {
    add_tensors(reply.outputs, columns);
  }
  if (reply.outputs.empty()) throw malformed("no predictions: " + std::string(body));
  return reply;
}

}  // namespace hpinfer::serving::http
