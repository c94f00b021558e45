#include "plan/section.hpp"

#include <fmt/format.h>

#include <utility>

#include "records/errors.hpp"

namespace hpinfer::plan {
namespace {

void check(const Key& key, const Value& value) {
  if (value.text.empty()) fail(value.origin, "the value is empty");
  TestSettings scratch;
  try {
    key.field.read(scratch, value.text);
  } catch (const BadValue& problem) {
    fail(value.origin, problem.what());
  }
}

Value joined(const Entry& entry) {
  std::string text;
  for (const Value& value : entry.values) text += (text.empty() ? "" : ",") + value.text;
  return {text, fmt::format("{} {}", entry.origin, excerpt(text))};
}

}  // namespace

void Section::add(const Key& key, Entry entry) {
  for (const Value& value : entry.values) check(key, value);
  if (const auto first = entries.find(&key); first != entries.end())
    fail(entry.origin, fmt::format("this key is given twice (first at {})", first->second.origin));
  if (const auto rival = entries.find(rival_of(key)); rival != entries.end()) {
    fail(entry.origin, fmt::format("give rate or load, not both (see {})", rival->second.origin));
  }
  if (entry.values.empty()) fail(entry.origin, "the list is empty; give a value, or leave the key out");
  if (key.takes_list && entry.values.size() > 1) entry.values = {joined(entry)};
  entries.emplace(&key, std::move(entry));
}

const Key* rival_of(const Key& key) {
  if (key.name == "rate") return &find_key("load");
  return key.name == "load" ? &find_key("rate") : nullptr;
}

void fail(std::string_view origin, std::string_view problem) {
  throw InputError(fmt::format("{}: {}", origin, problem));
}

}  // namespace hpinfer::plan
