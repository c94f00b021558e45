#include "inputs/trace_columns.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "inputs/input_file.hpp"
#include "records/text.hpp"

namespace hpinfer::inputs {
namespace {

using namespace std::chrono_literals;

struct UnitSuffix {
  std::string_view letters;
  std::chrono::nanoseconds unit;
};

constexpr auto unit_suffixes = std::to_array<UnitSuffix>({{"s", 1s},
                                                          {"sec", 1s},
                                                          {"secs", 1s},
                                                          {"seconds", 1s},
                                                          {"ms", 1ms},
                                                          {"millis", 1ms},
                                                          {"milliseconds", 1ms},
                                                          {"us", 1us},
                                                          {"microseconds", 1us},
                                                          {"ns", 1ns},
                                                          {"nanoseconds", 1ns}});

/// So that "Input tokens", "InputTokens" and "input_tokens" are one name, as are "Time (s)" and "time_s".
std::string letters_of(std::string_view name) { return records::folded(name, " _-./()[]"); }

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_word_for_time(std::string_view letters) {
  return is_among(letters, {"time", "timestamp", "datetime", "ts", "arrival", "arrivaltime", "arrivedat"});
}

/// The s of "timestamps" is no unit.
bool is_plural_of_time(std::string_view name) {
  return name.ends_with('s') && name.size() > 1 && !letters_of(name.substr(name.size() - 2, 1)).empty() &&
         is_word_for_time(letters_of(name.substr(0, name.size() - 1)));
}

std::optional<std::chrono::nanoseconds> unit_in_name(std::string_view name) {
  const std::string letters = letters_of(name);
  if (is_plural_of_time(records::folded(name))) return std::nullopt;
  for (const auto& [suffix, unit] : unit_suffixes) {
    if (letters.ends_with(suffix) && is_word_for_time(letters.substr(0, letters.size() - suffix.size())))
      return unit;
  }
  return std::nullopt;
}

/// Both layouts call their times "timestamp", so only the other names tell seconds from milliseconds.
std::optional<std::chrono::nanoseconds> unit_of_published_layout(const std::vector<std::string>& names) {
  const auto has_all = [&](std::initializer_list<std::string_view> layout) {
    return std::ranges::all_of(layout, [&](std::string_view wanted) {
      return std::ranges::find(names, wanted, letters_of) != names.end();
    });
  };
  const bool is_burstgpt = has_all({"timestamp", "requesttokens", "responsetokens", "logtype"});
  const bool is_mooncake = has_all({"timestamp", "inputlength", "outputlength", "hashids"});
  if (is_burstgpt) return 1s;
  if (is_mooncake) return 1ms;
  return std::nullopt;
}

}  // namespace

ColumnRole role_of_column(std::string_view name) {
  const std::string letters = letters_of(name);
  if (is_word_for_time(letters) || is_plural_of_time(records::folded(name)) || unit_in_name(name))
    return ColumnRole::time;
  if (is_among(letters, {"inputtokens", "contexttokens", "requesttokens", "prompttokens", "inputlength",
                         "inputlen", "promptlength", "promptlen", "numprefilltokens", "isl"}))
    return ColumnRole::input_tokens;
  if (is_among(letters, {"outputtokens", "generatedtokens", "responsetokens", "completiontokens",
                         "outputlength", "outputlen", "numdecodetokens", "osl"}))
    return ColumnRole::output_tokens;
  return letters == "hashids" ? ColumnRole::prefix_hashes : ColumnRole::unused;
}

TraceColumns find_trace_columns(std::vector<std::string> names, std::string_view path, std::size_t line) {
  const auto place_of = [&](ColumnRole role) -> std::optional<std::size_t> {
    const auto first = std::ranges::find(names, role, role_of_column);
    if (first == names.end()) return std::nullopt;
    const auto second = std::ranges::find(first + 1, names.end(), role, role_of_column);
    if (second != names.end())
      reject_line(path, line, fmt::format("it has both {} and {}; keep one", *first, *second));
    return first - names.begin();
  };
  const auto time = place_of(ColumnRole::time);
  if (!time) {
    reject_line(path, line,
                fmt::format("it has no time_s, time_ms or timestamp, but only {:.200?}",
                            fmt::to_string(fmt::join(names, ", "))));
  }
  TraceColumns columns{.time = *time,
                       .input_tokens = place_of(ColumnRole::input_tokens),
                       .output_tokens = place_of(ColumnRole::output_tokens),
                       .time_unit = unit_in_name(names[*time])};
  if (columns.input_tokens.has_value() != columns.output_tokens.has_value()) {
    reject_line(path, line,
                fmt::format("it has {} but no {}; give both lengths or neither",
                            names[columns.input_tokens ? *columns.input_tokens : *columns.output_tokens],
                            columns.input_tokens ? "output_tokens" : "input_tokens"));
  }
  if (!columns.time_unit) columns.time_unit = unit_of_published_layout(names);
  columns.names = std::move(names);
  return columns;
}

std::vector<std::string> unused_column_warnings(const std::vector<std::string>& names,
                                                std::string_view path) {
  std::vector<std::string> warnings;
  std::vector<std::string_view> unused;
  for (const std::string& name : names) {
    const ColumnRole role = role_of_column(name);
    if (role == ColumnRole::unused && !name.empty()) unused.emplace_back(name);
    if (role == ColumnRole::prefix_hashes) {
      warnings.push_back(fmt::format(
          "{}: {} is not used, so the prefixes that its requests share are not replayed", path, name));
    }
  }
  if (!unused.empty()) {
    warnings.push_back(fmt::format("{}: these columns are not used: {:.400?}", path,
                                   fmt::to_string(fmt::join(unused, ", "))));
  }
  return warnings;
}

}  // namespace hpinfer::inputs
