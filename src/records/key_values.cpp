#include "records/key_values.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "records/text.hpp"

namespace hpinfer::records {
namespace {

template <class Number>
std::optional<Number> to_number(std::string_view text) {
  std::string digits(text.starts_with('+') ? text.substr(1) : text);
  std::erase(digits, '_');
  Number number{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

template <class Number>
[[noreturn]] void refuse(std::string_view text, std::optional<double> number, Number low, Number high,
                         std::string_view what) {
  std::string advice;
  if (number && std::isfinite(*number) && (*number < low || *number > high)) {
    advice = fmt::format("; the nearest is {}", *number < low ? low : high);
  } else if (text.find(',') != std::string_view::npos) {
    advice = "; write a number as 1000.5, and a sweep as [1, 2]";
  } else if (!number && !text.empty() && std::isdigit(static_cast<unsigned char>(text.front()))) {
    advice = ", in digits with no unit";
  }
  throw BadValue(fmt::format("expected {} from {} to {}{}", what, low, high, advice));
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string> split_commas(std::string_view text) {
  std::vector<std::string> pieces;
  for (const std::string_view piece : split(text, ',')) pieces.emplace_back(trim(piece));
  return pieces;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 200;
  if (text.find(':') != std::string_view::npos && text.find_first_of("@?") != std::string_view::npos)
    return fmt::format("{:.{}}:...", text.substr(0, text.find_first_of(":@?")), longest);
  return text.size() <= longest ? std::string(text) : fmt::format("{:.{}}...", text, longest);
}

bool same_word(std::string_view first, std::string_view second) {
  return folded(first, "-_ ") == folded(second, "-_ ");
}

std::size_t parse_choice(std::string_view word, std::span<const std::string> choices, std::string_view what) {
  const auto found =
      std::ranges::find_if(choices, [&](const auto& choice) { return same_word(word, choice); });
  if (found != choices.end()) return found - choices.begin();
  throw BadValue(fmt::format("unknown {}; the nearest is '{}' (choices: {})", what, nearest(word, choices),
                             fmt::join(choices, ", ")));
}

double parse_real(std::string_view text, double low, double high, std::string_view what) {
  const auto number = to_number<double>(text);
  if (number && *number >= low && *number <= high) return *number;
  refuse(text, number, low, high, what);
}

std::int64_t parse_integer(std::string_view text, std::int64_t low, std::int64_t high,
                           std::string_view what) {
  constexpr double exact_below = 0x1p53;
  const auto real = to_number<double>(text);
  auto number = to_number<std::int64_t>(text);
  if (!number && real && std::abs(*real) < exact_below && *real == std::trunc(*real))
    number = static_cast<std::int64_t>(*real);
  if (number && *number >= low && *number <= high) return *number;
  refuse(text, real, low, high, what);
}

std::pair<std::int64_t, std::int64_t> parse_range(std::string_view text, std::int64_t low, std::int64_t high,
                                                  std::string_view what) {
  const std::size_t dash = text.find('-', 1);
  const std::int64_t first = parse_integer(trim(text.substr(0, dash)), low, high, what);
  if (dash == std::string_view::npos) return {first, first};
  const std::int64_t last = parse_integer(trim(text.substr(dash + 1)), low, high, what);
  if (last < first) throw BadValue(fmt::format("a range starts with its low end, as in {}-{}", last, first));
  return {first, last};
}

std::string checked_url(std::string_view text) {
  const std::size_t colon = text.find("://");
  const std::string_view scheme = colon == std::string_view::npos ? "http" : text.substr(0, colon);
  const std::string_view rest = colon == std::string_view::npos ? text : text.substr(colon + 3);
  // URLs are printed and stored.
  if (rest.find_first_of("@?") != std::string_view::npos)
    throw BadValue("a URL may hold no user, password or query; put a token in the variable HPINFER_TOKEN");
  const bool secure = same_word(scheme, "https");
  const bool odd =
      std::ranges::any_of(rest, [](unsigned char letter) { return letter <= ' ' || letter == '#'; });
  if ((!secure && !same_word(scheme, "http")) || rest.empty() || rest.starts_with('/') || odd)
    throw BadValue(
        "expected a URL such as http://host:8000 or https://host/prefix; put commas between several");
  return (secure ? "https://" : "http://") + std::string(rest);
}

}  // namespace hpinfer::records
