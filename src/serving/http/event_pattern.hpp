// Most events of a stream differ from the one before only in their text. Seeing that is far cheaper than
// parsing each, and parsing is what limits the tokens that one client can carry.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hpinfer::serving::http {

class EventPattern {
 public:
  /// `event` is sound JSON, in which the member `name` has the value `text`. Where the place of that value is
  /// in doubt, nothing will match.
  void learn(std::string_view event, std::string_view name, std::string_view text);

  /// The text of an event that is the learnt one in all other bytes. It is good until the next call.
  [[nodiscard]] std::optional<std::string_view> match(std::string_view event);

 private:
  std::string before_;  ///< up to the value's opening quote; empty without a pattern
  std::string after_;   ///< from its closing quote
  std::string decoded_;
};

}  // namespace hpinfer::serving::http
