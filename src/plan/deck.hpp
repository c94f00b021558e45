#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/section.hpp"
#include "records/acceptance.hpp"
#include "records/settings.hpp"

namespace hpinfer::plan {

struct Deck {
  std::vector<Property> system;
  Section defaults;
  std::vector<Section> tests;
  std::optional<AcceptSettings> accept;
};

/// `path` is only for messages. Throws InputError.
Deck parse_deck(const std::string& path, std::string_view text);

}  // namespace hpinfer::plan
