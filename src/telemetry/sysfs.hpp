// Reading the kernel's one-line files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "inputs/input_file.hpp"

namespace hpinfer::telemetry {

/// Where the machine is read from.
struct Sources {
  std::filesystem::path root = "/";  ///< holds sys/, proc/ and dev/
  std::string nvml_library = "libnvidia-ml.so.1";
};

/// A number, or why there is none.
struct Reading {
  std::optional<double> value;
  std::string problem;

  [[nodiscard]] Reading times(double factor) const { return value ? Reading{*value * factor, {}} : *this; }
};

/// The number that a file starts with.
Reading read_number(const std::filesystem::path& file);

using inputs::first_line;
using inputs::lines_if_readable;

/// Sorted; empty if the folder cannot be read.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

}  // namespace hpinfer::telemetry
