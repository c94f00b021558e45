#include "inputs/text_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "inputs/input_file.hpp"
#include "inputs/json_samples.hpp"
#include "records/errors.hpp"

namespace hpinfer::inputs {
namespace {

using nlohmann::json;

constexpr int largest_id = std::numeric_limits<std::int32_t>::max();
constexpr std::size_t most_other_keys = 20;
constexpr int most_output_tokens = 1U << 20U;

[[noreturn]] void reject_line(std::string_view path, std::size_t line, std::string_view cause) {
  throw InputError(fmt::format("{}:{}: {}", path, line, cause));
}

class LineReader {
 public:
  LineReader(std::string_view path, std::size_t line, std::set<std::string>& other_keys)
      : path_(path), sample_{.line = line}, other_keys_(other_keys) {}

  TextSample read(std::string_view line) && {
    json value = parse(line);
    if (value.is_object()) {
      read_object(value);
    } else {
      read_prompt(value);
    }
    if (sample_.tokens.empty() && sample_.text.empty()) reject("the sample is empty");
    return std::move(sample_);
  }

 private:
  [[noreturn]] void reject(std::string_view cause) const { reject_line(path_, sample_.line, cause); }

  [[noreturn]] void reject_form(std::string_view cause) const {
    reject(fmt::format(
        R"({}; each line is one sample, such as {{"input_ids": [101, 7592]}} or {{"text": "Hello"}})",
        cause));
  }

  [[nodiscard]] json parse(std::string_view line) const {
    if (line.size() > max_text_line_bytes)
      reject(fmt::format("a line may hold {} MiB at most", max_text_line_bytes >> 20U));
    try {
      return json::parse(line);
    } catch (const json::parse_error& error) {
      if (std::string_view(error.what()).find("UTF-8") != std::string_view::npos)
        reject("this is not UTF-8; save the file as UTF-8 text");
      if (line.find('\n') != std::string_view::npos) reject("the sample that starts here is not valid JSON");
      reject_form(fmt::format("not valid JSON at column {}", error.byte));
    } catch (const json::out_of_range&) {
      reject("a number is too large");
    }
  }

  /// pandas writes 7 as 7.0 in a column that has gaps.
  [[nodiscard]] int whole(const json& value, std::string_view what, int low, int high) const {
    const double number = value.is_number() ? value.get<double>() : NAN;
    if (number >= low && number <= high && number == std::trunc(number)) return static_cast<int>(number);
    reject(fmt::format("{} must be a whole number from {} to {}, not {}", what, low, high,
                       value.is_number() ? value.dump() : fmt::format("a JSON {}", value.type_name())));
  }

  /// Takes a thing that has several names out of the object.
  std::optional<json> take(json& object, std::initializer_list<const char*> names) const {
    const char* used = nullptr;
    std::optional<json> value;
    for (const char* name : names) {
      const auto found = object.find(name);
      if (found == object.end() || found->is_null()) continue;
      if (used) reject(fmt::format("it has both {} and {}; keep one", used, name));
      used = name;
      value = std::move(*found);
      object.erase(found);
    }
    return value;
  }

  [[noreturn]] void reject_without_prompt(const json& object) const {
    if (object.contains("conversations") || object.contains("messages") || object.contains("role")) {
      reject(R"(this is a chat, as in ShareGPT's list, and only prompts can be sent. Make a sample of each, )"
             R"(such as {"text": "Hello"})");
    }
    std::string keys;
    for (const auto& [key, value] : object.items()) keys += keys.empty() ? key : ", " + key;
    reject_form(fmt::format("it has neither input_ids nor text, but only {:.200?}", keys));
  }

  void read_tokens(const json& ids) {
    if (!ids.is_array()) reject_form("the token ids are not a list");
    if (!ids.empty() && ids.front().is_structured()) reject_form("this is a list of several samples");
    sample_.tokens.clear();
    sample_.tokens.reserve(ids.size());
    for (const json& id : ids) sample_.tokens.push_back(whole(id, "a token id", 0, largest_id));
  }

  void read_prompt(const json& prompt) {
    if (prompt.is_string()) {
      sample_.text = prompt.get<std::string>();
    } else if (prompt.is_array()) {
      read_tokens(prompt);
    } else {
      reject_form("this is neither text nor a list of token ids");
    }
  }

  /// Padding would be computed and counted as if it were text.
  void drop_padding(const json& mask) {
    if (!mask.is_array() || mask.size() != sample_.tokens.size())
      reject("attention_mask must have a 0 or 1 for each token id");
    std::size_t kept = 0;
    for (std::size_t index = 0; index < mask.size(); ++index) {
      if (whole(mask[index], "each of attention_mask", 0, 1) == 1)
        sample_.tokens[kept++] = sample_.tokens[index];
    }
    sample_.tokens.resize(kept);
  }

  void read_object(json& object) {
    const auto prompt = take(object, {"text", "prompt"});
    const auto ids = take(object, {"input_ids", "token_ids", "tokens"});
    if (!prompt && !ids) reject_without_prompt(object);
    if (prompt) read_prompt(*prompt);
    if (ids) read_tokens(*ids);
    if (const auto mask = take(object, {"attention_mask"})) drop_padding(*mask);
    if (const auto count = take(object, {"output_tokens", "max_tokens", "output_length", "output_len",
                                         "max_new_tokens", "max_completion_tokens"}))
      sample_.output_tokens = whole(*count, "the count of output tokens", 1, most_output_tokens);
    if (const auto label = take(object, {"label"})) sample_.label = whole(*label, "a label", 0, largest_id);
    for (const auto& [key, value] : object.items()) {
      const bool is_a_name = key == "id" || key == "idx" || key == "index";
      if (!is_a_name && !value.is_null() && other_keys_.size() < most_other_keys)
        other_keys_.insert(fmt::format("{:.40}", key));
    }
  }

  std::string_view path_;
  TextSample sample_;
  std::set<std::string>& other_keys_;
};

}  // namespace

void TextLines::require_tokens(int vocabulary, int longest) const {
  for (const TextSample& sample : samples) {
    if (sample.tokens.empty()) {
      reject_line(path, sample.line,
                  "this is text, and the model takes token ids; make them with: hpinfer-report tokenize FILE "
                  "--tokenizer MODEL -o ids.jsonl");
    }
    if (std::ssize(sample.tokens) > longest) {
      reject_line(
          path, sample.line,
          fmt::format("it has {0} tokens, and the model takes {1} at most; tokenize with --max-tokens {1}",
                      sample.tokens.size(), longest));
    }
    if (const int highest = std::ranges::max(sample.tokens); highest >= vocabulary) {
      reject_line(
          path, sample.line,
          fmt::format("it has the token id {}, and the model's end at {}; use the model's own tokenizer",
                      highest, vocabulary - 1));
    }
  }
}

TextLines parse_text_lines(std::string path, std::string_view text) {
  TextLines lines{.path = std::move(path)};
  // Counted first, so that too long a file is refused before any of it is parsed.
  std::size_t count = 0;
  for_each_json_sample(lines.path, text, [&](std::size_t number, std::string_view /*line*/) {
    if (++count > max_text_samples)
      reject_line(lines.path, number, fmt::format("a file may hold {} samples at most", max_text_samples));
  });
  if (count == 0) throw InputError(fmt::format("{}: it holds no samples", lines.path));
  lines.samples.reserve(count);
  for_each_json_sample(lines.path, text, [&](std::size_t number, std::string_view line) {
    const TextSample& sample =
        lines.samples.emplace_back(LineReader(lines.path, number, lines.other_keys).read(line));
    const TextSample& first = lines.samples.front();
    if (sample.label.has_value() != first.label.has_value()) {
      reject_line(lines.path, number,
                  fmt::format("it has {} label, unlike line {}; label every sample or none",
                              sample.label ? "a" : "no", first.line));
    }
  });
  return lines;
}

TextLines read_text_lines(const std::filesystem::path& file) {
  return parse_text_lines(file.string(), read_input_file(file, max_text_file_bytes));
}

const TextLines& text_lines_of(const std::string& path) {
  static std::map<std::string, TextLines> files;
  if (!files.contains(path)) files.emplace(path, read_text_lines(path));
  return files.at(path);
}

}  // namespace hpinfer::inputs
