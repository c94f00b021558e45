#include "tests/rehearsal/paced_backend.hpp"

#include "kernels/checksum.hpp"
#include "models/decoder.hpp"
#include "models/graph.hpp"
#include "models/text_requests.hpp"
#include "tests/rehearsal/paced_device.hpp"
#include "tests/rehearsal/roofline.hpp"

namespace hpinfer::rehearsal {
namespace {

using namespace kernels;

/// The first output of each row, above the zeros that follow it.
float answer_to(std::uint64_t digest) { return 1 + static_cast<float>(digest % 65521); }

/// A language model's prompt may come in chunks, so only its latest token counts.
float answer_to(std::int32_t token, std::size_t place) {
  return answer_to(checksum_term(token, static_cast<std::uint32_t>(place)));
}

class PacedBackend final : public Backend {
 public:
  explicit PacedBackend(double batch_overhead_s) : batch_overhead_s_(batch_overhead_s) {}

  Device& device() override { return device_; }
  std::vector<DataType> precisions() const override { return {DataType::fp16}; }
  std::map<std::string, std::string> libraries() const override { return {}; }
  TuningTable& tuning() override { return tuning_; }

  std::unique_ptr<Layer> load(const Op& op, const Formats& /*formats*/) override {
    slowdown_ = slowdown_of_model_opened_by(op).value_or(slowdown_);
    return std::make_unique<PacedLayer>(*this, op);
  }

  Launch combine(std::vector<Launch> steps, Stream& /*stream*/) override {
    return [this, steps = std::move(steps)](Stream& stream) {
      occupy(stream, batch_overhead_s_);
      for (const Launch& step : steps) step(stream);
    };
  }

 private:
  class PacedLayer final : public Layer {
   public:
    PacedLayer(PacedBackend& backend, Op op) : backend_(backend), op_(std::move(op)) {}

    Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
      return [this, shape, operands](Stream& stream) {
        backend_.answer(op_, shape, operands);
        occupy(stream, backend_.slowdown_ * roofline_s(op_, shape, operands));
      };
    }

   private:
    PacedBackend& backend_;
    Op op_;
  };

  void answer(const Op& op, const Shape& shape, const Operands& operands) {
    if (const auto* checksum = std::get_if<Checksum>(&op)) {
      read_requests(4 * checksum->words_per_row, shape, operands);
    } else if (const auto* head = std::get_if<Linear>(&op); head != nullptr && head->fp32_output) {
      for (int sample = 0; sample < shape.samples; ++sample) {
        for (std::int64_t row = operands.starts[sample]; row < operands.starts[sample + 1]; ++row)
          static_cast<float*>(operands.output)[row * head->out_features] = answers_[sample];
      }
    }
  }

  void read_requests(std::size_t row_bytes, const Shape& shape, const Operands& operands) {
    answers_.resize(shape.samples);
    for (int sample = 0; sample < shape.samples; ++sample) {
      const std::size_t rows = operands.starts[sample + 1] - operands.starts[sample];
      const std::size_t past = operands.past != nullptr ? operands.past[sample] : 0;
      const auto* first = static_cast<const std::byte*>(operands.input) + operands.starts[sample] * row_bytes;
      const std::uint64_t digest = device_.checksum({first, rows * row_bytes}, past);
      static_cast<std::uint64_t*>(operands.output)[sample] = digest;
      const bool of_tokens = operands.past != nullptr && rows > 0;
      answers_[sample] =
          of_tokens ? answer_to(reinterpret_cast<const std::int32_t*>(first)[rows - 1], past + rows - 1)
                    : answer_to(digest);
    }
  }

  PacedDevice device_;
  TuningTable tuning_;
  double batch_overhead_s_;
  double slowdown_ = 1;         ///< of the model that was loaded last
  std::vector<float> answers_;  ///< by sample of the running batch
};

}  // namespace

std::unique_ptr<Backend> open_paced(double batch_overhead_s) {
  return std::make_unique<PacedBackend>(batch_overhead_s);
}

std::vector<float> made_up_outputs(const models::Model& model, std::span<const std::byte> sample) {
  std::vector<float> outputs(model.output_floats(sample.size()));
  if (model.decoder() == nullptr) {
    const std::size_t row_floats = model.graph().answer_floats_per_row();
    for (std::size_t first = 0; first < outputs.size(); first += row_floats)
      outputs[first] = answer_to(checksum(sample));
    return outputs;
  }
  const models::TextRequest request(sample);
  for (std::size_t step = 0; step < request.forced.size(); ++step) {
    const std::int32_t latest = step == 0 ? request.prompt.back() : request.forced[step - 1];
    outputs[step * outputs.size() / request.forced.size()] =
        answer_to(latest, request.prompt.size() - 1 + step);
  }
  return outputs;
}

}  // namespace hpinfer::rehearsal
