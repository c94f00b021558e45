// output_errors PRECISION MODEL SEED...: how far apart the output check holds rounding and faults, for
// docs/reference/models.md. MODEL may also be narrow-gptj, narrow-8b, narrow-70b or narrow-235b. What the cpu
// backend lacks runs on the reference. PRECISION may also be fp8+attention, fp8+cache or fp32+cache, for
// docs/reference/fp8-attention.md.
#include <fmt/format.h>

#include <cmath>
#include <exception>
#include <ranges>

#include "tests/engine/decoder_runs.hpp"

namespace {

using namespace hpinfer;
using namespace hpinfer::runs;
using kernels::DataType;

float largest_of(const models::Ranges& ranges) { return std::ranges::max(ranges | std::views::values); }

void print_batch_row(const records::TestSettings& settings, const models::Model& model,
                     const models::Precision& precision) {
  const DataType type = precision.products;
  const auto backend = open_for(type);
  const Samples check_samples = model.check_samples();
  Outputs expected =
      engine::host_outputs(model, check_samples, 1, {}, type == DataType::fp8, {}, precision.fit);
  const verdict::OutputCheck check(expected);
  const auto output_errors = [&](const models::Model& tried) {
    return error_range(check, run_once(tried, *backend, precision, check_samples));
  };

  const std::vector<std::string> blocks = block_names(model.graph());
  double skipped = verdict::worst_output_error;
  for (const std::string& block : {blocks.front(), blocks[blocks.size() / 2], blocks.back()})
    skipped = std::min(skipped, output_errors(without_block(model, block)).first);
  double swapped = verdict::worst_output_error;
  for (std::size_t turn = 1; turn < check_samples.size(); ++turn) {
    std::ranges::rotate(expected, expected.begin() + 1);
    swapped = std::min(swapped, error_range(check, expected).first);
  }
  const bool text = model.graph().max_rows > 1;
  const std::string uniform =
      text ? fmt::format("{:.2f}", output_errors(with_uniform_attention(model)).first) : "";
  fmt::print("| {} | {} | {:.3f} | {:.2f} | {} | {:.2f} | {:.0f} |\n", settings.model, settings.seed,
             output_errors(model).second, skipped, uniform, swapped,
             largest_of(engine::calibrate(model, 1, {})));
}

void print_decoder_row(const records::TestSettings& settings, const models::Model& model,
                       const models::Precision& precision) {
  FaultRig whole(model, precision, 1);
  FaultRig split(model, precision, model.decoder()->splits().at(1));
  const double rounding = std::max(whole.sound().second, split.sound().second);
  const float peak = split.group.sum.peak;
  // The last sums but one have the fewest layers behind them to spread the damage.
  const int sums = sums_per_step(model);
  double dropped = verdict::worst_output_error;
  for (const int place : {0, 1, sums / 2, sums - 3, sums - 2, sums - 1})
    dropped = std::min(dropped, split.dropped_sum(place).second);
  fmt::print("| {} | {} | {:.3f} | {:.2f} | {:.2f} | {:.0f} |\n", settings.model, settings.seed, rounding,
             whole.wrong_page().second, dropped, peak);
}

std::unique_ptr<models::Model> open(const records::TestSettings& settings) {
  if (settings.model == "narrow-gptj") return narrow_model(models::gptj_6b, settings.seed);
  if (settings.model == "narrow-8b") return narrow_model(models::llama31_8b, settings.seed);
  if (settings.model == "narrow-70b") return narrow_model(models::llama31_70b, settings.seed);
  if (settings.model == "narrow-235b") return narrow_model(models::qwen3_235b_a22b, settings.seed);
  return models::open_model(settings);
}

models::Precision precision_named(const std::string& name, const models::Model& model) {
  for (const DataType type : {DataType::bf16, DataType::fp8, DataType::int8})
    if (name_of(type) == name) return calibrated(model, type);
  if (name == "fp8+attention") return with_fp8_attention(model);
  if (name == "fp8+cache") return with_fp8_cache(model, DataType::fp8);
  if (name == "fp32+cache") return with_fp8_cache(model, DataType::fp32);
  throw std::invalid_argument("the precision is bf16, fp8, int8, fp8+attention, fp8+cache or fp32+cache");
}

}  // namespace

int main(int argc, char** argv) try {
  for (int seed = 3; seed < argc; ++seed) {
    const records::TestSettings settings{.model = argv[2], .seed = std::stoll(argv[seed])};
    const auto model = open(settings);
    const bool decoder = model->decoder() != nullptr;
    if (seed == 3) {
      fmt::print("| model | seed | correct run | {} | peak activation |\n",
                 decoder ? "wrong page | one all-reduce dropped"
                         : "block skipped | uniform attention | another's answer");
    }
    (decoder ? print_decoder_row : print_batch_row)(settings, *model, precision_named(argv[1], *model));
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
