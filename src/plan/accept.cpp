#include "plan/accept.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "records/key_values.hpp"

namespace hpinfer::plan {
namespace {

using records::parse_real;
using Text = std::string_view;

/// A limit on a figure, which a deck writes in a handier unit than the result's.
struct Floor {
  Text name;
  Text unit;
  double scale;
  std::optional<double> AcceptSettings::* member;
  std::optional<Probe> measured_by;
};

constexpr auto floors = std::to_array<Floor>({
    {"min_gemm_tflops", "TFLOP/s", 1, &AcceptSettings::min_gemm_tflop_per_s, Probe::gemm},
    {"min_fp64_tflops", "TFLOP/s", 1, &AcceptSettings::min_fp64_tflop_per_s, Probe::gemm},
    {"min_memory_gb_per_s", "GB/s", 1e9, &AcceptSettings::min_memory_bytes_per_s, Probe::memory},
    {"min_host_device_gb_per_s", "GB/s", 1e9, &AcceptSettings::min_host_device_bytes_per_s,
     Probe::host_device},
    {"min_link_gb_per_s", "GB/s", 1e9, &AcceptSettings::min_link_bytes_per_s, Probe::links},
    {"max_link_latency_us", "microseconds", 1e-3, &AcceptSettings::max_link_latency_ms, Probe::links},
    {"min_all_reduce_gb_per_s", "GB/s", 1e9, &AcceptSettings::min_all_reduce_bytes_per_s, Probe::collectives},
    {"min_rserve_tflops", "TFLOP/s", 1, &AcceptSettings::min_rserve_tflop_per_s, std::nullopt},
});

double share(Text text) { return parse_real(text, 0.001, 1, "a share (0.1 is 10%)"); }

void require(AcceptSettings& accept, Text text) {
  const auto known = spellings(records::Check{});
  const std::vector<std::string> names(known.begin(), known.end());
  accept.require.push_back(names.at(records::parse_choice(text, names, "check")));
}

struct Setting {
  Text name;
  void (*apply)(AcceptSettings&, Text);
};

constexpr auto other_keys = std::to_array<Setting>({
    {"peer_gap", [](AcceptSettings& accept, Text text) { accept.peer_gap = share(text); }},
    {"baseline_gap", [](AcceptSettings& accept, Text text) { accept.baseline_gap = share(text); }},
    {"drift", [](AcceptSettings& accept, Text text) { accept.drift = share(text); }},
    {"gemm_share", [](AcceptSettings& accept, Text text) { accept.gemm_share = share(text); }},
    {"memory_share", [](AcceptSettings& accept, Text text) { accept.memory_share = share(text); }},
    {"link_share", [](AcceptSettings& accept, Text text) { accept.link_share = share(text); }},
    {"gpus_per_node",
     [](AcceptSettings& accept, Text text) {
       accept.gpus_per_node = records::parse_integer(text, 1, 1024, "a count");
     }},
    {"baseline", [](AcceptSettings& accept, Text text) { accept.baseline = text; }},
    {"require", require},
});

constexpr Text model_floors = "min_samples_per_s";

std::vector<std::string> key_names() {
  std::vector<std::string> names;
  names.reserve(std::size(other_keys) + std::size(floors) + 1);
  for (const Setting& setting : other_keys) names.emplace_back(setting.name);
  for (const Floor& floor : floors) names.emplace_back(floor.name);
  names.emplace_back(model_floors);
  return names;
}

void apply(AcceptSettings& accept, std::size_t key, Text model, Text text) {
  if (text.empty()) throw BadValue("the value is empty");
  if (key < other_keys.size()) {
    other_keys.at(key).apply(accept, text);
  } else if (key < other_keys.size() + floors.size()) {
    const Floor& floor = floors.at(key - other_keys.size());
    accept.*floor.member = floor.scale * parse_real(text, 1e-6, 1e12, floor.unit);
  } else {
    accept.model_floors.push_back({std::string(model), parse_real(text, 1e-6, 1e12, "samples/s")});
  }
}

}  // namespace

AcceptSettings parse_accept(const std::vector<AcceptEntry>& entries) {
  const std::vector<std::string> names = key_names();
  AcceptSettings accept;
  std::map<std::string, std::string> origins;
  for (const auto& [name, entry] : entries) {
    std::string origin = entry.origin;
    try {
      const std::size_t dot = name.find('.');
      const std::size_t key = records::parse_choice(name.substr(0, dot), names, "key of [accept]");
      const std::string model = dot == std::string::npos ? "" : name.substr(dot + 1);
      if (model.empty() == (names[key] == model_floors)) {
        throw BadValue(model.empty() ? "give a floor for each model, as in min_samples_per_s.resnet50 = 20000"
                                     : "expected a value, not a table");
      }
      if (const auto [first, is_new] = origins.try_emplace(names[key] + model, origin); !is_new)
        throw BadValue(fmt::format("this key is given twice (first at {})", first->second));
      if (entry.values.size() != 1 && names[key] != "require")
        throw BadValue("expected one value, not a list");
      for (const Value& value : entry.values) {
        origin = value.origin;
        apply(accept, key, model, value.text);
      }
    } catch (const BadValue& problem) {
      fail(origin, problem.what());
    }
  }
  return accept;
}

std::vector<std::string> unmeasured_floors(const AcceptSettings& accept, const std::vector<Test>& tests) {
  std::vector<std::string> warnings;
  const auto warn_unless = [&](const auto& measures, Text floor, Text lacking) {
    if (std::ranges::any_of(tests, measures, &Test::settings)) return;
    warnings.push_back(
        fmt::format("[accept] {}: the job has no {}, so the verdict will be INCOMPLETE", floor, lacking));
  };
  for (const Floor& floor : floors) {
    if (!(accept.*floor.member) || !floor.measured_by) continue;
    warn_unless([&](const TestSettings& test) { return test.probe == floor.measured_by; }, floor.name,
                fmt::format("{} probe", name_of(*floor.measured_by)));
  }
  for (const records::ModelFloor& floor : accept.model_floors) {
    warn_unless([&](const TestSettings& test) { return test.model == floor.model && test.rates_devices(); },
                fmt::format("{}.{}", model_floors, floor.model),
                "Offline test of that model with placement local");
  }
  return warnings;
}

}  // namespace hpinfer::plan
