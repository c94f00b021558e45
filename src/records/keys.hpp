// The test keys, which decks and options share. Each says once how it is read and what it changes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "records/settings.hpp"

namespace hpinfer::records {

/// Tests after sweeps are expanded, times their repeats.
inline constexpr int max_runs = 10000;
inline constexpr int most_concurrency = 1'000'000;

enum class ModelKind : std::uint8_t { any, encoder, language, mixture_of_experts };

constexpr bool is_a(ModelKind kind, ModelKind wanted) {
  return kind == wanted || wanted == ModelKind::any ||
         (kind == ModelKind::mixture_of_experts && wanted == ModelKind::language);
}

/// The tests that a key applies to. It depends only on keys that come before.
struct Scope {
  std::string_view description;
  bool (*holds)(const TestSettings&);
  ModelKind needs = ModelKind::any;
};

/// Keys are printed topic by topic.
enum class Topic : std::uint8_t { subject, inputs, hardware, servers, load, tokens, other };

// The first of each of the next three is the strictest, and is what a key gets if it names none.

/// The first thing that is different when the key's value is. All that follows it is different too.
enum class Reach : std::uint8_t {
  model,     ///< the weights or the requests, so the model is opened again
  engine,    ///< what is loaded on the devices
  capacity,  ///< the Offline rate, of which `load` is a share
  result,    ///< the test's figures, so --resume refuses
  nothing,
};

/// Who keeps two runs apart if they differ in the key.
enum class Role : std::uint8_t {
  work,    ///< rankings and baselines
  tuning,  ///< baselines; a ranking takes a system's best
  free,    ///< nobody
};

/// What an official run may do with the key.
enum class Official : std::uint8_t {
  default_only,
  as_ruled,  ///< the class's rules give its values: verdict/score.cpp
  any,
};

/// The member of `TestSettings` that holds a key's value.
struct Field {
  using Read = void (*)(TestSettings&, std::string_view text);
  using Spell = std::string (*)(const TestSettings&);

  std::string (*stored_name)();
  Read read;    ///< throws BadValue
  Spell spell;  ///< as a deck does; empty where the value is left open
  bool is_number;
};

struct Key {
  std::string_view name;
  std::string_view hint;
  std::string_view help;
  Scope scope;
  Field field;
  bool takes_list = false;  ///< then a list is one value, and not a sweep
  bool must_apply = false;  ///< it is an error if no test takes a value other than the default
  Topic topic = Topic::other;
  bool shows_default = false;  ///< in a test's description
  Reach reach = Reach::model;
  // Where it goes further than `reach`.
  bool (*reaches_engine)(const TestSettings&) = nullptr;
  bool (*reaches_model)(const TestSettings&) = nullptr;
  Role role = Role::work;
  bool (*is_work_in)(const TestSettings&) = nullptr;  ///< where it defines the work, whatever its `role`
  std::string_view label;                             ///< how a ranking words it, as in "{} tokens in"
  Official official = Official::default_only;
  std::string_view objection;  ///< why another value is not official

  [[nodiscard]] std::string flag() const;
  [[nodiscard]] bool is_default(const TestSettings& settings) const {
    return field.spell(settings) == field.spell({});
  }
};

/// In the order of a sweep's loops, from the outermost. Those that scopes depend on come first.
std::span<const Key> keys();

/// Throws BadValue.
const Key& find_key(std::string_view name);

}  // namespace hpinfer::records
