// Finds the samples in a file of JSON: one to a line, the items of one list, or indented objects in a row.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace hpinfer::inputs {

/// Visits the text of each, unparsed, with the number of the line on which it starts. Throws an InputError
/// that starts with `name`.
void for_each_json_sample(std::string_view name, std::string_view text,
                          const std::function<void(std::size_t line, std::string_view sample)>& visit);

}  // namespace hpinfer::inputs
