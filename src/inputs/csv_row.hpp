#pragma once

#include <string_view>
#include <vector>

namespace hpinfer::inputs {

/// Fills `cells` with parts of `row`, each without the blanks and quotes around it. Doubled quotes stay
/// doubled. False if the row ends within quotes, and so goes on in the next line.
bool split_csv_row(std::string_view row, char separator, std::vector<std::string_view>& cells);

}  // namespace hpinfer::inputs
