// What outside servers send.
#include <utility>

#include "records/errors.hpp"
#include "serving/http/completion.hpp"
#include "serving/http/failure.hpp"
#include "serving/http/server_timing.hpp"
#include "serving/http/tensor_codec.hpp"
#include "tests/fuzz/target.hpp"

namespace hpinfer::fuzz {
namespace {

namespace http = serving::http;
using Events = std::vector<std::pair<std::string, std::string>>;

/// A reply is refused with a Failure, which the fuzzer takes for a finding.
template <void (*Read)(std::string_view)>
void refusing(std::string_view input, const std::filesystem::path& /*scratch*/) {
  try {
    Read(input);
  } catch (const http::Failure& failure) {
    throw records::InputError(failure.kind + ": " + std::string(failure.what()).substr(0, 12));
  }
}

Events events_in_pieces(std::string_view input, std::size_t piece) {
  Events events;
  const auto keep = [&](std::string_view type, std::string_view data) { events.emplace_back(type, data); };
  http::EventStream stream;
  for (std::size_t first = 0; first < input.size(); first += piece)
    stream.feed(input.substr(first, piece), keep);
  stream.finish(keep);
  return events;
}

void read_stream(std::string_view input) {
  const Events whole = events_in_pieces(input, input.size());
  for (const std::size_t piece : {1, 2, 7})
    require(events_in_pieces(input, piece) == whole, "the events depend on how the bytes arrive");
  http::CompletionReader reader;
  reader.feed(input, 1);
  const http::CompletionReply reply = reader.finish(input, 2);
  require(reply.output_tokens >= 0 && reply.input_tokens.value_or(0) >= 0 && reply.times.first_token_ns > 0 &&
              reply.times.last_token_ns >= reply.times.first_token_ns,
          "a reply's figures are out of range");
}

void require_sound(const http::TensorReply& reply) {
  require(!reply.outputs.empty(), "a reply has no outputs");
  for (const http::Output& output : reply.outputs)
    require(output.values.size() <= output.elements, "too many values");
}

/// The first line stands for the reply's headers.
void read_kserve(std::string_view input) {
  const std::string_view header = input.substr(0, input.find('\n'));
  require(http::inference_ms(header).value_or(0) >= 0, "a server's time is negative");
  const std::string_view body = input.substr(std::min(header.size() + 1, input.size()));
  require_sound(http::read_kserve(
      body, header.empty() || header.front() == 'i' ? std::nullopt : std::optional(header)));
}

void read_tf_serving(std::string_view input) { require_sound(http::read_tf_serving(input)); }

const std::vector<std::string> json_words{"[",    "]",   "{",         "}",     "\"", ":",  ",",
                                          "null", "NaN", "-Infinity", "1e999", "-1", "\\", "\"error\":"};

const Registration stream(
    {.name = "event-stream",
     .examples =
         {"data: {\"choices\":[{\"text\":\"a\",\"logprobs\":{\"token_logprobs\":[-1]}}]}\n\n: ping\r\n\r\n"
          "data: {\"choices\":[],\"usage\":{\"completion_tokens\":1,\"prompt_tokens\":3}}\n\ndata: "
          "[DONE]\n\n",
          "\ufeffevent: x\rdata:{\"choices\":[{\"finish_reason\":\"length\"}],\rdata: "
          "\"usage\":{\"completion_tokens\":2},"
          "\"timings\":{\"prompt_ms\":1,\"predicted_ms\":2}}"},
     .words = {"data:", "event:", "error", "\n", "\r", "\r\n", "\n\n", ":", " ", "\ufeff", "[DONE]", "null",
               "[", "{"},
     .run = refusing<read_stream>});

const Registration kserve(
    {.name = "kserve-reply",
     .examples = {"infer;dur=1.5\n"
                  R"({"id":"1","outputs":[{"name":"a","shape":[1,2],"datatype":"FP32","data":[[1,2.5]]}]})",
                  "81\n"
                  R"({"outputs":[{"shape":[2],"datatype":"FP16","parameters":{"binary_data_size":4}}]})"
                  "abcd"},
     .words = json_words,
     .run = refusing<read_kserve>});

const Registration tf_serving(
    {.name = "tf-serving-reply",
     .examples = {R"({"predictions":[{"a":[1,NaN],"b":{"b64":"eA=="}},{"a":[3,4],"b":"x"}]})",
                  R"({"outputs":[[1,2],[3,4]]})"},
     .words = json_words,
     .run = refusing<read_tf_serving>});

}  // namespace
}  // namespace hpinfer::fuzz
