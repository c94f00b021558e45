// Times one layer of a mixture of experts, and compares it with TensorRT-LLM's published times on an H100.
//
// Those are of TensorRT-LLM 1.3.0rc20 with its CUTLASS kernels, from NVIDIA's AIConfigurator:
// github.com/ai-dynamo/aiconfigurator at 095f58a, in systems/data/h100_sxm/moe. Its routings are close to
// ours but not the same, which matters at 16 and 64 tokens, where they decide how many experts are read.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "benchmarks/mixture_layer.hpp"

namespace {

using namespace hpinfer::benchmarks;
using hpinfer::kernels::Backend;
using hpinfer::kernels::DataType;

constexpr MixtureShape qwen{"qwen3-30b-a3b", 2048, 768, 128, 8};
constexpr MixtureShape mixtral{"mixtral-8x7b", 4096, 14336, 8, 2};
constexpr std::array shapes{qwen, mixtral, MixtureShape{"qwen3-235b-a22b", 4096, 1536, 128, 8},
                            MixtureShape{"moe-tiny", 512, 256, 16, 4}};

constexpr std::array published_tokens{1, 16, 64, 256, 2048, 8192};
constexpr std::string_view published_gpu = "H100 80GB HBM3";
constexpr double target_ratio = 1.1;

struct Published {
  std::string_view model;
  DataType precision;
  Draw draw;
  std::array<double, published_tokens.size()> microseconds;
};

constexpr auto published = std::to_array<Published>({
    {qwen.model, DataType::bf16, Draw::balanced, {47, 420, 429, 447, 650, 1466}},
    {qwen.model, DataType::bf16, Draw::skewed, {46, 203, 384, 451, 673, 1618}},
    {qwen.model, DataType::fp8, Draw::balanced, {39, 232, 236, 257, 414, 1118}},
    {mixtral.model, DataType::bf16, Draw::balanced, {262, 962, 969, 1060, 1891, 7147}},
    {mixtral.model, DataType::fp8, Draw::balanced, {143, 481, 499, 545, 1074, 3931}},
});

struct Options {
  std::string backend = "cpu";
  std::vector<std::string> models{std::string(qwen.model), std::string(mixtral.model)};
  std::vector<std::string> precisions;
  std::vector<int> tokens{published_tokens.begin(), published_tokens.end()};
  int repeats = 5;
  int threads = 1;
};

std::optional<double> published_seconds(std::string_view model, DataType precision, Draw draw, int tokens) {
  const auto* const column = std::ranges::find(published_tokens, tokens);
  for (const Published& row : published)
    if (row.model == model && row.precision == precision && row.draw == draw &&
        column != published_tokens.end())
      return 1e-6 * row.microseconds.at(column - published_tokens.begin());
  return std::nullopt;
}

/// Left out, they are the published ones that the device has, or else its default.
std::vector<DataType> precisions_for(const Options& options, const Backend& backend) {
  const std::vector<DataType> native = backend.precisions();
  std::vector<DataType> chosen;
  for (const std::string& name : options.precisions) {
    const auto found = std::ranges::find(native, name, hpinfer::kernels::name_of);
    if (found == native.end()) throw std::runtime_error("this device cannot run " + name);
    chosen.push_back(*found);
  }
  if (!chosen.empty()) return chosen;
  for (const DataType type : {DataType::bf16, DataType::fp8})
    if (std::ranges::count(native, type) > 0) chosen.push_back(type);
  return chosen.empty() ? std::vector{native.front()} : chosen;
}

constexpr auto row_format = "{:<16} {:<5} {:<9} {:>6} {:>8} {:>10} {:>7} {:>8} {:>13} {:>7}\n";

/// Prints a row for each routing and count of tokens, and adds their `ratios` to the published times.
void time_layer(const MixtureShape& shape, DataType precision, const Options& options, Backend& backend,
                std::vector<double>& ratios) {
  MixtureLayer layer(shape, precision, backend);
  for (const Draw draw : {Draw::balanced, Draw::skewed}) {
    for (const int tokens : options.tokens) {
      const auto [seconds, busy_experts] = layer.time(draw, tokens, options.repeats);
      const double bytes = busy_experts * shape.weights_of_one() * size_of(precision);
      const double operations =
          2.0 * tokens * (shape.top_k * shape.weights_of_one() + shape.experts * shape.width);
      const std::optional<double> theirs = published_seconds(shape.model, precision, draw, tokens);
      if (theirs) ratios.push_back(seconds / *theirs);
      const auto fixed = [](double value, int digits) { return fmt::format("{:.{}f}", value, digits); };
      fmt::print(row_format, shape.model, name_of(precision), draw == Draw::balanced ? "balanced" : "skewed",
                 tokens, fixed(busy_experts, 1), fixed(1e6 * seconds, 1), fixed(1e-9 * bytes / seconds, 0),
                 fixed(1e-12 * operations / seconds, 2), theirs ? fixed(1e6 * *theirs, 0) : "-",
                 theirs ? fixed(ratios.back(), 2) : "-");
      std::fflush(stdout);
    }
  }
}

void print_target(const std::vector<double>& ratios, const std::string& device) {
  if (device.find(published_gpu) == std::string::npos || ratios.empty()) {
    fmt::print(
        "\nThe target of {} times TensorRT-LLM's times is not measured: that takes an {} and a published "
        "row.\n",
        target_ratio, published_gpu);
    return;
  }
  fmt::print("\n{} of {} rows are within {} times TensorRT-LLM's times. The worst takes {:.2f} times.\n",
             std::ranges::count_if(ratios, [](double ratio) { return ratio <= target_ratio; }), ratios.size(),
             target_ratio, std::ranges::max(ratios));
}

/// The tuner takes another plan where one of ours is wrong, so no time would show that.
void print_plans(Backend& backend) {
  bool own_dropped = false;
  for (const auto& [key, plan] : backend.tuning()) {
    if (!key.starts_with("experts ")) continue;
    fmt::print("{}: {}\n", key, plan);
    own_dropped |= key.ends_with(" dropped") && plan.find("own ") != std::string::npos;
  }
  if (own_dropped) throw std::runtime_error("the tuner dropped a plan of our own");
}

void run(const Options& options) {
  const auto backend = options.backend == "cuda" ? hpinfer::kernels::open_cuda(0)
                                                 : hpinfer::kernels::open_cpu(options.threads);
  const std::vector<DataType> precisions = precisions_for(options, *backend);
  fmt::print("{}\n", backend->device().info().name);
  fmt::print(row_format, "model", "type", "routing", "tokens", "experts", "us", "GB/s", "TFLOP/s",
             "published us", "ratio");
  std::vector<double> ratios;
  for (const std::string& model : options.models)
    for (const DataType precision : precisions)
      time_layer(*std::ranges::find(shapes, model, &MixtureShape::model), precision, options, *backend,
                 ratios);
  print_target(ratios, backend->device().info().name);
  print_plans(*backend);
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  std::vector<std::string> models(shapes.size());
  std::ranges::transform(shapes, models.begin(), &MixtureShape::model);
  CLI::App app("Times one layer of a mixture of experts: the router, the picks, the experts and their sum.");
  app.add_option("--backend", options.backend)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--model", options.models)->delimiter(',')->check(CLI::IsMember(models));
  app.add_option("--precision", options.precisions, "[bf16 and fp8, where the device has them]")
      ->delimiter(',');
  app.add_option("--tokens", options.tokens)->delimiter(',')->check(CLI::Range(1, 131072));
  app.add_option("--repeats", options.repeats)->check(CLI::Range(1, 1000));
  app.add_option("--threads", options.threads)->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  run(options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return 1;
}
