// Samples of token ids, text or chats, in JSON Lines or a JSON list.
#pragma once

#include <cstddef>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "inputs/text_sample.hpp"

namespace hpinfer::inputs {

inline constexpr std::size_t max_text_file_bytes = 1024U << 20U;
inline constexpr std::size_t max_text_samples = 2'000'000;

struct TextLines {
  std::string path;
  std::vector<TextSample> samples;    ///< at least one
  std::set<std::string> other_keys;   ///< the first few that samples have, and that mean nothing here
  std::vector<std::string> warnings;  ///< whole messages, on the samples that are left out

  /// For a model that takes ids alone. Throws an InputError that names the first line without ids, with more
  /// than `longest`, or with one outside the vocabulary.
  void require_tokens(int vocabulary, int longest) const;
};

/// Throw InputError.
TextLines parse_text_lines(std::string path, std::string_view text);
TextLines read_text_lines(const std::filesystem::path& file);

/// Reads a file once, however many tests use it.
const TextLines& text_lines_of(const std::string& path);

}  // namespace hpinfer::inputs
