// The seeded requests that a language model is sent.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "inputs/trace_summary.hpp"
#include "models/decoder.hpp"
#include "models/samples.hpp"
#include "records/settings.hpp"

namespace hpinfer::models {

/// A kind of traffic. The means of its lengths are met by a `SamplePool`, short check samples included.
struct TextWorkload {
  Deciles prompt{};
  Deciles output{};
  load::Bounds server;
  std::optional<load::Bounds> interactive;
};

/// Llama 2 70B's: prompts of 225 tokens on average, and 294 out.
inline constexpr TextWorkload chat_workload{.prompt = {24, 58, 80, 103, 128, 158, 196, 250, 337, 520, 1024},
                                            .output = {8, 74, 118, 158, 198, 240, 288, 346, 426, 576, 1024},
                                            .server = {.ttft_ms = 2000, .tpot_ms = 200},
                                            .interactive = load::Bounds{.ttft_ms = 450, .tpot_ms = 40}};

/// Llama 3.1 8B's: 800 in, and 128 out.
inline constexpr TextWorkload news_workload{
    .prompt = {96, 340, 465, 570, 672, 775, 890, 1025, 1194, 1465, 2048},
    .output = fixed_length(128),
    .server = {.ttft_ms = 2000, .tpot_ms = 100},
    .interactive = load::Bounds{.ttft_ms = 500, .tpot_ms = 30}};

/// Llama 3.1 405B's: 9,400 in, and 685 out.
inline constexpr TextWorkload long_workload{
    .prompt = {1500, 4100, 5800, 7200, 8500, 9700, 10900, 12200, 13800, 16900, 20000},
    .output = {16, 130, 250, 360, 470, 585, 715, 870, 1070, 1390, 2000},
    .server = {.ttft_ms = 6000, .tpot_ms = 175},
    .interactive = load::Bounds{.ttft_ms = 4500, .tpot_ms = 80}};

/// 950 in, and 69 out.
inline constexpr TextWorkload gptj_workload{
    .prompt = {141, 450, 600, 725, 845, 965, 1095, 1245, 1425, 1682, 1919},
    .output = {30, 41, 48, 54, 60, 66, 72, 79, 89, 102, 128},
    .server = {.latency_ms = 20'000}};

/// 64 in, and 16 out.
inline constexpr TextWorkload tiny_workload{.prompt = {8, 26, 36, 44, 52, 60, 68, 77, 88, 106, 160},
                                            .output = fixed_length(16),
                                            .server = chat_workload.server,
                                            .interactive = chat_workload.interactive};

/// What `input_tokens` and `output_tokens` allow. A trace's lengths are brought within it.
inputs::LengthLimits length_limits(const TestSettings& settings);

class TextRequests {
 public:
  static constexpr int checked_tokens = 4;

  /// Lengths that `settings` fix are taken as they are, and the others shrink if they must, to fit the
  /// context. With real inputs or a trace, the lengths follow theirs. Throws InputError if they do not fit.
  TextRequests(const TextWorkload& workload, const TestSettings& settings, int vocabulary, int context,
               bool trained);

  [[nodiscard]] std::vector<std::byte> sample(int index) const;
  [[nodiscard]] std::vector<std::byte> sample(std::int64_t index, load::Lengths lengths) const;
  [[nodiscard]] std::vector<std::byte> check_sample(int index) const;

  [[nodiscard]] std::size_t max_bytes() const;
  [[nodiscard]] int longest_prompt() const { return std::max(prompt_.back(), longest_traced_prompt_); }
  /// Prompt and output together.
  [[nodiscard]] int longest_request() const;
  [[nodiscard]] int typical_prompt() const;
  [[nodiscard]] int typical_output() const;
  [[nodiscard]] int forced_tokens() const;

 private:
  /// False if the test has no trace, or takes only its times.
  bool take_lengths_of_trace(const TestSettings& settings, int context);
  void take_lengths_of(const TestSettings& settings, const Deciles& own_output, int context);
  [[nodiscard]] int check_sample_prompt() const;
  [[nodiscard]] std::vector<std::byte> request(kernels::RandomKey key, int prompt, int output,
                                               int forced) const;

  Deciles prompt_;
  Deciles output_;
  int longest_traced_prompt_ = 0;
  int longest_traced_request_ = 0;
  std::int64_t seed_;
  int vocabulary_;
  bool trained_;
  bool has_users_lengths_;
};

}  // namespace hpinfer::models
