// A model on one device, without MPI or the serving path. benchmarks/compare drives it.
//
// It prints a line of JSON that describes the work, and then one for each line that it reads:
//   time FIRST COUNT   the seconds that those launches take
//   profile            the ops of the first launch, with their seconds, operations and bytes
//   bandwidth          the bytes per second that the device reads
//   plans              the tuning table
#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "benchmarks/bare_work.hpp"
#include "engine/engine.hpp"
#include "kernels/bandwidth/read_bandwidth.hpp"
#include "models/graph.hpp"

namespace {

using namespace hpinfer;
using nlohmann::json;

struct Options {
  records::TestSettings settings;
  std::string backend = "cpu";
  std::string precision = "bf16";
  std::string attention_precision = "wide";
  std::string kv_cache = "wide";
  std::string phase = "decode";
  int batch = 8;
  int tokens = 512;
  int threads = 1;
};

models::Precision with_fp8_options(models::Precision precision, const Options& options,
                                   const models::Model& model, const kernels::Backend& backend) {
  precision.fp8_attention = options.attention_precision == "fp8";
  precision.fp8_cache = options.kv_cache == "fp8";
  if (precision.fp8_attention &&
      (precision.products != kernels::DataType::fp8 || model.decoder() != nullptr ||
       model.graph().find<kernels::Attention>() == nullptr))
    throw std::runtime_error("--attention-precision fp8 takes a BERT and --precision fp8");
  if (precision.fp8_cache &&
      (model.decoder() == nullptr || std::ranges::count(backend.precisions(), kernels::DataType::fp8) == 0))
    throw std::runtime_error("--kv-cache fp8 takes a language model and a device that has fp8");
  return precision;
}

models::Precision precision_for(const Options& options, const models::Model& model,
                                const kernels::Backend& backend) {
  for (const kernels::DataType type : backend.precisions()) {
    if (name_of(type) != options.precision) continue;
    return engine::with_calibration(
        model, with_fp8_options({type, backend.precisions().front()}, options, model, backend),
        options.threads, {});
  }
  throw std::runtime_error("this device cannot run " + options.precision);
}

json reply(const std::string& command, benchmarks::BareWork& work, benchmarks::Profiler& backend) {
  if (command == "bandwidth") return kernels::measure_read_bandwidth(backend);
  if (command == "plans") return backend.tuning();
  if (command == "profile") {
    backend.begin();
    work.run(0, 1);
    return backend.end(work.load());
  }
  std::int64_t first = 0;
  std::int64_t count = 0;
  if (command != "time" || !(std::cin >> first >> count))
    throw std::runtime_error("cannot follow '" + command + "'");
  const auto start = std::chrono::steady_clock::now();
  work.run(first, count);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void serve(Options options) {
  // Room for the prompt, and for the token that decoding adds.
  options.settings.input_tokens = options.tokens;
  options.settings.output_tokens = 2;
  const auto model = models::open_model(options.settings);
  benchmarks::Profiler backend(options.backend == "cuda" ? kernels::open_cuda(0)
                                                         : kernels::open_cpu(options.threads));
  const benchmarks::BareSetup setup{*model, backend, precision_for(options, *model, backend), options.batch};
  const auto steps_of = options.phase == "decode" ? benchmarks::decode_of : benchmarks::prefill_of;
  const auto work = model->decoder() != nullptr ? steps_of(setup, options.tokens) : batches_of(setup);

  // Reading std::cin flushes std::cout.
  std::cout << json{{"device", backend.device().info().name},
                    {"libraries", backend.libraries()},
                    {"launches", work->launches()}}
            << '\n';
  for (std::string command; std::cin >> command;) std::cout << reply(command, *work, backend) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  Options options;
  CLI::App app(
      "Times a model alone. It reads the lines \"time FIRST COUNT\", \"profile\", \"bandwidth\" and "
      "\"plans\".");
  app.add_option("--model", options.settings.model);
  app.add_option("--backend", options.backend)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--precision", options.precision);
  app.add_option("--attention-precision", options.attention_precision, "Of BERT in fp8")
      ->check(CLI::IsMember({"wide", "fp8"}));
  app.add_option("--kv-cache", options.kv_cache, "Of a language model")
      ->check(CLI::IsMember({"wide", "fp8"}));
  app.add_option("--batch", options.batch)->check(CLI::Range(1, 65536));
  app.add_option("--threads", options.threads)->check(CLI::PositiveNumber);
  app.add_option("--phase", options.phase, "Of a language model")
      ->check(CLI::IsMember({"prefill", "decode"}));
  app.add_option("--tokens", options.tokens, "Of each of its prompts")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  serve(options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
