#include "ranks/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "records/console.hpp"
#include "records/text.hpp"

namespace hpinfer::ranks {
namespace {

bool launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

/// mpirun hands a rank pipes or terminals of its own, so what counts is where mpirun itself writes.
bool watched_on_terminal() {
  if (!launched()) return isatty(STDERR_FILENO) != 0;
  std::error_code unreadable;
  const std::string target =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", getppid()), unreadable).string();
  return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
}

std::string figures(const ProgressState& state) {
  std::string text = fmt::format("{}, {} left | rank 0: {:.{}f}/s", records::format_duration(state.elapsed_s),
                                 records::format_duration(std::max(state.planned_s - state.elapsed_s, 0.0)),
                                 state.samples_per_s, state.samples_per_s < 100 ? 1 : 0);
  if (state.p99_ms) text += fmt::format(", p99 {:.{}f} ms", *state.p99_ms, *state.p99_ms < 100 ? 1 : 0);
  if (state.utilisation) text += fmt::format(", {:.0f}% busy", 100 * *state.utilisation);
  if (state.watts) text += fmt::format(", {:.0f} W", *state.watts);
  return text;
}

}  // namespace

Progress::Progress(bool speaks) : speaks_(speaks), terminal_(speaks && watched_on_terminal()) {}

void Progress::say(const std::string& line) { write(line, true); }

void Progress::begin(std::string label) {
  label_ = std::move(label);
  shown_at_s_ = 0;
}

bool Progress::due(double elapsed_s, double planned_s) const {
  const double gap_s = terminal_ ? 0.25 : std::clamp(planned_s / 5, 10.0, 300.0);
  return speaks_ && elapsed_s >= shown_at_s_ + gap_s;
}

void Progress::show(const ProgressState& state) {
  shown_at_s_ = state.elapsed_s;
  if (!terminal_) {
    say(fmt::format("    {} {}", label_, figures(state)));
    return;
  }
  constexpr double width = 12;
  const std::string filled(static_cast<std::size_t>(width * std::min(state.elapsed_s / state.planned_s, 1.0)),
                           '#');
  write(fmt::format("{} [{:.<12}] {}", label_, filled, figures(state)), false);
}

void Progress::write(const std::string& line, bool stays) {
  if (!speaks_) return;
  // Launchers pass on whole lines only, so the bar is a line, kept from wrapping, that the next one replaces.
  const char* const erase_bar = std::exchange(bar_shown_, !stays) ? "\x1b[1A\x1b[2K" : "";
  records::say(erase_bar + (stays ? line : fmt::format("\x1b[?7l{}\x1b[?7h", line)));
}

}  // namespace hpinfer::ranks
