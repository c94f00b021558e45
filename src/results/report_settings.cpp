#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "records/key_effects.hpp"
#include "results/report.hpp"
#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

std::string spelled(const std::vector<Property>& keys) {
  std::string line;
  for (const auto& [name, value] : keys) {
    const char* quote = value.find(' ') == std::string::npos ? "" : "\"";
    line += fmt::format("{}{}={}{}{}", line.empty() ? "" : " ", name, quote, value, quote);
  }
  return printable(line);
}

/// Without those that the table of results shows in full.
std::vector<Property> further_keys(const TestSettings& settings) {
  auto keys = records::shown_keys(settings);
  for (Property& key : keys) {
    const auto commas = std::ranges::count(key.value, ',');
    if (key.name == "endpoint" && commas > 3)
      key.value = fmt::format("{},...({})", key.value.substr(0, key.value.find(',')), commas + 1);
  }
  std::erase_if(keys, [](const Property& key) {
    return key.name == "scenario" || key.name == "mode" || key.name == "precision" || key.name == "batch" ||
           key.name == "repeat" || (key.name == "model" && key.value.size() <= model_width);
  });
  return keys;
}

/// The keys that every test has, with one value.
std::set<std::string> shared_keys(const JobResult& result) {
  std::map<std::pair<std::string, std::string>, std::size_t> uses;
  for (const auto& test : result.tests) {
    for (const auto& [name, value] : further_keys(test.settings)) ++uses[{name, value}];
  }
  std::set<std::string> shared;
  for (const auto& [key, count] : uses) {
    if (count == result.tests.size()) shared.insert(key.first);
  }
  return shared;
}

}  // namespace

std::string describe(const TestSettings& settings) { return spelled(records::shown_keys(settings)); }

std::string common_settings(const JobResult& result) {
  if (result.tests.empty()) return {};
  const auto shared = shared_keys(result);
  auto keys = further_keys(result.tests.front().settings);
  std::erase_if(keys, [&](const Property& key) { return !shared.contains(key.name); });
  return spelled(keys);
}

std::string differing_settings(const JobResult& result) {
  const auto shared = shared_keys(result);
  std::string text;
  for (const auto& test : result.tests) {
    auto keys = further_keys(test.settings);
    std::erase_if(keys, [&](const Property& key) { return shared.contains(key.name); });
    if (!keys.empty()) text += paragraph(label_of(test), 8, spelled(keys));
  }
  return text.empty() ? text : "\nSettings that differ\n" + text;
}

}  // namespace hpinfer::results
