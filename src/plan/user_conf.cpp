#include "plan/user_conf.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

#include "inputs/input_file.hpp"
#include "plan/user_conf_keys.hpp"
#include "records/key_values.hpp"
#include "records/text.hpp"

namespace hpinfer::plan {
namespace {

constexpr auto npos = std::string_view::npos;

constexpr std::size_t most_warnings = 20;
constexpr std::size_t most_lines_listed = 8;

/// In the order of `Scenario`, and then the wildcard.
const std::vector<std::string> scenario_names{"Offline", "Server", "SingleStream", "MultiStream", "*"};

struct Family {
  std::string_view stem;  ///< how the names of its models start, once folded
  std::string_view mlperf_name;
  bool judged_by_tokens = false;
};

constexpr auto families = std::to_array<Family>({{"resnet50", "resnet50"},
                                                 {"bert", "bert"},
                                                 {"gptj", "gptj"},
                                                 {"llama270b", "llama2-70b", true},
                                                 {"llama3170b", "llama2-70b", true},
                                                 {"llama318b", "llama3_1-8b", true},
                                                 {"llama31405b", "llama3_1-405b", true},
                                                 {"mixtral8x7b", "mixtral-8x7b", true}});

/// So that llama3_1-8b is Llama-3.1-8B.
std::string folded(std::string_view name) { return records::folded(name, "-_."); }

const Family* family_of(std::string_view model) {
  std::string name = folded(records::last_part(model));
  if (name.starts_with("metallama")) name.erase(0, 4);
  const auto* const found =
      std::ranges::find_if(families, [&](const Family& family) { return name.starts_with(family.stem); });
  return found == families.end() ? nullptr : found;
}

/// Lower is stronger; empty if the line is for another test. `models` are folded.
std::optional<std::size_t> precedence(const UserConf::Line& line, std::span<const std::string> models,
                                      Scenario scenario) {
  const bool any_scenario = line.scenario == "*";
  if (!any_scenario && line.scenario != scenario_names[static_cast<std::size_t>(scenario)])
    return std::nullopt;
  const std::size_t name = std::ranges::find(models, folded(line.model)) - models.begin();
  if (name == models.size() && line.model != "*") return std::nullopt;
  return (any_scenario ? models.size() + 1 : 0) + name;
}

std::vector<std::string> all_folded(std::span<const std::string> names) {
  std::vector<std::string> result(names.size());
  std::ranges::transform(names, result.begin(), folded);
  return result;
}

double parse_value(std::string_view origin, std::string_view text) try {
  if (text.starts_with("0x")) {
    std::uint64_t number = 0;
    const auto [stop, error] = std::from_chars(text.data() + 2, text.data() + text.size(), number, 16);
    if (error == std::errc{} && stop == text.data() + text.size()) return static_cast<double>(number);
  }
  constexpr double largest = std::numeric_limits<double>::max();
  return records::parse_real(text, -largest, largest, "a number");
} catch (const BadValue&) {
  fail(origin, "expected one number, such as 1900 or 0.5, with no unit and no marks between its thousands");
}

/// Whether C's strtoull, which stops at "." or "e" and takes a leading 0 for octal, gives `value`.
bool same_as_whole(const std::string& text, double value) {
  return static_cast<double>(std::strtoull(text.c_str(), nullptr, 0)) == value;
}

}  // namespace

std::string read_user_conf(const std::string& path) {
  return inputs::read_input_file(path, max_user_conf_bytes);
}

std::vector<std::string> mlperf_model_names(const TestSettings& test) {
  std::vector<std::string> names{records::last_part(test.model)};
  if (const Family* family = family_of(test.model)) {
    // Result folders and launchers add the accuracy target to the name.
    for (const char* target : {"", "-99", "-99.9"})
      names.push_back(std::string(family->mlperf_name) + target);
  }
  if (test.bounds == records::Bounds::interactive) {
    for (std::string& name : names) name += "-interactive";
  }
  return names;
}

UserConf::UserConf(std::string path, std::string_view text) : path_(std::move(path)) {
  inputs::for_each_line(path_, text,
                        [this](std::size_t number, std::string_view line) { read_line(number, line); });
  outcomes_.resize(lines_.size());
}

void UserConf::read_line(std::size_t number, std::string_view text) {
  const std::string_view setting = records::trim(text.substr(0, text.find('#')));
  if (setting.empty()) return;
  if (std::ranges::any_of(
          setting, [](unsigned char letter) { return letter > '~' || (letter < ' ' && letter != '\t'); })) {
    fail(fmt::format("{}:{}", path_, number),
         "outside a comment, this line has a character that is not plain ASCII, such as a no-break space");
  }
  const std::string origin = fmt::format("{}:{}: {}", path_, number, excerpt(setting));
  const std::size_t equals = setting.find('=');
  const std::string_view name = records::trim(setting.substr(0, equals));
  if (equals == npos || name.empty() || name.find_first_of(" \t") != npos)
    fail(origin,
         "expected model.scenario.key = value, as in bert.Server.target_qps = 1900, or # and a comment");
  const auto ignore = [&](std::string_view why) {
    ignored_.push_back(fmt::format("{}: has no effect: {}", origin, why));
  };
  const std::string digits(records::trim(setting.substr(equals + 1)));
  if (digits.empty()) {
    ignore("it has no value");
    return;
  }
  const double value = parse_value(origin, digits);

  // From the right, since a model's name may have dots.
  const std::size_t last_dot = name.rfind('.');
  const std::size_t dot = last_dot == npos ? npos : name.substr(0, last_dot).rfind('.');
  if (dot == npos) {
    ignore("a key has three parts, as in *.Server.target_qps");
    return;
  }
  const std::string_view scenario = name.substr(dot + 1, last_dot - dot - 1);
  const std::string_view key = name.substr(last_dot + 1);
  const auto known_scenario = std::ranges::find_if(
      scenario_names, [&](const std::string& known) { return records::same_word(scenario, known); });
  if (known_scenario == scenario_names.end()) {
    ignore(records::same_word(scenario, "Interactive")
               ? "write MODEL-interactive.Server, and run with --bounds interactive"
               : fmt::format("the scenario is one of {}", fmt::join(scenario_names, ", ")));
    return;
  }
  const auto known_key = std::ranges::find_if(
      conf_keys(), [&](const ConfKey& known) { return records::same_word(key, known.name); });
  if (known_key == conf_keys().end()) {
    std::vector<std::string> names;
    for (const ConfKey& known : conf_keys()) names.emplace_back(known.name);
    // The search is slow, and only so many warnings are shown.
    ignore(ignored_.size() >= most_warnings
               ? "unknown key"
               : fmt::format("unknown key; the nearest is {}", records::nearest(excerpt(key), names)));
    return;
  }
  const bool spaced = name.size() < equals && std::isblank(setting[equals + 1]) != 0;
  const bool misread = digits.find('_') != npos ||
                       (whole_in_loadgen(known_key->name, *known_scenario) && !same_as_whole(digits, value));
  lines_.push_back({.number = number,
                    .origin = origin,
                    .model = std::string(name.substr(0, dot)),
                    .scenario = *known_scenario,
                    .key = std::string(known_key->name),
                    .value = value,
                    .differs_in_loadgen = !spaced || misread || setting != text ||
                                          scenario != *known_scenario || key != known_key->name});
}

const UserConf::Line* UserConf::find(std::span<const std::string> models, Scenario scenario,
                                     std::string_view key) const {
  const std::vector<std::string> names = all_folded(models);
  const Line* best = nullptr;
  std::size_t best_precedence = std::numeric_limits<std::size_t>::max();
  for (const Line& line : lines_) {
    if (line.key != key) continue;
    if (const auto own = precedence(line, names, scenario); own && *own <= best_precedence) {
      best = &line;
      best_precedence = *own;
    }
  }
  return best;
}

void UserConf::record(const Line& line, Fate fate, std::string why) {
  Outcome& outcome = outcomes_[&line - lines_.data()];
  if (fate > outcome.fate) outcome = {fate, std::move(why)};
}

Section UserConf::settings_for(const TestSettings& test, bool language_model) {
  const std::vector<std::string> models = mlperf_model_names(test);
  const Family* family = family_of(test.model);
  const Line* tokens = find(models, test.scenario, "use_token_latencies");
  const Line* mode = find(models, test.scenario, "mode");
  const ConfTarget target{.scenario = test.scenario,
                          .language_model = language_model,
                          .judged_by_tokens = language_model && (tokens ? tokens->value == 1
                                                                        : family && family->judged_by_tokens),
                          .finds_peak = mode && mode->value == 3};

  const std::vector<std::string> names = all_folded(models);
  Section section;
  for (const ConfKey& key : conf_keys()) {
    const Line* line = find(models, test.scenario, key.name);
    if (!line) continue;
    for (const Line& other : lines_) {
      if (other.key == key.name && precedence(other, names, test.scenario))
        record(other, Fate::replaced, fmt::format("line {} takes precedence", line->number));
    }
    try {
      const Meaning meaning = key.meaning(line->value, target);
      record(*line, meaning.why_unused.empty() ? Fate::used : Fate::unused, std::string(meaning.why_unused));
      if (!meaning.key.empty())
        section.add(find_key(meaning.key), {line->origin, {{meaning.value, line->origin}}});
    } catch (const BadValue& problem) {
      fail(line->origin, problem.what());
    }
  }
  return section;
}

std::vector<std::string> UserConf::warnings() const {
  std::vector<std::string> warnings = ignored_;
  std::vector<std::string> for_others;
  for (std::size_t index = 0; index < lines_.size(); ++index) {
    const Line& line = lines_[index];
    const Outcome& outcome = outcomes_[index];
    if (outcome.fate == Fate::for_other_tests) {
      for_others.push_back(fmt::format("{} ({}.{})", line.number, excerpt(line.model), line.scenario));
    } else if (outcome.fate != Fate::used) {
      warnings.push_back(fmt::format("{}: has no effect: {}", line.origin, outcome.why));
    } else if (line.differs_in_loadgen) {
      warnings.push_back(fmt::format("{}: read as {}, though LoadGen would skip, refuse or misread this line",
                                     line.origin, line.value));
    }
  }
  const auto shorten = [](std::vector<std::string>& list, std::size_t most, std::string_view before) {
    if (list.size() <= most) return;
    list[most] = fmt::format("{}and {} more", before, list.size() - most);
    list.resize(most + 1);
  };
  shorten(warnings, most_warnings, path_ + ": ");
  shorten(for_others, most_lines_listed, "");
  if (!for_others.empty()) {
    warnings.push_back(fmt::format("{}: no test has the model and scenario of line{} {}", path_,
                                   for_others.size() > 1 ? "s" : "", fmt::join(for_others, ", ")));
  }
  if (lines_.empty() && ignored_.empty()) warnings.push_back(path_ + ": has no effect: it sets nothing");
  return warnings;
}

}  // namespace hpinfer::plan
