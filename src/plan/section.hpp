// One level of precedence: the options, a [[test]] or [defaults].
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "records/key_values.hpp"
#include "records/keys.hpp"

namespace hpinfer::plan {

using records::BadValue;
using records::excerpt;
using records::find_key;
using records::Key;

struct Value {
  std::string text;
  std::string origin;  ///< "deck.toml:12: batch = 512" or "--batch 512"
};

struct Entry {
  std::string origin;         ///< "deck.toml:12: batch" or "--batch"
  std::vector<Value> values;  ///< several make a sweep
};

struct Section {
  std::string place;  ///< "deck.toml:9"
  std::map<const Key*, Entry> entries;

  /// Checks every value, even one that a higher level will replace. Throws InputError.
  void add(const Key& key, Entry entry);
};

/// For `rate` and `load`, which set the same thing, the other of the two. Else null.
const Key* rival_of(const Key& key);

/// Throws InputError.
[[noreturn]] void fail(std::string_view origin, std::string_view problem);

/// The level of the options. Splits each option at its commas. Throws InputError.
Section parse_options(const std::map<std::string, std::string>& typed, std::vector<std::string>& warnings);

}  // namespace hpinfer::plan
