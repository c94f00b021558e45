// LoadGen's keys, and what each means here.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "records/settings.hpp"

namespace hpinfer::plan {

/// The test that a user.conf is resolved for.
struct ConfTarget {
  Scenario scenario = Scenario::offline;
  bool language_model = false;
  bool judged_by_tokens = false;  ///< LoadGen's use_token_latencies
  bool finds_peak = false;        ///< LoadGen's mode 3
};

/// With neither `key` nor `why_unused`, the line asks for what hpinfer does anyway.
struct Meaning {
  std::string_view key;  ///< ours
  std::string value;
  std::string_view why_unused;
};

struct ConfKey {
  std::string_view name;
  Meaning (*meaning)(double value, const ConfTarget& target);  ///< throws BadValue
};

std::span<const ConfKey> conf_keys();

/// Whether LoadGen reads the value as a whole number, dropping whatever follows its first digits.
bool whole_in_loadgen(std::string_view key, std::string_view scenario);

}  // namespace hpinfer::plan
