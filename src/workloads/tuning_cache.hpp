// Keeps the plans that tuning chose from one job to the next.
#pragma once

#include <filesystem>
#include <string>

#include "kernels/backend.hpp"

namespace hpinfer::workloads {

/// HPINFER_CACHE, or else hpinfer/ in the user's cache folder. Empty if there is to be no cache.
std::filesystem::path cache_folder();

/// A file of `folder` for each kind of device, set of libraries, build and `subject`. If the file
/// cannot be read or written, hpinfer tunes without it.
class TuningCache {
 public:
  /// Adds the file's plans to the backend's.
  TuningCache(const std::filesystem::path& folder, kernels::Backend& backend, const std::string& subject);

  /// Whether the file had plans that the backend lacked.
  [[nodiscard]] bool is_from_earlier_job() const { return added_; }
  /// If the backend has plans that the file lacks.
  void save() const;

 private:
  kernels::Backend& backend_;
  std::filesystem::path file_;
  kernels::TuningTable on_file_;
  bool added_ = false;
};

}  // namespace hpinfer::workloads
