// The [accept] table.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"
#include "plan/section.hpp"
#include "records/acceptance.hpp"

namespace hpinfer::plan {

struct AcceptEntry {
  std::string name;  ///< with dots between the names of nested tables
  Entry entry;
};

/// Throws InputError.
AcceptSettings parse_accept(const std::vector<AcceptEntry>& entries);

/// A warning for each floor that none of the tests measures.
std::vector<std::string> unmeasured_floors(const AcceptSettings& accept, const std::vector<Test>& tests);

}  // namespace hpinfer::plan
