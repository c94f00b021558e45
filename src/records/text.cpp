#include "records/text.hpp"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace hpinfer::records {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const bool same = letter == to[column - 1];
      const std::size_t best = std::min({row[column] + 1, row[column - 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[column], best);
    }
  }
  return row.back();
}

std::string ranges_of(const std::set<std::uint64_t>& numbers, std::size_t digits) {
  std::string text;
  for (const std::uint64_t number : numbers) {
    const bool continues = numbers.contains(number - 1);
    if (continues && numbers.contains(number + 1)) continue;
    if (!text.empty()) text += continues ? '-' : ',';
    text += fmt::format("{:0{}}", number, digits);
  }
  return text;
}

}  // namespace

std::string folded(std::string_view text, std::string_view ignored) {
  std::string letters = boost::to_lower_copy(std::string(text));
  std::erase_if(letters, [&](char letter) { return ignored.find(letter) != std::string_view::npos; });
  return letters;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t begin = 0; begin <= text.size(); begin += pieces.back().size() + 1)
    pieces.push_back(text.substr(begin, text.find(separator, begin) - begin));
  return pieces;
}

std::string last_part(std::string_view path) {
  path = path.substr(0, path.find_last_not_of('/') + 1);
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string nearest(std::string_view word, std::span<const std::string> choices) {
  // Letters that have changed places are the likeliest slip: "modle" means "model", and not "mode".
  const auto remoteness = [&](const std::string& choice) {
    return std::pair(!std::ranges::is_permutation(word, choice), edit_distance(folded(word), folded(choice)));
  };
  return *std::ranges::min_element(choices, {}, remoteness);
}

std::string format_bytes(double bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < units.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, units.at(unit));
}

std::string format_gpu_bytes(std::size_t bytes) {
  const double gibibytes = static_cast<double>(bytes) / (1U << 30U);
  return fmt::format("{:.{}f} GiB", gibibytes, gibibytes < 10 ? 2 : 1);
}

std::string format_duration(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole < 120) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole % 3600 / 60);
}

std::string host_list(std::span<const std::string> hosts) {
  // By the text before the last digits, and by their count, since Slurm pads a range to one width.
  std::map<std::pair<std::string, std::size_t>, std::set<std::uint64_t>> families;
  for (const std::string& host : hosts) {
    const std::size_t digits = host.size() - (host.find_last_not_of("0123456789") + 1);
    if (digits == 0 || digits > 9) {
      families[{host, 0}];
    } else {
      const std::size_t stem = host.size() - digits;
      families[{host.substr(0, stem), digits}].insert(std::stoull(host.substr(stem)));
    }
  }
  std::vector<std::string> parts;
  for (const auto& [family, numbers] : families) {
    const std::string ranges = ranges_of(numbers, family.second);
    parts.push_back(family.first + (numbers.size() > 1 ? '[' + ranges + ']' : ranges));
  }
  return fmt::to_string(fmt::join(parts, ","));
}

std::string format_utc(std::chrono::system_clock::time_point time) {
  return fmt::format("{:%FT%T}Z", std::chrono::floor<std::chrono::milliseconds>(time));
}

std::optional<std::pair<std::string, std::string>> first_difference(std::span<const std::string> one,
                                                                    std::span<const std::string> other) {
  const auto [here, there] = std::ranges::mismatch(one, other);
  if (here == one.end() && there == other.end()) return std::nullopt;
  return std::pair(here == one.end() ? "nothing" : *here, there == other.end() ? "nothing" : *there);
}

}  // namespace hpinfer::records
