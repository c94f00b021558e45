#include "results/text_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hpinfer::results {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U; }

std::size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

/// The number of bytes in the first `characters`.
std::size_t bytes_in(std::string_view text, std::size_t characters) {
  for (std::size_t byte = 0; byte < text.size(); ++byte) {
    if (starts_character(text[byte]) && characters-- == 0) return byte;
  }
  return text.size();
}

std::string ended(std::string line) {
  line.erase(line.find_last_not_of(' ') + 1);
  return line + '\n';
}

}  // namespace

std::string printable(std::string_view text) {
  std::string plain;
  for (const unsigned char byte : text) {
    // U+0080 to U+009F are controls too.
    if (plain.ends_with('\xc2') && byte >= 0x80 && byte < 0xa0) {
      plain.back() = ' ';
    } else {
      plain += byte < 0x20 || byte == 0x7f ? ' ' : static_cast<char>(byte);
    }
  }
  return plain;
}

std::string clipped(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) return std::string(text);
  return fmt::format("...{}", text.substr(bytes_in(text, width_of(text) - width + 3)));
}

std::string figure(std::optional<double> value) {
  if (!value) return "-";
  const double size = std::abs(*value);
  if (size == 0 || !std::isfinite(size)) return fmt::format("{}", *value);
  if (size < 1e-3 || size >= 1e9) return fmt::format("{:.1e}", *value);
  // The factor keeps 9.999 from becoming 10.00.
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(size * 1.0005)));
  return fmt::format("{:.{}f}", *value, std::max(0, decimals));
}

std::string count(std::optional<std::int64_t> value) { return value ? std::to_string(*value) : "-"; }

std::string percent(std::optional<double> share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "-";
}

std::string paragraph(std::string_view label, std::size_t indent, std::string_view text) {
  const std::string plain = printable(text);
  std::string lines;
  std::string_view rest = plain;
  do {
    auto end = bytes_in(rest, page_width - indent);
    if (const auto space = rest.rfind(' ', end); end < rest.size() && space != std::string::npos) end = space;
    lines += ended(fmt::format("{:<{}}{}", lines.empty() ? label : "", indent, rest.substr(0, end)));
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(' ', end)));
  } while (!rest.empty());
  return lines;
}

Table::Table(std::vector<std::string> headings) {
  for (auto& heading : headings) {
    to_the_left_.push_back(heading.starts_with('<'));
    if (to_the_left_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  for (auto& cell : cells) cell = cell.empty() ? "-" : printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::drop_if_empty(const std::vector<std::string>& headings) {
  for (const auto& heading : headings) {
    const auto column = std::ranges::find(rows_.front(), heading) - rows_.front().begin();
    if (std::any_of(rows_.begin() + 1, rows_.end(), [&](const auto& row) { return row.at(column) != "-"; }))
      continue;
    for (auto& row : rows_) row.erase(row.begin() + column);
    to_the_left_.erase(to_the_left_.begin() + column);
  }
}

std::string Table::text(std::string_view title) const {
  if (rows_.size() == 1) return {};
  std::vector<std::size_t> widths(to_the_left_.size());
  for (const auto& row : rows_) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row.at(column)));
  }
  const auto filled = std::reduce(widths.begin(), widths.end());
  const std::size_t gap = filled + 2 * (widths.size() - 1) <= page_width ? 2 : 1;
  std::string text = fmt::format("\n{}\n", title);
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t column = 0; column < widths.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += (to_the_left_[column] ? row[column] + padding : padding + row[column]) + std::string(gap, ' ');
    }
    text += ended(line);
    if (&row == &rows_.front()) text += std::string(filled + gap * (widths.size() - 1), '-') + '\n';
  }
  return text;
}

}  // namespace hpinfer::results
