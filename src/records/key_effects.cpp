#include "records/key_effects.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

namespace hpinfer::records {
namespace {

template <class Predicate>
std::string values_of_keys(const TestSettings& settings, const Predicate& counts) {
  std::string values;
  for (const Key& key : keys()) {
    if (counts(key)) values += fmt::format("{}={:?} ", key.name, key.field.spell(settings));
  }
  return values;
}

bool applies(bool (*exception)(const TestSettings&), const TestSettings& settings) {
  return exception != nullptr && exception(settings);
}

}  // namespace

std::vector<Property> shown_keys(const TestSettings& settings) {
  std::multimap<Topic, const Key*> by_topic;
  for (const Key& key : keys()) by_topic.emplace(key.topic, &key);
  std::vector<Property> shown;
  for (const auto& [topic, key] : by_topic) {
    const std::string value = key->field.spell(settings);
    const bool bears = key->shows_default ? key->scope.holds(settings) : !key->is_default(settings);
    if (bears && !value.empty()) shown.push_back({std::string(key->name), value});
  }
  return shown;
}

std::string identity_of(Reach thing, const TestSettings& settings) {
  return values_of_keys(settings, [&](const Key& key) {
    if (applies(key.reaches_model, settings)) return true;
    return (applies(key.reaches_engine, settings) ? Reach::engine : key.reach) <= thing;
  });
}

std::string baseline_identity(const TestSettings& settings) {
  // A result has a 1 there only if the user wrote it.
  TestSettings plain = settings;
  for (std::optional<int>* count : {&plain.expert_parallel, &plain.pipeline_parallel}) {
    if (*count == 1) count->reset();
  }
  return values_of_keys(
      plain, [&](const Key& key) { return key.role != Role::free || applies(key.is_work_in, plain); });
}

std::vector<std::string> objections_to_keys(const TestSettings& settings) {
  std::set<std::string> objections;
  for (const Key& key : keys()) {
    if (key.official != Official::default_only || key.is_default(settings)) continue;
    objections.emplace(key.objection.empty() ? fmt::format("{} is set", key.name) : key.objection);
  }
  return {objections.begin(), objections.end()};
}

}  // namespace hpinfer::records
