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

SweptColumns::SweptColumns(const JobResult& result)
    : shows_layouts_(std::ranges::any_of(result.tests, [](const TestResult& test) {
        return test.settings.expert_parallel || test.settings.pipeline_parallel;
      })) {
  constexpr std::size_t most_columns = 2;
  const auto kinds_of_row = [&] {
    std::set<std::string> rows;
    for (const TestResult& test : result.tests) {
      const TestSettings& own = test.settings;
      if (test.repeat_index > 0) continue;
      // A batch that was tuned may differ between two tests by chance.
      std::string row = fmt::format("{} {} {} {} {}", own.model, name_of(own.scenario), name_of(own.mode),
                                    name_of(own.precision), test.batch_tuned ? 0 : own.batch.value_or(0));
      for (const records::Key* key : keys_) row += ' ' + value_of(*key, own);
      rows.insert(row);
    }
    return rows.size();
  };
  std::vector<const records::Key*> candidates;
  for (const records::Key& key : records::keys()) {
    if (key.name != "batch" && key.name != "min_requests") candidates.push_back(&key);
  }
  // hpinfer may have set it to suit another key.
  candidates.push_back(&records::find_key("min_requests"));
  std::size_t kinds = kinds_of_row();
  for (const records::Key* key : candidates) {
    if (keys_.size() == most_columns) break;
    keys_.push_back(key);
    const std::size_t with_key = kinds_of_row();
    if (with_key == kinds) keys_.pop_back();
    kinds = with_key;
  }
}

bool SweptColumns::is_layout(const records::Key& key) const {
  return shows_layouts_ && key.name == "tensor_parallel";
}

std::string SweptColumns::value_of(const records::Key& key, const TestSettings& settings) const {
  if (!is_layout(key) || !settings.tensor_parallel) return key.field.spell(settings);
  return fmt::format("{}x{}x{}", *settings.tensor_parallel, settings.expert_parallel.value_or(1),
                     settings.pipeline_parallel.value_or(1));
}

std::vector<std::string> SweptColumns::headings(std::vector<std::string> cells, int after) const {
  for (const records::Key* key : keys_)
    cells.emplace(cells.begin() + after++, is_layout(*key) ? "TPxEPxPP" : key->name);
  return cells;
}

std::vector<std::string> SweptColumns::row(const TestResult& test, std::vector<std::string> cells,
                                           int after) const {
  for (const records::Key* key : keys_)
    cells.insert(cells.begin() + after++, clipped(value_of(*key, test.settings), 12));
  return cells;
}

}  // namespace hpinfer::results
