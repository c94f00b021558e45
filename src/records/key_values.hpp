// One value, from the text that a deck or an option gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hpinfer::records {

/// What is wrong with a value. Whoever catches it knows where the value came from.
struct BadValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string_view trim(std::string_view text);

/// The trimmed pieces between commas.
std::vector<std::string> split_commas(std::string_view text);

/// Short enough for a message, and without a URL that may hold a secret.
std::string excerpt(std::string_view text);

/// Whether two words differ only in letter case, hyphens, underscores and spaces.
bool same_word(std::string_view first, std::string_view second);

/// The index of `word` among `choices`. `what` is the kind of word, for the message.
std::size_t parse_choice(std::string_view word, std::span<const std::string> choices, std::string_view what);

/// `what` completes "expected ...", as in "a number of seconds".
double parse_real(std::string_view text, double low, double high, std::string_view what);
std::int64_t parse_integer(std::string_view text, std::int64_t low, std::int64_t high, std::string_view what);

/// "LOW-HIGH", or one number for both ends.
std::pair<std::int64_t, std::int64_t> parse_range(std::string_view text, std::int64_t low, std::int64_t high,
                                                  std::string_view what);

/// With its scheme in lower case, which is http if there is none.
std::string checked_url(std::string_view text);

}  // namespace hpinfer::records
