// What a test's settings mean for the rest of hpinfer, derived from the key table.
#pragma once

#include <string>
#include <vector>

#include "records/keys.hpp"

namespace hpinfer::records {

/// The keys that bear on a test, with their values as a deck spells them.
std::vector<Property> shown_keys(const TestSettings& settings);

/// Equal for two tests that have the same `thing`: the same model, say, or the same engine.
std::string identity_of(Reach thing, const TestSettings& settings);

/// Equal for two tests of which one may be the other's baseline.
std::string baseline_identity(const TestSettings& settings);

/// Why these settings cannot be official. It leaves out the keys that the rules of a class set.
std::vector<std::string> objections_to_keys(const TestSettings& settings);

}  // namespace hpinfer::records
