#include "ranks/device_diagnosis.hpp"

#include <fmt/ranges.h>

#include <map>
#include <set>
#include <thread>

#include "telemetry/sysfs.hpp"

namespace hpinfer::ranks {
namespace {

/// A model has hundreds of shapes, and few plans.
std::string plans_in_use(const kernels::TuningTable& table) {
  std::map<std::string, std::vector<std::string>> shapes_by_plan;
  for (const auto& [shape, plan] : table) {
    if (!shape.ends_with(" dropped")) shapes_by_plan[plan].push_back(shape);
  }
  if (shapes_by_plan.empty()) return "  No plan has been chosen yet.";
  std::string text = "  Plans in use (HPINFER_DISABLE turns a family off; see docs/developing/cuda.md):";
  for (const auto& [plan, shapes] : shapes_by_plan)
    text += fmt::format("\n    {}: {} shape(s), such as {}", plan, shapes.size(), shapes.back());
  return text;
}

}  // namespace

DeviceDiagnosis::DeviceDiagnosis(Team& team, kernels::Backend& backend)
    : team_(team), gpu_(telemetry::Sources{}.nvml_library, backend.device().info().pci_bus_id) {
  gpu_.new_xids();  // starts listening
  team.set_diagnosis(
      [this, &backend] { return fmt::format("  {}\n{}", xids(), plans_in_use(backend.tuning())); });
}

DeviceDiagnosis::~DeviceDiagnosis() { team_.set_diagnosis({}); }

std::string DeviceDiagnosis::xids() {
  // The driver may fail the call before it has sent the event.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const telemetry::Xids seen = gpu_.new_xids();
  if (!seen.numbers.empty())
    return fmt::format("Xid {}", fmt::join(std::set(seen.numbers.begin(), seen.numbers.end()), ", "));
  if (seen.problem.empty()) return "The driver reported no Xid.";
  return fmt::format("Xids could not be read ({}); dmesg may show them.", seen.problem);
}

}  // namespace hpinfer::ranks
