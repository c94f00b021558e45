// MLPerf's user.conf: lines of `model.scenario.key = value`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/section.hpp"
#include "records/settings.hpp"

namespace hpinfer::plan {

constexpr std::size_t max_user_conf_bytes = 1U << 20U;

/// The text of a file or a pipe. Throws InputError.
std::string read_user_conf(const std::string& path);

class UserConf {
 public:
  struct Line {
    std::size_t number = 0;
    std::string origin;  ///< "user.conf:3: bert.Server.target_qps = 1900"
    std::string model;
    std::string scenario;
    std::string key;
    double value = 0;
    bool differs_in_loadgen = false;  ///< LoadGen would skip it, refuse it or read another number
  };

  /// Throws InputError at the first line that is neither a setting nor a comment.
  UserConf(std::string path, std::string_view text);

  /// The line that holds for `key`, by LoadGen's precedence, or null. `models`: its names, the best first.
  [[nodiscard]] const Line* find(std::span<const std::string> models, Scenario scenario,
                                 std::string_view key) const;

  /// What the file sets for a test of a model, in our keys and units. Of `test`, only the model, the scenario
  /// and `bounds` count. Throws InputError if a value is out of range.
  Section settings_for(const TestSettings& test, bool language_model);

  /// On the lines that changed none of the tests asked about so far, and those that LoadGen reads otherwise.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  /// What became of a line. Over several tests, the last in this order counts.
  enum class Fate : std::uint8_t { for_other_tests, replaced, unused, used };
  struct Outcome {
    Fate fate = Fate::for_other_tests;
    std::string why;
  };

  void read_line(std::size_t number, std::string_view text);
  void record(const Line& line, Fate fate, std::string why = {});

  std::string path_;
  std::vector<Line> lines_;
  std::vector<Outcome> outcomes_;     ///< by line
  std::vector<std::string> ignored_;  ///< warnings on lines that no test could use
};

/// The names under which a user.conf speaks of a test's model, the best first.
std::vector<std::string> mlperf_model_names(const TestSettings& test);

}  // namespace hpinfer::plan
