// Writing a file so that it is always whole: the old one, or the new one.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <stdexcept>
#include <string_view>

namespace hpinfer::results {

/// Is called now and then during long work.
using Heartbeat = std::function<void()>;

/// Where a write to `path` lands. Symbolic links are followed, also to a file that is not there yet.
std::filesystem::path target_of(const std::filesystem::path& path);

/// Throws InputError unless `replace_file` could write there, and would replace nothing unasked.
void check_writable(const std::filesystem::path& path, bool overwrite);

/// In one step. On failure it throws std::runtime_error and leaves the last file whole.
void replace_file(
    const std::filesystem::path& path, std::span<const std::byte> bytes, const Heartbeat& heartbeat = [] {});
void save_text(std::string_view text, const std::filesystem::path& path);

/// Throws an InputError that starts with the path.
[[noreturn]] void refuse_file(const std::filesystem::path& path, std::string_view why);

}  // namespace hpinfer::results
