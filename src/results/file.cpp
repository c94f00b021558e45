#include "results/file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "records/errors.hpp"
#include "results/hdf5.hpp"
#include "results/layout.hpp"

namespace hpinfer::results {
namespace {

namespace fs = std::filesystem;

constexpr const char* format_name = "hpinfer result";

void check_format(const Group& root, const fs::path& path) {
  const auto version = root.attribute<std::int64_t>("format_version");
  if (root.attribute<std::string>("format") != format_name || !version)
    refuse_file(path, "this is an HDF5 file, but not an hpinfer result");
  if (*version > records::current_format_version) {
    refuse_file(path,
                fmt::format("its format version is {}, and this hpinfer reads up to {}; use a newer hpinfer",
                            *version, records::current_format_version));
  }
}

}  // namespace

GrowingFile::GrowingFile() = default;
GrowingFile::~GrowingFile() = default;

void GrowingFile::add_new_runs(const JobResult& result, const Heartbeat& heartbeat) {
  // An image with half a run in it must not outlast an exception.
  std::unique_ptr<Hdf5Image> image = std::move(image_);
  if (!image) {
    image = std::make_unique<Hdf5Image>();
    image->root().add_attribute<std::string>("format", format_name);
  }
  write_new_runs(image->root(), result, heartbeat);
  image_ = std::move(image);
}

void GrowingFile::save(const JobResult& result, const fs::path& path, const Heartbeat& heartbeat) {
  add_new_runs(result, heartbeat);
  write_job(image_->root(), result);
  replace_file(path, image_->bytes(), heartbeat);
}

void save(const JobResult& result, const fs::path& path) {
  GrowingFile().save(result, path, [] {});
}

JobResult load(const fs::path& path, const Heartbeat& heartbeat) {
  if (access(path.c_str(), R_OK) != 0)
    refuse_file(path, "cannot read it: " + std::generic_category().message(errno));
  if (!fs::is_regular_file(path)) refuse_file(path, "this is not a regular file");
  if (!starts_as_hdf5(path)) refuse_file(path, "this is not an HDF5 file, so not an hpinfer result");
  JobResult result;
  // What a heartbeat throws, such as a stop, says nothing of the file.
  bool in_heartbeat = false;
  const auto beat = [&] {
    in_heartbeat = true;
    heartbeat();
    in_heartbeat = false;
  };
  try {
    read_hdf5(path, [&](const Group& root) {
      check_format(root, path);
      result = read_result(root, beat);
    });
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    if (in_heartbeat) throw;
    refuse_file(path, fmt::format("the file is truncated or damaged ({})", error.what()));
  }
  return result;
}

}  // namespace hpinfer::results
