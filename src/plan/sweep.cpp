#include "plan/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>

#include "records/errors.hpp"

namespace hpinfer::plan {
namespace {

/// The entry of the first level that has `key`, unless a level before it has the key's rival.
const Entry* entry_in_force(const Key& key, std::initializer_list<const Section*> levels) {
  for (const Section* level : levels) {
    if (const auto found = level->entries.find(&key); found != level->entries.end()) return &found->second;
    if (level->entries.contains(rival_of(key))) break;
  }
  return nullptr;
}

std::string too_many_runs() {
  return fmt::format("this makes more than {} runs, counting sweeps and repeats; split the job",
                     records::max_runs);
}

/// What a [[test]] says that options replace.
std::string replaced_values(const Section& section, const Section& options) {
  std::string text;
  for (const auto& [key, entry] : section.entries) {
    if (entry_in_force(*key, {&options, &section}) == &entry) continue;
    for (const Value& value : entry.values) text += fmt::format("{}={}\n", key->name, value.text);
  }
  return text;
}

bool has(const Section& section, std::string_view key) { return section.entries.contains(&find_key(key)); }

bool leaves_default(const Key& key, const Entry& entry) {
  return std::ranges::any_of(entry.values, [&](const Value& value) {
    TestSettings settings;
    key.field.read(settings, value.text);
    return !key.is_default(settings);
  });
}

enum class Subject : std::uint8_t { probe, model };

class Expansion {
 public:
  Expansion(const Section& defaults, const Section& options, UserConf* user_conf, ModelCheck& models)
      : defaults_(&defaults), options_(&options), user_conf_(user_conf), models_(&models) {}

  void add(const Section& section, Subject subject) {
    std::vector<Test> tests{{.place = section.place}};
    for (const Key& key : records::keys()) {
      if (key.name == "probe" && subject == Subject::model) continue;
      if (const Entry* entry = entry_in_force(key, {options_, &section, defaults_}))
        sweep(tests, key, *entry);
    }
    const std::size_t group =
        groups_.try_emplace(replaced_values(section, *options_), groups_.size()).first->second;
    for (Test& test : tests) {
      // Its values can make one test of several that the deck tells apart.
      if (user_conf_ != nullptr && !test.settings.probe && apply_user_conf(test) && is_planned(test))
        continue;
      runs_ += test.settings.repeat;
      if (runs_ > records::max_runs) test.refuse("repeat", too_many_runs());
      if (made_a_duplicate(test, group)) continue;
      tests_.push_back(std::move(test));
      group_of_test_.push_back(group);
    }
  }

  std::vector<Test> finish(std::vector<std::string>& warnings) {
    for (const auto& [origin, key] : in_force_) {
      if (applied_.contains(origin)) continue;
      // Going on would measure hpinfer's own serving in the belief that it is the servers'.
      if (key->name == "endpoint")
        fail(origin,
             "give the servers' protocol too, with --protocol: kserve, tf-serving, openai or openai-chat");
      if (demanded_.contains(origin))
        fail(origin, fmt::format("it applies only to {}", key->scope.description));
      warnings.push_back(
          fmt::format("{}: has no effect, as it applies only to {}", origin, key->scope.description));
    }
    return std::move(tests_);
  }

 private:
  [[nodiscard]] bool in_scope(const Key& key, const Test& test) const {
    return key.scope.holds(test.settings) &&
           (key.scope.needs == records::ModelKind::any || is_a(models_->kind_of(test), key.scope.needs));
  }

  /// Over the deck's values, and under the options'. True if it replaces one of the deck's.
  bool apply_user_conf(Test& test) {
    bool replaces = false;
    const Section section = user_conf_->settings_for(test.settings, models_->is_language_model(test));
    for (const auto& [key, entry] : section.entries) {
      const Value& value = entry.values.front();
      in_force_.emplace(value.origin, key);
      if (!in_scope(*key, test)) continue;
      applied_.insert(value.origin);
      if (entry_in_force(*key, {options_, &section}) != &entry) continue;
      if (key->name == "rate" && test.origins.erase("load") > 0) {
        test.settings.load.reset();
        replaces = true;
      }
      key->field.read(test.settings, value.text);
      replaces |= !test.origins.insert_or_assign(std::string(key->name), value.origin).second;
    }
    return replaces;
  }

  [[nodiscard]] bool is_planned(const Test& test) const {
    return std::ranges::count(tests_, test.settings, &Test::settings) > 0;
  }

  void sweep(std::vector<Test>& tests, const Key& key, const Entry& entry) {
    in_force_.emplace(entry.origin, &key);
    if (key.must_apply && leaves_default(key, entry)) demanded_.insert(entry.origin);
    std::vector<Test> swept;
    for (const Test& test : tests) {
      const bool applies = in_scope(key, test);
      if (runs_ + swept.size() + (applies ? entry.values.size() : 1) > records::max_runs)
        fail(entry.origin, too_many_runs());
      if (!applies) {
        swept.push_back(test);
        continue;
      }
      applied_.insert(entry.origin);
      for (const Value& value : entry.values) {
        Test& next = swept.emplace_back(test);
        key.field.read(next.settings, value.text);
        next.origins.emplace(key.name, value.origin);
      }
    }
    tests = std::move(swept);
  }

  // A test that the deck itself gives twice runs twice.
  [[nodiscard]] bool made_a_duplicate(const Test& test, std::size_t group) const {
    for (std::size_t index = 0; index < tests_.size(); ++index) {
      if (group_of_test_[index] != group && tests_[index].settings == test.settings) return true;
    }
    return false;
  }

  const Section* defaults_;
  const Section* options_;
  UserConf* user_conf_;
  ModelCheck* models_;
  std::vector<Test> tests_;
  std::size_t runs_ = 0;
  std::map<std::string, std::size_t> groups_;  ///< sections that options change alike share a number
  std::vector<std::size_t> group_of_test_;
  std::map<std::string, const Key*> in_force_;  ///< by origin
  std::set<std::string> applied_;
  std::set<std::string> demanded_;  ///< those that must apply to some test
};

}  // namespace

std::vector<Test> expand_tests(const Deck& deck, const Section& options, UserConf* user_conf,
                               ModelCheck& models, std::vector<std::string>& warnings) {
  Expansion expansion(deck.defaults, options, user_conf, models);
  const auto given_to_all = [&](std::string_view key) {
    return has(options, key) || has(deck.defaults, key);
  };
  const auto probes = [](const Section& section) { return has(section, "probe"); };
  // Probes that are asked for outside any [[test]] run once, ahead of the models.
  if (given_to_all("probe") && std::ranges::none_of(deck.tests, probes)) expansion.add({}, Subject::probe);
  if (deck.tests.empty() && (!given_to_all("probe") || given_to_all("model") || given_to_all("protocol")))
    expansion.add({}, Subject::model);
  for (const Section& section : deck.tests) {
    if (probes(section)) expansion.add(section, Subject::probe);
    if (!probes(section) || has(section, "model")) expansion.add(section, Subject::model);
  }
  return expansion.finish(warnings);
}

}  // namespace hpinfer::plan
