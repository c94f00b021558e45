#include "workloads/tuning_cache.hpp"

#include <fmt/ranges.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "kernels/random.hpp"
#include "ranks/build_info.hpp"
#include "results/file.hpp"

namespace hpinfer::workloads {
namespace {

namespace fs = std::filesystem;

std::string file_name(kernels::Backend& backend, const std::string& subject) {
  const kernels::DeviceInfo& device = backend.device().info();
  // The warnings name the families of plans that are switched off.
  std::string identity = fmt::format("{} {} {} {} {}", subject, device.name, device.processors,
                                     backend.libraries(), backend.warnings());
  for (const Property& property : ranks::build_info()) identity += property.value;
  return fmt::format("plans-{:016x}.json", kernels::random_key(0, identity).bits);
}

kernels::TuningTable read_plans(const fs::path& file) {
  try {
    return nlohmann::json::parse(std::ifstream(file)).get<kernels::TuningTable>();
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

}  // namespace

fs::path cache_folder() {
  if (const char* const own = std::getenv("HPINFER_CACHE")) return own;
  const char* const caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches != '\0') return fs::path(caches) / "hpinfer";
  const char* const home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/hpinfer" : fs::path();
}

TuningCache::TuningCache(const fs::path& folder, kernels::Backend& backend, const std::string& subject)
    : backend_(backend) {
  if (folder.empty()) return;
  file_ = folder / file_name(backend, subject);
  on_file_ = read_plans(file_);
  for (const auto& plan : on_file_) added_ |= backend.tuning().insert(plan).second;
}

void TuningCache::save() const {
  if (file_.empty() || backend_.tuning() == on_file_) return;
  try {
    fs::create_directories(file_.parent_path());
    results::save_text(nlohmann::json(backend_.tuning()).dump(1), file_);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the next job tunes again
  }
}

}  // namespace hpinfer::workloads
