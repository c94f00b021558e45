#include "results/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <span>
#include <system_error>

#include "records/errors.hpp"
#include "results/hdf5.hpp"
#include "results/layout.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

namespace fs = std::filesystem;

constexpr const char* format_name = "hpinfer result";

void check_errno(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

[[noreturn]] void refuse(const fs::path& path, std::string_view why) {
  throw InputError(printable(fmt::format("{}: {}", path.string(), why)));
}

/// A link to a result stays a link.
fs::path target_of(const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); }

/// A new file beside `target`, which is removed again unless it has replaced it.
class Draft {
 public:
  explicit Draft(fs::path target)
      : target_(std::move(target)),
        path_(target_.parent_path() /
              fmt::format(".hpinfer-{}-{:08x}.tmp", getpid(), std::random_device()())),
        file_(std::fopen(path_.c_str(), "wbxe"), std::fclose) {
    check_errno(file_ != nullptr);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  void write(std::span<const std::byte> bytes) {
    check_errno(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
    check_errno(std::fflush(file_.get()) == 0);
    check_errno(fsync(fileno(file_.get())) == 0);
    check_errno(std::fclose(file_.release()) == 0);
  }

  void replace_target() const {
    fs::rename(path_, target_);
    // Makes the new name durable too, on the file systems that let a folder be synchronised.
    if (const File folder(std::fopen(target_.parent_path().c_str(), "re"), std::fclose); folder)
      fsync(fileno(folder.get()));
  }

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  fs::path target_;
  fs::path path_;
  File file_;
};

void replace_file(const fs::path& path, std::span<const std::byte> bytes) {
  try {
    Draft draft(target_of(path));
    draft.write(bytes);
    draft.replace_target();
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("cannot save {}: {}", path.string(), error.code().message()));
  }
}

void check_replaceable(const fs::path& path, bool overwrite) {
  const auto status = fs::status(path);
  if (fs::is_directory(status) || !path.has_filename())
    refuse(path, "this names a folder; name a file in it");
  if (!fs::exists(status)) return;
  if (!fs::is_regular_file(status)) refuse(path, "this is not a regular file");
  if (!overwrite) refuse(path, "the file exists; choose another name, or give --overwrite to replace it");
  check_errno(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
}

void check_format(const Group& root, const fs::path& path) {
  const auto version = root.attribute<std::int64_t>("format_version");
  if (root.attribute<std::string>("format") != format_name || !version)
    refuse(path, "this is an HDF5 file, but not an hpinfer result");
  if (*version > records::current_format_version) {
    refuse(path, fmt::format("its format version is {}, and this hpinfer reads up to {}; use a newer hpinfer",
                             *version, records::current_format_version));
  }
}

}  // namespace

void check_writable(const fs::path& path, bool overwrite) {
  if (path.empty()) throw InputError("the name of the result file is empty");
  try {
    check_replaceable(path, overwrite);
    const auto target = target_of(path);
    if (!fs::is_directory(target.parent_path()))
      refuse(path, fmt::format("there is no folder {}", target.parent_path().string()));
    // Only a real write shows a full disk or a spent quota.
    Draft(target).write(std::vector<std::byte>(4096));
  } catch (const std::system_error& error) {
    refuse(path, "cannot write there: " + error.code().message());
  }
}

void save(const JobResult& result, const fs::path& path) {
  const auto image = make_hdf5([&](const Group& root) {
    root.add_attribute<std::string>("format", format_name);
    write_result(root, result);
  });
  replace_file(path, image);
}

void save_text(std::string_view text, const fs::path& path) {
  replace_file(path, std::as_bytes(std::span(text)));
}

JobResult load(const fs::path& path) {
  if (access(path.c_str(), R_OK) != 0)
    refuse(path, "cannot read it: " + std::generic_category().message(errno));
  if (!fs::is_regular_file(path)) refuse(path, "this is not a regular file");
  if (!starts_as_hdf5(path)) refuse(path, "this is not an HDF5 file, so not an hpinfer result");
  JobResult result;
  try {
    read_hdf5(path, [&](const Group& root) {
      check_format(root, path);
      result = read_result(root);
    });
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    refuse(path, fmt::format("the file is truncated or damaged ({})", error.what()));
  }
  return result;
}

}  // namespace hpinfer::results
