// What the scores ask of each class: docs/reference/rules.md.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "records/score.hpp"

namespace hpinfer::verdict {

/// A model, with its bounds at p99.
struct ScoredWorkload {
  std::string_view model;
  std::optional<double> latency_ms;
  std::optional<double> ttft_ms;
  std::optional<double> tpot_ms;
};

inline constexpr std::size_t scored_models = 3;

struct ClassRules {
  records::ScoreClass name;
  double duration_s;
  int widest_bits;
  std::array<ScoredWorkload, scored_models> workloads;
  ScoredWorkload span;  ///< of Rspan
};

inline constexpr ClassRules full_class{
    .name = records::ScoreClass::full,
    .duration_s = 600,
    .widest_bits = 16,
    .workloads = {{{.model = "resnet50", .latency_ms = 15},
                   {.model = "bert-large", .latency_ms = 130},
                   {.model = "llama3.1-8b", .ttft_ms = 2000, .tpot_ms = 100}}},
    .span = {.model = "qwen3-235b-a22b", .ttft_ms = 2000, .tpot_ms = 100}};

inline constexpr ClassRules small_class{
    .name = records::ScoreClass::small,
    .duration_s = 15,
    .widest_bits = 32,
    .workloads = {{{.model = "resnet50", .latency_ms = 3000},
                   {.model = "bert-mini", .latency_ms = 1000},
                   {.model = "llama-tiny", .ttft_ms = 2000, .tpot_ms = 200}}},
    .span = {.model = "moe-tiny", .ttft_ms = 2000, .tpot_ms = 200}};

/// In an official Rspan, every expert group spans at least this many.
inline constexpr int least_span_nodes = 2;

}  // namespace hpinfer::verdict
