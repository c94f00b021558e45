// model_outputs MODEL BACKEND PRECISION SAMPLES: runs the model's check samples and its first SAMPLES samples
// as one batch. Prints the weights' origin and the parameter count, then a line for each sample: its bytes in
// hexadecimal, and its outputs. BACKEND "host" is what the output check compares with.
// For a language model, standard input has SAMPLES requests in place of its own, in hexadecimal. The outputs
// are the checked logits of a request with forced tokens, and the chosen tokens of one without.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fmt/std.h>

#include <exception>
#include <iostream>

#include "tests/engine/decoder_runs.hpp"

namespace {

using namespace hpinfer;
using namespace hpinfer::runs;

constexpr int exit_unavailable = 77;

std::vector<std::byte> read_request() {
  std::string digits;
  std::cin >> digits;
  std::vector<std::byte> bytes(digits.size() / 2);
  for (std::size_t index = 0; index < bytes.size(); ++index)
    bytes[index] = static_cast<std::byte>(std::stoi(digits.substr(2 * index, 2), nullptr, 16));
  return bytes;
}

/// With chunked prefill, pages that are used again, and two shards where the model divides so.
Outputs generate(const models::Model& model, const OpenBackend& open, kernels::DataType precision,
                 const Samples& requests) {
  const int shards = std::ranges::count(model.decoder()->splits(), 2) == 0 ? 1 : 2;
  Group group(model, open, precision, shards, {.sequences = 3, .step_rows = 48, .pages = 24});
  Outputs outputs;
  for (const Generated& answer : Generator(group, 1).run(requests))
    outputs.push_back(answer.logits.empty() ? std::vector<float>(answer.tokens.begin(), answer.tokens.end())
                                            : answer.logits);
  return outputs;
}

int print_outputs(const std::string& name, std::string_view where, std::string_view precision_name,
                  int count) {
  const auto precision = precision_name == "bf16" ? kernels::DataType::bf16 : kernels::DataType::fp32;
  if (where == "cpu" && !kernels::built_with_cpu()) return exit_unavailable;
  const auto open = [&](int threads) {
    return where == "cpu" ? kernels::open_cpu(threads) : kernels::open_reference(threads);
  };
  const auto backend = open(2);
  if (std::ranges::count(backend->precisions(), precision) == 0) return exit_unavailable;

  const auto model = models::open_model({.model = name});
  Samples samples = model->check_samples();
  const bool decoder = model->decoder() != nullptr;
  for (int index = 0; index < count; ++index)
    samples.push_back(decoder ? read_request() : model->sample(index));
  Outputs outputs;
  if (where == "host")
    outputs = engine::host_outputs(*model, samples, 2, {});
  else if (decoder)
    outputs = generate(*model, [&] { return open(1); }, precision, samples);
  else
    outputs = run_once(*model, *backend, precision, samples);
  fmt::print("{}\n{}\n", model->weights_origin(), model->parameters());
  for (std::size_t index = 0; index < samples.size(); ++index)
    fmt::print("{:02x} {}\n", fmt::join(samples[index], ""), fmt::join(outputs[index], " "));
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: model_outputs MODEL BACKEND PRECISION SAMPLES");
  return print_outputs(argv[1], argv[2], argv[3], std::stoi(argv[4]));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
