// One sample of a file of JSON: token ids, text or a chat.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace hpinfer::inputs {

inline constexpr std::size_t max_text_line_bytes = 16U << 20U;

/// It has at least one of token ids, text and messages.
struct TextSample {
  std::size_t line = 0;
  std::vector<std::int32_t> tokens;
  std::string text;                  ///< valid UTF-8
  std::string messages;              ///< the compact JSON of OpenAI's `messages`; empty if this is no chat
  std::optional<int> output_tokens;  ///< the length of the answer to ask for
  std::optional<int> label;          ///< all samples have one, or none has
};

/// Gives nothing for a chat in which the user has no turn. Adds the keys that mean nothing here to
/// `other_keys`, while that has few. Throws InputError.
std::optional<TextSample> parse_text_sample(std::string_view path, std::size_t line, std::string_view text,
                                            std::set<std::string>& other_keys);

/// Whether this JSON is one message of a chat, and no sample by itself.
bool is_bare_message(std::string_view text);

}  // namespace hpinfer::inputs
