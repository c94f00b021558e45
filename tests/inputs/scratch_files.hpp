#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "records/errors.hpp"

namespace hpinfer::inputs {

inline auto refuses(const std::string& cause) {
  return testing::ThrowsMessage<records::InputError>(testing::HasSubstr(cause));
}

class ScratchFiles : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(root_); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  std::filesystem::path write(const std::string& name, const std::string& bytes = "") {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::filesystem::remove(root_ / name);  // some file systems flush a file when it is overwritten
    std::ofstream(root_ / name, std::ios::binary) << bytes;
    return root_ / name;
  }

  const std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / fmt::format("hpinfer-inputs-{}", getpid());
};

}  // namespace hpinfer::inputs
