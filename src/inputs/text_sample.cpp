#include "inputs/text_sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "inputs/chat.hpp"
#include "inputs/input_file.hpp"

namespace hpinfer::inputs {
namespace {

using nlohmann::json;

constexpr int largest_id = std::numeric_limits<std::int32_t>::max();
constexpr std::size_t most_other_keys = 20;
constexpr int most_output_tokens = 1U << 20U;

constexpr std::array prompt_keys{"text", "prompt"};
constexpr std::array id_keys{"input_ids", "token_ids", "tokens"};
constexpr std::array chat_keys{"messages", "conversations", "conversation"};
constexpr std::array output_keys{"output_tokens", "max_tokens",     "output_length",
                                 "output_len",    "max_new_tokens", "max_completion_tokens"};

bool has_any_key(const json& object, std::span<const char* const> keys) {
  return std::ranges::any_of(keys,
                             [&](const char* key) { return object.contains(key) && !object[key].is_null(); });
}

bool has_request(const json& object) {
  return has_any_key(object, prompt_keys) || has_any_key(object, id_keys) || has_any_key(object, chat_keys);
}

bool is_batch_line(const json& object) {
  return object.contains("body") && object["body"].is_object() && !has_request(object);
}

class SampleReader {
 public:
  SampleReader(std::string_view path, std::size_t line, std::set<std::string>& other_keys)
      : path_(path), sample_{.line = line}, other_keys_(other_keys) {}

  std::optional<TextSample> read(std::string_view line) && {
    json value = parse(line);
    if (is_batch_line(value)) {
      read_batch_line(value);
    } else if (value.is_object()) {
      read_object(value);
    } else {
      read_prompt(value);
    }
    if (!sample_.tokens.empty() || !sample_.text.empty() || !sample_.messages.empty())
      return std::move(sample_);
    if (!is_chat_) reject("the sample is empty");
    return std::nullopt;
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
  std::optional<json> take(json& object, std::span<const char* const> names) const {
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
    if (is_message(object))
      reject(R"(this is one message; put those of a chat in a list, as in {"messages": [...]})");
    std::string keys;
    for (const auto& [key, value] : object.items()) keys += keys.empty() ? key : ", " + key;
    reject_form(fmt::format("it has neither input_ids nor text nor messages, but only {:.200?}", keys));
  }

  void read_tokens(const json& ids) {
    if (!ids.is_array()) reject_form("the token ids are not a list");
    if (!ids.empty() && ids.front().is_structured()) reject_form("this is a list of several samples");
    sample_.tokens.clear();
    sample_.tokens.reserve(ids.size());
    for (const json& id : ids) sample_.tokens.push_back(whole(id, "a token id", 0, largest_id));
  }

  void read_chat(json& turns) {
    is_chat_ = true;
    try {
      sample_.messages = messages_to_send(std::move(turns));
    } catch (const BadChat& problem) {
      reject(problem.what());
    }
  }

  /// Beside a prompt, a key such as "conversation" may hold anything. If that is no chat, it is not used.
  void read_chat_beside_prompt(json& object) {
    for (const char* key : chat_keys) {
      if (!sample_.messages.empty() || !object.contains(key) || !object[key].is_array()) continue;
      try {
        sample_.messages = messages_to_send(std::exchange(object[key], json::array()));
      } catch (const BadChat&) {
        continue;
      }
      if (!sample_.messages.empty()) object.erase(key);
    }
  }

  void read_prompt(json& prompt) {
    if (prompt.is_string()) {
      sample_.text = prompt.get<std::string>();
    } else if (prompt.is_array() && !prompt.empty() && is_message(prompt.front())) {
      read_chat(prompt);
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

  void read_request(json& object) {
    auto prompt = take(object, prompt_keys);
    const auto ids = take(object, id_keys);
    if (prompt) read_prompt(*prompt);
    if (ids) read_tokens(*ids);
    if (prompt || ids) {
      read_chat_beside_prompt(object);
    } else if (auto turns = take(object, chat_keys)) {
      read_chat(*turns);
    } else {
      reject_without_prompt(object);
    }
  }

  void read_object(json& object) {
    read_request(object);
    if (const auto mask = take(object, std::array{"attention_mask"})) drop_padding(*mask);
    if (const auto count = take(object, output_keys))
      sample_.output_tokens = whole(*count, "the count of output tokens", 1, most_output_tokens);
    if (const auto label = take(object, std::array{"label"}))
      sample_.label = whole(*label, "a label", 0, largest_id);
    note_other_keys(object);
  }

  /// A line of OpenAI's Batch API. The test names the model and the API.
  void read_batch_line(json& line) {
    if (const json& url = line["url"]; url.is_string() && !url.get<std::string>().ends_with("/completions")) {
      reject(
          fmt::format("this is a batch request for {:.100?}; only those for /v1/chat/completions and "
                      "/v1/completions can be sent",
                      url.get<std::string>()));
    }
    line["body"].erase("model");
    read_object(line["body"]);
    for (const char* key : {"custom_id", "method", "url", "body"}) line.erase(key);
    note_other_keys(line);
  }

  void note_other_keys(const json& object) {
    for (const auto& [key, value] : object.items()) {
      const bool is_a_name = key == "id" || key == "idx" || key == "index";
      if (!is_a_name && !value.is_null() && other_keys_.size() < most_other_keys)
        other_keys_.insert(fmt::format("{:.40}", key));
    }
  }

  std::string_view path_;
  TextSample sample_;
  bool is_chat_ = false;
  std::set<std::string>& other_keys_;
};

}  // namespace

std::optional<TextSample> parse_text_sample(std::string_view path, std::size_t line, std::string_view text,
                                            std::set<std::string>& other_keys) {
  return SampleReader(path, line, other_keys).read(text);
}

bool is_bare_message(std::string_view text) {
  if (!text.starts_with('{') || text.size() > max_text_line_bytes) return false;
  const json value = json::parse(text, nullptr, /*allow_exceptions=*/false);
  return is_message(value) && !has_request(value);
}

}  // namespace hpinfer::inputs
