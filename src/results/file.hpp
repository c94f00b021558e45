// The HDF5 result file, as docs/reference/results.md lays it out. Call these from one thread at a time.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "records/result.hpp"
#include "results/whole_file.hpp"

namespace hpinfer::results {

class Hdf5Image;

/// For a result that is saved again and again while runs are appended to it. Each run is encoded only once.
class GrowingFile {
 public:
  GrowingFile();
  ~GrowingFile();
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;

  /// Encodes them now, which makes the next save short.
  void add_new_runs(const JobResult& result, const Heartbeat& heartbeat);
  /// As `replace_file` does.
  void save(const JobResult& result, const std::filesystem::path& path, const Heartbeat& heartbeat);

 private:
  std::unique_ptr<Hdf5Image> image_;
};

void save(const JobResult& result, const std::filesystem::path& path);

/// Throws InputError for a file that is missing, foreign, damaged or of a newer format.
JobResult load(const std::filesystem::path& path, const Heartbeat& heartbeat = [] {});

/// "1.14.6"
std::string hdf5_version();

}  // namespace hpinfer::results
