#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "plan/section.hpp"

namespace hpinfer::plan {
namespace {

std::size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

bool accepts_zero(const Key& key) {
  TestSettings scratch;
  try {
    key.field.read(scratch, "0");
    return true;
  } catch (const BadValue&) {
    return false;
  }
}

// A comma makes a sweep, but people also write 1,000 and 0,5.
void check_commas(const Key& key, const std::vector<std::string>& items, const std::string& origin,
                  std::vector<std::string>& warnings) {
  if (items.size() < 2) return;
  const auto zero_padded = [](const std::string& item) { return item[0] == '0' && leading_digits(item) > 1; };
  if (std::any_of(items.begin() + 1, items.end(), zero_padded) ||
      (items.size() == 2 && items[0] == "0" && !accepts_zero(key))) {
    fail(origin, "a comma separates the values of a sweep; write a number as 1000 or 0.5");
  }
  // Batches such as 1,128 are common, and one of 1128 is not.
  if (items.size() == 2 && items[0].size() < 3 && leading_digits(items[1]) == 3 && key.name != "batch") {
    warnings.push_back(fmt::format("{0}: read as a sweep of {1} and {2}; for one number write {1}{2}", origin,
                                   items[0], items[1]));
  }
}

}  // namespace

Section parse_options(const std::map<std::string, std::string>& typed, std::vector<std::string>& warnings) {
  Section section;
  for (const auto& [name, text] : typed) {
    const Key& key = find_key(name);
    const auto items = records::split_commas(text);
    const std::string whole = fmt::format("{} {}", key.flag(), text.empty() ? "''" : excerpt(text));
    if (key.field.is_number) check_commas(key, items, whole, warnings);
    Entry entry{key.flag(), {}};
    for (const std::string& item : items)
      entry.values.push_back({item, item.empty() ? whole : fmt::format("{} {}", key.flag(), excerpt(item))});
    section.add(key, std::move(entry));
  }
  return section;
}

}  // namespace hpinfer::plan
