#include <algorithm>

#include "inputs/orientation.hpp"
#include "inputs/text_lines.hpp"
#include "tests/fuzz/target.hpp"

namespace hpinfer::fuzz {
namespace {

using namespace std::string_literals;

void run_text_lines(std::string_view input, const std::filesystem::path& /*scratch*/) {
  for (const inputs::TextSample& sample : inputs::parse_text_lines("in.jsonl", input).samples) {
    require(!sample.tokens.empty() || !sample.text.empty(), "a sample is empty");
    require(std::ranges::none_of(sample.tokens, [](int id) { return id < 0; }), "a token id is negative");
    require(sample.output_tokens.value_or(1) > 0 && sample.label.value_or(0) >= 0,
            "a number is out of range");
  }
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

const Registration orientation(
    {.name = "exif",
     .examples =
         {"\xFF\xD8\xFF\xE1\0\042Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0\xFF\xDA"s,
          "\xFF\xD8\xFF\xE1\0\063http://ns.adobe.com/xap/1.0/\0tiff:Orientation=\"8\""s},
     .words = {"\xFF", "\xFF\xE1", "\xFF\xFF\xFF\xFF", "II", "\0\0"s},
     .run = run_orientation});

}  // namespace
}  // namespace hpinfer::fuzz
