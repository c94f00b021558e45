#pragma once

#include <map>
#include <set>
#include <string>

#include "plan/plan.hpp"

namespace hpinfer::plan {

/// Opens each model once, and once more for each pair of lengths. Throws InputError.
class ModelCheck {
 public:
  [[nodiscard]] bool is_language_model(const Test& test) {
    return test.settings.protocol ? test.settings.protocol == records::Protocol::openai
                                  : facts_of(test).language;
  }
  void check(const Test& test);

 private:
  struct Facts {
    bool language = false;
    bool has_interactive_bounds = false;
  };

  const Facts& facts_of(const Test& test);

  std::map<std::string, Facts> facts_;
  std::set<std::string> checked_;
};

}  // namespace hpinfer::plan
