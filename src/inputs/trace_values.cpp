#include "inputs/trace_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>

namespace hpinfer::inputs {
namespace {

using std::chrono::nanoseconds;

/// 2115 as a date. The difference of any two times still fits in 64 bits.
constexpr std::chrono::seconds farthest_time{4'600'000'000};
/// A line's two counts still add up in an int.
constexpr int most_trace_tokens = 1'000'000'000;

bool is_digit(char mark) { return mark >= '0' && mark <= '9'; }

/// Takes the parts of a value from its front.
class ValueScanner {
 public:
  explicit ValueScanner(std::string_view text) : rest_(text) {}

  bool is_done() const { return rest_.empty(); }

  bool take(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string_view take_digits() {
    const std::string_view digits(rest_.begin(), std::ranges::find_if_not(rest_, is_digit));
    rest_.remove_prefix(digits.size());
    return digits;
  }

  /// The digits after a decimal mark, if one comes next.
  std::string_view take_fraction() { return take(".") || take(",") ? take_digits() : std::string_view(); }

 private:
  std::string_view rest_;
};

template <class Number>
std::optional<Number> number_if_all(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && stop == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Rounded to the nearest nanosecond.
nanoseconds fraction_of(nanoseconds unit, std::string_view digits) {
  nanoseconds sum{0};
  for (const char digit : digits) {
    if (unit == nanoseconds(1)) return digit >= '5' ? sum + unit : sum;
    unit /= 10;
    sum += unit * (digit - '0');
  }
  return sum;
}

/// The mark of 1,234 or 1.234, which is a decimal mark in some countries and groups thousands in others.
std::optional<char> doubtful_mark(std::string_view number) {
  ValueScanner scanner(number);
  const std::string_view whole = scanner.take_digits();
  const bool could_be_grouped = !whole.empty() && whole.size() <= 3 && whole.front() != '0' &&
                                scanner.take_fraction().size() == 3 && scanner.is_done();
  return could_be_grouped ? std::optional(number[whole.size()]) : std::nullopt;
}

void require_one_meaning(std::string_view number, std::optional<char> decimal_mark) {
  if (const auto mark = doubtful_mark(number); mark && mark != decimal_mark) {
    throw BadValue(fmt::format(
        "is ambiguous, since '{}' may group thousands or start the decimals; save the file with commas "
        "between its cells, decimal points, and no marks between thousands",
        *mark));
  }
}

/// The slow way, for any spelling.
double parse_real(std::string_view number) {
  std::string text(number.substr(number.starts_with('+') ? 1 : 0));
  std::ranges::replace(text, ',', '.');
  const auto real = number_if_all<double>(text);
  if (!real || !std::isfinite(*real))
    throw BadValue("is not a plain number such as 1234.5, without a unit or marks between thousands");
  return *real;
}

/// A spreadsheet saves 1700158623979 as 1.70016E+12, which would give many requests one time.
void require_all_digits(std::string_view number, double value) {
  const std::size_t exponent = number.find("E+");
  if (value >= 1e11 && exponent != std::string_view::npos &&
      static_cast<double>(exponent) <= std::log10(value))
    throw BadValue("has lost its last digits, as happens in a spreadsheet; use the original file");
}

[[noreturn]] void reject_date(std::string_view cause = "is not a date and time that can be read") {
  throw BadValue(fmt::format("{}; write it as 2024-01-31 13:45:07.123", cause));
}

int date_part(std::string_view digits, int least, int most) {
  const int part = number_if_all<int>(digits).value_or(-1);
  if (part < least || part > most) reject_date();
  return part;
}

std::chrono::sys_days take_date(ValueScanner& scanner) {
  const auto take_part = [&](int most) {
    if (!scanner.take("-") && !scanner.take("/")) reject_date();
    return date_part(scanner.take_digits(), 1, most);
  };
  const std::string_view year = scanner.take_digits();
  if (scanner.take(":")) reject_date("has no date");
  if (year.size() == 1 || year.size() == 2)
    reject_date("does not start with the year, so the order of day and month is not certain");
  const std::chrono::year whole_year(date_part(year, 1900, 2100));
  const int month = take_part(12);
  const std::chrono::year_month_day date = whole_year / month / take_part(31);
  if (!date.ok()) reject_date();
  return date;
}

nanoseconds take_time_of_day(ValueScanner& scanner) {
  if (scanner.is_done()) reject_date("has no time of day");
  if (!scanner.take(" ") && !scanner.take("T")) reject_date();
  const std::chrono::hours hours(date_part(scanner.take_digits(), 0, 23));
  if (!scanner.take(":")) reject_date();
  const std::chrono::minutes minutes(date_part(scanner.take_digits(), 0, 59));
  if (!scanner.take(":")) reject_date("has no seconds, which a spreadsheet may have dropped");
  const std::chrono::seconds seconds(date_part(scanner.take_digits(), 0, 60));
  return hours + minutes + seconds + fraction_of(std::chrono::seconds(1), scanner.take_fraction());
}

/// How far the zone is ahead of UTC.
std::chrono::minutes take_zone(ValueScanner& scanner) {
  scanner.take(" ");
  if (scanner.is_done() || scanner.take("Z") || scanner.take("UTC")) return {};
  const bool is_behind = scanner.take("-");
  if (!is_behind && !scanner.take("+")) reject_date();
  const std::string_view digits = scanner.take_digits();
  std::chrono::minutes offset = std::chrono::hours(date_part(digits.substr(0, 2), 0, 23));
  if (digits.size() > 2) {
    offset += std::chrono::minutes(date_part(digits.substr(2), 0, 59));
  } else if (scanner.take(":")) {
    offset += std::chrono::minutes(date_part(scanner.take_digits(), 0, 59));
  }
  return is_behind ? -offset : offset;
}

}  // namespace

std::optional<char> certain_decimal_mark(std::string_view number) {
  ValueScanner scanner(number);
  const std::size_t place = scanner.take_digits().size();
  const bool is_decimal = !scanner.take_fraction().empty() && scanner.is_done();
  return is_decimal && !doubtful_mark(number) ? std::optional(number[place]) : std::nullopt;
}

bool looks_like_date(std::string_view time) {
  return time.find(':') != std::string_view::npos || std::ranges::count(time, '-') >= 2 ||
         std::ranges::count(time, '/') >= 2;
}

nanoseconds parse_elapsed(std::string_view number, nanoseconds unit, std::optional<char> decimal_mark) {
  require_one_meaning(number, decimal_mark);
  const std::int64_t most_units = farthest_time / unit;
  ValueScanner scanner(number);
  const auto whole = number_if_all<std::int64_t>(scanner.take_digits());
  const std::string_view fraction = scanner.take_fraction();
  if (whole && *whole <= most_units && scanner.is_done()) return unit * *whole + fraction_of(unit, fraction);

  const double real = parse_real(number);
  if (std::abs(real) > static_cast<double>(most_units))
    throw BadValue("is more than 145 years; the column's name may give the wrong unit");
  require_all_digits(number, real);
  const double real_whole = std::trunc(real);
  return unit * static_cast<std::int64_t>(real_whole) +
         std::chrono::round<nanoseconds>(unit * (real - real_whole));
}

nanoseconds parse_date_time(std::string_view text) {
  ValueScanner scanner(text);
  nanoseconds time = take_date(scanner).time_since_epoch();
  time += take_time_of_day(scanner);
  time -= take_zone(scanner);
  if (!scanner.is_done()) reject_date();
  return time;
}

int parse_token_count(std::string_view number, std::optional<char> decimal_mark) {
  if (const auto count = number_if_all<unsigned>(number); count && *count <= most_trace_tokens)
    return static_cast<int>(*count);
  // pandas writes 7 as 7.0 in a column that has gaps.
  require_one_meaning(number, decimal_mark);
  const double real = parse_real(number);
  if (real < 0 || real > most_trace_tokens || real != std::trunc(real))
    throw BadValue(fmt::format("is not a whole number from 0 to {}", most_trace_tokens));
  return static_cast<int>(real);
}

}  // namespace hpinfer::inputs
