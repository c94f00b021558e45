#include "results/whole_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>
#include <vector>

#include "records/errors.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

namespace fs = std::filesystem;

void check_errno(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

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

  void write(std::span<const std::byte> bytes, const Heartbeat& heartbeat) {
    constexpr std::size_t piece_bytes = 32U << 20U;
    for (; !bytes.empty(); heartbeat()) {
      const std::size_t size = std::min(bytes.size(), piece_bytes);
      check_errno(std::fwrite(bytes.data(), 1, size, file_.get()) == size);
      check_errno(std::fflush(file_.get()) == 0);
      check_errno(fsync(fileno(file_.get())) == 0);
      bytes = bytes.subspan(size);
    }
    check_errno(std::fclose(file_.release()) == 0);
  }

  void replace_target() const {
    // A private file stays private, on the file systems that have permissions.
    std::error_code absent;
    if (const auto old = fs::status(target_, absent); !absent)
      fs::permissions(path_, old.permissions(), absent);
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

void check_replaceable(const fs::path& path, bool overwrite) {
  const auto status = fs::status(path);
  if (fs::is_directory(status) || !path.has_filename())
    refuse_file(path, "this names a folder; name a file in it");
  if (!fs::exists(status)) return;
  if (!fs::is_regular_file(status)) refuse_file(path, "this is not a regular file");
  if (!overwrite)
    refuse_file(path, "the file exists; choose another name, or give --overwrite to replace it");
  check_errno(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
}

}  // namespace

void refuse_file(const fs::path& path, std::string_view why) {
  throw InputError(printable(fmt::format("{}: {}", path.string(), why)));
}

fs::path target_of(const fs::path& path) {
  fs::path target = fs::weakly_canonical(fs::absolute(path));
  // That leaves a link without a target as it is, and throws for a loop.
  while (fs::is_symlink(target))
    target = fs::weakly_canonical(target.parent_path() / fs::read_symlink(target));
  return target;
}

void check_writable(const fs::path& path, bool overwrite) {
  if (path.empty()) throw InputError("the name of the result file is empty");
  try {
    check_replaceable(path, overwrite);
    const auto target = target_of(path);
    if (!fs::is_directory(target.parent_path()))
      refuse_file(path, fmt::format("there is no folder {}", target.parent_path().string()));
    // Only a real write shows a full disk or a spent quota.
    Draft(target).write(std::vector<std::byte>(4096), [] {});
  } catch (const std::system_error& error) {
    refuse_file(path, "cannot write there: " + error.code().message());
  }
}

void replace_file(const fs::path& path, std::span<const std::byte> bytes, const Heartbeat& heartbeat) {
  try {
    Draft draft(target_of(path));
    draft.write(bytes, heartbeat);
    draft.replace_target();
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("cannot save {}: {}", path.string(), error.code().message()));
  }
}

void save_text(std::string_view text, const fs::path& path) {
  replace_file(path, std::as_bytes(std::span(text)));
}

}  // namespace hpinfer::results
