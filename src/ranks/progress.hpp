#pragma once

#include <optional>
#include <string>

namespace hpinfer::ranks {

struct ProgressState {
  double elapsed_s = 0;
  double planned_s = 0;
  double samples_per_s = 0;
  std::optional<double> p99_ms;
  std::optional<double> utilisation;
  std::optional<double> watts;
};

/// Tells standard error how a job is getting on: with a bar on a terminal, and sparse lines in a log.
class Progress {
 public:
  /// All ranks but one are silent.
  explicit Progress(bool speaks);

  void say(const std::string& line);
  /// Begins a run. A log gets no lines about a short one.
  void begin(std::string label);
  [[nodiscard]] bool due(double elapsed_s, double planned_s) const;
  void show(const ProgressState& state);

 private:
  void write(const std::string& line, bool stays);

  bool speaks_;
  bool terminal_;
  bool bar_shown_ = false;
  std::string label_;
  double shown_at_s_ = 0;
};

}  // namespace hpinfer::ranks
