#include <algorithm>
#include <nlohmann/json.hpp>

#include "inputs/orientation.hpp"
#include "inputs/text_lines.hpp"
#include "inputs/trace.hpp"
#include "tests/fuzz/target.hpp"

namespace hpinfer::fuzz {
namespace {

using namespace std::string_literals;

void run_text_lines(std::string_view input, const std::filesystem::path& /*scratch*/) {
  for (const inputs::TextSample& sample : inputs::parse_text_lines("in.jsonl", input).samples) {
    require(!sample.tokens.empty() || !sample.text.empty() || !sample.messages.empty(), "a sample is empty");
    require(
        sample.messages.empty() || nlohmann::json::parse(sample.messages).back().at("role") != "assistant",
        "a chat ends with its answer");
    require(std::ranges::none_of(sample.tokens, [](int id) { return id < 0; }), "a token id is negative");
    require(sample.output_tokens.value_or(1) > 0 && sample.label.value_or(0) >= 0,
            "a number is out of range");
  }
}

void run_trace(std::string_view input, const std::filesystem::path& scratch) {
  write_file(scratch / "trace", input);
  inputs::TraceReader reader(scratch / "trace");
  inputs::TraceReader passer(scratch / "trace");
  double time_s = 0;
  while (const auto line = reader.next()) {
    require(line->time_s >= time_s, "a time goes backwards");
    require(line->input_tokens >= 0 && line->output_tokens >= 0, "a length is negative");
    require(passer.pass(), "passing finds fewer lines than reading");
    time_s = line->time_s;
  }
  require(!passer.pass(), "passing finds more lines than reading");
}

void run_orientation(std::string_view input, const std::filesystem::path& /*scratch*/) {
  const int orientation = inputs::jpeg_orientation(input);
  require(orientation >= 1 && orientation <= 8, "there is no such orientation");
}

const Registration text_lines(
    {.name = "json-lines",
     .examples = {"[1, 2, 3]\n\"caf\\u00e9\"\r\n{\"prompt\": [4], \"max_tokens\": 16}\n",
                  R"({"input_ids": [5, 6, 0], "attention_mask": [1, 1, 0], "text": "a", "label": 3})"},
     .words = {"[", "]", "{", "}", ",", "\"", "\n", "null", "\\ud83d", "\"tokens\":", "\"label\":1,"},
     .run = run_text_lines});

const Registration chats(
    {.name = "chats",
     .examples = {R"({"messages": [{"role": "user", "content": [{"text": "a"}]}, {"role": "assistant"}]})",
                  R"([{"conversations": [{"from": "human", "value": "a"}]}, {"conversations": []}])",
                  R"([{"role": "user", "content": "a"}, {"role": "tool", "content": "b"}])",
                  R"({"url": "/v1/completions", "body": {"model": "m", "prompt": "a", "max_tokens": 5}})"},
     .words = {"[", "]", "{", "}", ",", "\"", "\n", "null", "\"role\":", R"("text":"a",)", "\"body\":"},
     .run = run_text_lines});

const Registration traces(
    {.name = "trace",
     .examples =
         {"TIMESTAMP,ContextTokens,GeneratedTokens\n2031-01-02 03:04:05.0600000,70,8\n2031-01-02 "
          "03:04:06+00:00,9,0\n",
          "Title\r\ntime_ms;note;input_tokens;output_tokens\r\n0,5;\"a\r\nb\";1;2\r\n;;;\r\n7;c;3.0;4",
          R"({"timestamp": 5, "input_length": 6, "output_length": 7, "hash_ids": [1, 2]})"
          "\n"
          R"({"timestamp": 8.5, "input_length": 9, "output_length": "1", "other": {"a": null}})"},
     .words = {",", ";", "\t", "\"", "\n", "\r", "# ", "{", "[", ":", "-", "E+", "time_s", "\ufeff"},
     .run = run_trace});

const Registration orientation(
    {.name = "exif",
     .examples =
         {"\xFF\xD8\xFF\xE1\0\042Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0\xFF\xDA"s,
          "\xFF\xD8\xFF\xE1\0\063http://ns.adobe.com/xap/1.0/\0tiff:Orientation=\"8\""s},
     .words = {"\xFF", "\xFF\xE1", "\xFF\xFF\xFF\xFF", "II", "\0\0"s},
     .run = run_orientation});

}  // namespace
}  // namespace hpinfer::fuzz
