#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "plan/plan.hpp"
#include "records/keys.hpp"

namespace hpinfer::plan {

/// Opens each model once, and once more for each pair of lengths. Throws InputError.
class ModelCheck {
 public:
  [[nodiscard]] records::ModelKind kind_of(const Test& test);
  [[nodiscard]] bool is_language_model(const Test& test) {
    return is_a(kind_of(test), records::ModelKind::language);
  }
  void check(const Test& test);

 private:
  struct Facts {
    records::ModelKind kind = records::ModelKind::any;
    bool has_interactive_bounds = false;
  };

  const Facts& facts_of(const Test& test);

  std::map<std::pair<std::string, records::WeightsKind>, Facts> facts_;
  std::set<std::string> checked_;
};

}  // namespace hpinfer::plan
