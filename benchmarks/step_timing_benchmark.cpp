// What timing each all-reduce adds to a decode step. The all-reduce itself does nothing here, and the model
// is the smallest, so the share is as large as it can be.
#include <benchmark/benchmark.h>

#include <array>
#include <chrono>

#include "engine/decoder_engine.hpp"

namespace hpinfer {
namespace {

void timed_over_plain_step(benchmark::State& state) {
  const auto model = models::open_model({.model = "llama-tiny"});
  const auto backend = kernels::visible_gpus().gpus.empty() ? kernels::open_cpu(1) : kernels::open_cuda(0);
  const engine::DecoderSetup setup{.precision = backend->precisions().front(),
                                   .layout = models::layout_of(2),
                                   .exchange = [](auto&&... /*tensor*/) {}};
  const auto engine = engine::make_decoder_engine(*model, *backend, setup, [] {});
  engine->tune();
  engine->warm();
  engine::Step step{.admissions = {{0, {0}}}, .parts = {{0, 0, 1}}, .tokens = {1}};
  std::array<double, 2> seconds{};
  for ([[maybe_unused]] const auto pair : state) {
    for (const bool timed : {false, true}) {
      step.timed = timed;
      const auto start = std::chrono::steady_clock::now();
      engine->submit(step);
      while (!engine->poll()) engine->nap(1e-3);
      seconds.at(timed ? 1 : 0) +=
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  }
  state.counters["timed_over_plain"] = seconds[1] / seconds[0];
}
BENCHMARK(timed_over_plain_step)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace hpinfer

BENCHMARK_MAIN();
