#include "inputs/csv_row.hpp"

#include <algorithm>

#include "inputs/input_file.hpp"

namespace hpinfer::inputs {
namespace {

/// In a text that starts with the opening one.
std::size_t closing_quote(std::string_view text) {
  std::size_t place = text.find('"', 1);
  while (place != std::string_view::npos && text.substr(place).starts_with(R"("")"))
    place = text.find('"', place + 2);
  return place;
}

}  // namespace

bool split_csv_row(std::string_view row, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  while (true) {
    while (row.starts_with(' ')) row.remove_prefix(1);
    const std::size_t quoted_length = row.starts_with('"') ? closing_quote(row) : 0;
    if (quoted_length == std::string_view::npos) return false;
    const std::size_t end = std::min(row.find(separator, quoted_length), row.size());
    std::string_view cell = trimmed(row.substr(0, end));
    if (quoted_length > 0 && cell.ends_with('"')) cell = trimmed(cell.substr(1, cell.size() - 2));
    cells.push_back(cell);
    if (end == row.size()) return true;
    row.remove_prefix(end + 1);
  }
}

}  // namespace hpinfer::inputs
