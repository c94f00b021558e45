// The HDF5 result file, as docs/reference/results.md lays it out. Call these from one thread at a time.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "records/result.hpp"

namespace hpinfer::results {

/// Throws InputError unless `save` could write there, and would replace nothing unasked.
void check_writable(const std::filesystem::path& path, bool overwrite);

/// Replaces the file in one step. On failure it throws std::runtime_error and leaves the last file whole.
void save(const JobResult& result, const std::filesystem::path& path);
void save_text(std::string_view text, const std::filesystem::path& path);

/// Throws InputError for a file that is missing, foreign, damaged or of a newer format.
JobResult load(const std::filesystem::path& path);

/// "1.14.6"
std::string hdf5_version();

}  // namespace hpinfer::results
