#include "models/mapped_file.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "records/errors.hpp"

namespace hpinfer::models {

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  size_ = std::filesystem::file_size(path_, error);
  if (error) reject(error.message());
  if (size_ == 0) reject("the file is empty; download it again");

  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path_.c_str(), "rb"), close);
  void* data = file ? mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0) : MAP_FAILED;
  if (data == MAP_FAILED) reject(std::generic_category().message(errno));
  data_.reset(static_cast<char*>(data), [size = size_](char* mapped) { munmap(mapped, size); });

  if (bytes().starts_with("version https://git-lfs"))
    reject("this is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder");
}

void MappedFile::reject(std::string_view cause) const {
  throw InputError(fmt::format("{}: {}", path_.string(), cause));
}

}  // namespace hpinfer::models
