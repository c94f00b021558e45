#include "inputs/text_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "inputs/input_file.hpp"
#include "inputs/json_samples.hpp"
#include "records/errors.hpp"

namespace hpinfer::inputs {
namespace {

void require_labels_alike(std::string_view path, const TextSample& first, const TextSample& sample) {
  if (sample.label.has_value() == first.label.has_value()) return;
  reject_line(path, sample.line,
              fmt::format("it has {} label, unlike line {}; label every sample or none",
                          sample.label ? "a" : "no", first.line));
}

}  // namespace

void TextLines::require_tokens(int vocabulary, int longest) const {
  for (const TextSample& sample : samples) {
    if (sample.tokens.empty() && sample.text.empty()) {
      reject_line(path, sample.line,
                  "this is a chat, and the model takes token ids; a chat can be sent only to a server, with "
                  "--protocol openai-chat");
    }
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
  std::size_t first_left_out = 0;
  for_each_json_sample(lines.path, text, [&](std::size_t number, std::string_view line) {
    if (auto sample = parse_text_sample(lines.path, number, line, lines.other_keys)) {
      lines.samples.push_back(std::move(*sample));
      require_labels_alike(lines.path, lines.samples.front(), lines.samples.back());
    } else if (first_left_out == 0) {
      first_left_out = number;
    }
  });
  if (lines.samples.empty())
    throw InputError(
        fmt::format("{}: none of its chats has a turn of the user, so there is nothing to send", lines.path));
  if (lines.samples.size() < count) {
    lines.warnings.push_back(
        fmt::format("{}: chats without a turn of the user are left out: {} of {}, the first on line {}",
                    lines.path, count - lines.samples.size(), count, first_left_out));
  }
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
