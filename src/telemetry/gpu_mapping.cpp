#include "telemetry/gpu_mapping.hpp"

#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "records/errors.hpp"
#include "records/key_values.hpp"
#include "records/text.hpp"

namespace hpinfer::telemetry {
namespace {

using Gpus = std::span<const kernels::DeviceInfo>;
using records::folded;

bool is_uuid(const std::string& entry) { return entry.starts_with("gpu-") || entry.starts_with("mig-"); }

bool is_ordinal(const std::string& entry) {
  return !entry.empty() && entry.size() < 10 && entry.find_first_not_of("0123456789") == std::string::npos;
}

[[noreturn]] void refuse(Gpus visible, std::string_view entry, std::string_view why) {
  std::vector<std::string> choices;
  for (const auto& gpu : visible) choices.push_back(fmt::format("{} ({})", choices.size(), gpu.uuid));
  throw InputError(
      fmt::format("devices: \"{}\" {}; the visible GPUs are {}", entry, why, fmt::join(choices, ", ")));
}

int find_gpu(Gpus visible, const std::string& written) {
  const auto entry = folded(written);
  std::vector<int> matches;
  for (int ordinal = 0; ordinal < std::ssize(visible); ++ordinal) {
    if (is_uuid(entry) ? folded(visible[ordinal].uuid).starts_with(entry) : std::stoi(entry) == ordinal)
      matches.push_back(ordinal);
  }
  if (matches.size() == 1) return matches.front();
  refuse(visible, written,
         matches.empty() ? "names no GPU that this rank can see" : "fits more than one GPU");
}

}  // namespace

int choose_gpu(Gpus visible, int local_rank, std::string_view devices) {
  if (visible.empty()) throw InputError("no GPU is visible to this rank");
  if (records::trim(devices).empty()) return local_rank % static_cast<int>(visible.size());
  const auto entries = records::split_commas(devices);
  for (const auto& written : entries) {
    const auto entry = folded(written);
    if (!is_ordinal(entry) && !is_uuid(entry))
      refuse(visible, written, "is neither an ordinal nor a UUID that starts with GPU- or MIG-");
  }
  // Only this rank's entry has to be visible: a launcher may hide the other ranks' GPUs.
  return find_gpu(visible, entries[local_rank % entries.size()]);
}

}  // namespace hpinfer::telemetry
