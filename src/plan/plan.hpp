// A deck and options, as a checked list of tests.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "records/acceptance.hpp"
#include "records/settings.hpp"

namespace hpinfer::plan {

constexpr std::size_t max_deck_bytes = 1U << 20U;

struct Request {
  std::string deck_path;  ///< empty: no deck
  std::string deck_text;
  std::map<std::string, std::string> options;  ///< by key, as typed; only those that were given
  std::string baseline;                        ///< --baseline, which also turns acceptance on
  std::string user_conf_path;                  ///< empty: none
  std::string user_conf_text;
};

struct Test {
  TestSettings settings;
  std::string place;                                        ///< "deck.toml:9", or empty without a [[test]]
  std::map<std::string, std::string, std::less<>> origins;  ///< by key, for those that were given
  std::optional<int> curve_start;  ///< for a point of a curve, the place in the plan of its first

  /// A whole message for an error that `key` leads to: "deck.toml:12: batch = 512: PROBLEM",
  /// "--batch 512: PROBLEM" or, where the key was left out, "deck.toml:9: PROBLEM".
  [[nodiscard]] std::string blame(std::string_view key, std::string_view problem) const;
  /// Throws that message as an InputError.
  [[noreturn]] void refuse(std::string_view key, std::string_view problem) const;
};

struct Plan {
  std::vector<Property> system;  ///< the labels of [system], in the deck's order
  std::vector<Test> tests;       ///< at least one; repeats are not expanded
  std::vector<std::string> warnings;
  std::optional<AcceptSettings> accept;
};

/// The text of a file or a pipe. Throws InputError.
std::string read_deck(const std::string& path);

/// Also opens each model and reads each trace, to check their files. Throws InputError.
Plan make_plan(const Request& request, const std::function<void()>& heartbeat = [] {});

}  // namespace hpinfer::plan
