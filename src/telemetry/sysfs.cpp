#include "telemetry/sysfs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <sstream>
#include <system_error>

namespace hpinfer::telemetry {

Reading read_number(const std::filesystem::path& file) {
  errno = 0;
  std::istringstream stream(first_line(file));
  if (double value = 0; stream >> value) return {value, {}};
  const auto cause = errno != 0 ? std::generic_category().message(errno) : "it holds no number";
  return {std::nullopt, fmt::format("cannot read {}: {}", file.string(), cause)};
}

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::error_code unreadable;
  std::vector<std::filesystem::path> entries(std::filesystem::directory_iterator(folder, unreadable), {});
  std::ranges::sort(entries);
  return entries;
}

}  // namespace hpinfer::telemetry
