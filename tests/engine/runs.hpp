// Running samples through an engine, on a sound model or a damaged one.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "engine/engine.hpp"
#include "models/graph.hpp"
#include "verdict/output_check.hpp"

namespace hpinfer::runs {

using Samples = std::vector<std::vector<std::byte>>;
using Outputs = std::vector<std::vector<float>>;

/// The cpu backend if it has `type`, and else the reference.
inline std::unique_ptr<kernels::Backend> open_for(kernels::DataType type) {
  if (!kernels::built_with_cpu()) return kernels::open_reference(1);
  auto cpu = kernels::open_cpu(1);
  return !is_8_bit(type) || std::ranges::count(cpu->precisions(), type) > 0 ? std::move(cpu)
                                                                            : kernels::open_reference(1);
}

inline std::unique_ptr<kernels::Backend> open_fastest() { return open_for(kernels::DataType::fp32); }

/// As a job would run `model` on `open_for(type)`.
inline models::Precision calibrated(const models::Model& model, kernels::DataType type) {
  return engine::with_calibration(model, {type, open_for(type)->precisions().front()}, 1, {});
}

inline engine::Batch batch_of(const Samples& samples) {
  engine::Batch batch;
  for (const auto& sample : samples) {
    batch.pieces.emplace_back(sample);
    batch.sample_bytes.push_back(static_cast<std::uint32_t>(sample.size()));
  }
  return batch;
}

inline engine::Answers await(engine::Engine& engine) {
  for (;;) {
    if (const auto answers = engine.poll()) return *answers;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

inline Outputs run_batch(engine::Engine& engine, const models::Model& model, const Samples& samples) {
  engine.submit(batch_of(samples));
  auto next = await(engine).outputs.begin();
  Outputs outputs;
  for (const auto& sample : samples) {
    const auto count = static_cast<std::ptrdiff_t>(model.output_floats(sample.size()));
    outputs.emplace_back(next, next + count);
    next += count;
  }
  return outputs;
}

inline models::Precision with_fp8_attention(const models::Model& model) {
  models::Precision precision = calibrated(model, kernels::DataType::fp8);
  precision.fp8_attention = true;
  return precision;
}

/// For the reference backend, and seeded weights.
inline models::Precision with_fp8_cache(const models::Model& model, kernels::DataType products) {
  models::Precision precision = calibrated(model, kernels::DataType::fp8);
  precision.products = products;
  precision.fp8_cache = true;
  return precision;
}

inline Outputs run_once(const models::Model& model, kernels::Backend& backend,
                        const models::Precision& precision, const Samples& samples) {
  const int batch = static_cast<int>(samples.size());
  const auto engine = engine::make_engine(model, backend, precision, batch, {});
  engine->prepare(batch);
  return run_batch(*engine, model, samples);
}

/// The least and the greatest residual among the check samples.
inline std::pair<double, double> error_range(const verdict::OutputCheck& check, const Outputs& outputs) {
  std::vector<double> output_errors(outputs.size());
  for (std::size_t check_sample = 0; check_sample < outputs.size(); ++check_sample)
    output_errors[check_sample] = check.output_error(static_cast<int>(check_sample), outputs[check_sample]);
  return {std::ranges::min(output_errors), std::ranges::max(output_errors)};
}

/// A model whose graph can be changed.
class EditedModel final : public models::Model {
 public:
  explicit EditedModel(const Model& model)
      : edited(model.graph()), origin(model.weights_origin()), model_(model) {}

  [[nodiscard]] std::string weights_origin() const override { return origin; }
  [[nodiscard]] std::int64_t parameters() const override { return model_.parameters(); }
  [[nodiscard]] double latency_bound_ms() const override { return model_.latency_bound_ms(); }
  [[nodiscard]] std::size_t max_input_bytes() const override { return model_.max_input_bytes(); }
  [[nodiscard]] std::size_t output_floats(std::size_t bytes) const override {
    return model_.output_floats(bytes);
  }
  [[nodiscard]] double flops(std::size_t bytes) const override { return model_.flops(bytes); }
  [[nodiscard]] std::vector<std::byte> sample(int index) const override { return model_.sample(index); }
  [[nodiscard]] Samples check_samples() const override { return model_.check_samples(); }
  [[nodiscard]] models::Graph graph() const override { return edited; }

  models::Graph edited;
  std::string origin;

 private:
  const Model& model_;
};

/// The names of a ResNet's blocks or a BERT's layers, as prefixes of their nodes' names.
inline std::vector<std::string> block_names(const models::Graph& graph) {
  std::vector<std::string> names;
  for (const models::Node& node : graph.nodes) {
    for (const std::string last : {"layer.2", "intermediate.dense"}) {
      if (node.name.ends_with(last)) names.push_back(node.name.substr(0, node.name.size() - last.size()));
    }
  }
  return names;
}

/// The block passes on its shortcut and adds nothing to it.
inline EditedModel without_block(const models::Model& model, const std::string& block) {
  const auto silence = [](auto* op) {
    if (op == nullptr) return;
    op->weight.read = op->bias.read = [](std::int64_t, std::span<float> out) { std::ranges::fill(out, 0); };
    op->weight.seeded = op->bias.seeded = {};
  };
  EditedModel damaged(model);
  for (models::Node& node : damaged.edited.nodes) {
    if (!node.name.starts_with(block) || node.residual == models::no_tensor) continue;
    silence(std::get_if<kernels::Conv>(&node.op));
    silence(std::get_if<kernels::Linear>(&node.op));
  }
  return damaged;
}

inline EditedModel with_uniform_attention(const models::Model& model) {
  EditedModel damaged(model);
  for (models::Node& node : damaged.edited.nodes) {
    if (auto* attention = std::get_if<kernels::Attention>(&node.op)) attention->scale = 0;
  }
  return damaged;
}

}  // namespace hpinfer::runs
