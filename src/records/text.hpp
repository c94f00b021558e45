// Wording that messages and reports share.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hpinfer::records {

/// In lower case, and without the `ignored` characters.
std::string folded(std::string_view text, std::string_view ignored = "");

/// Empty pieces count too.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Without the folders or the publisher before it, and without a final slash.
std::string last_part(std::string_view path);

/// The choice with the same letters as `word`, or else the fewest edits from it, whatever the letter case.
/// `choices` is not empty.
std::string nearest(std::string_view word, std::span<const std::string> choices);

/// Where two lists first differ, each one's entry or "nothing". Empty if they are equal.
std::optional<std::pair<std::string, std::string>> first_difference(std::span<const std::string> one,
                                                                    std::span<const std::string> other);

/// "1.34 GB", in powers of 1000.
std::string format_bytes(double bytes);
std::string format_bytes(std::integral auto bytes) { return format_bytes(static_cast<double>(bytes)); }

/// "74.5 GiB". A GPU that is sold with 80 GB has 80 of these, so its memory is told in them.
std::string format_gpu_bytes(std::size_t bytes);

/// "45 s", "3 min 20 s" or "2 h 05 min".
std::string format_duration(double seconds);

/// "gpu[001-004,009],login1", as Slurm takes it. Each host once, in order.
std::string host_list(std::span<const std::string> hosts);

/// "2026-01-31T12:00:00.000Z"
std::string format_utc(std::chrono::system_clock::time_point time);
inline std::string utc_now() { return format_utc(std::chrono::system_clock::now()); }

}  // namespace hpinfer::records
