// The ops that take one row at a time. They work in fp32, on pieces that stay in L1.
#include <algorithm>
#include <array>

#include "kernels/cpu/layers.hpp"
#include "kernels/cpu/vector_math.hpp"
#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/precision.hpp"

namespace hpinfer::kernels::cpu {
namespace {

class TokenEmbedLayer final : public host::LoopLayer {
 public:
  TokenEmbedLayer(const TokenEmbed& op, const Context& context)
      : first_token_(op.first_token),
        tokens_(op.tokens),
        row_bytes_(op.width * size_of(context.formats.wide)),
        words_(context.device->allocate(tokens_ * row_bytes_)) {
    read_weights(op.words, context.formats.wide, words_.data());
  }

 private:
  void run(const Shape& shape, const Operands& operands) const override {
    host::parallel_rows(shape.rows, row_bytes_, [&](std::int64_t row) {
      std::byte* out = static_cast<std::byte*>(operands.output) + row * row_bytes_;
      const std::int64_t word = static_cast<const std::int32_t*>(operands.input)[row] - first_token_;
      if (word >= 0 && word < tokens_)
        std::copy_n(words_.data() + word * row_bytes_, row_bytes_, out);
      else
        std::fill_n(out, row_bytes_, std::byte{0});
    });
  }

  std::int64_t first_token_;
  std::int64_t tokens_;
  std::int64_t row_bytes_;
  Buffer words_;
};

HPINFER_VECTOR_CLONES void centre(float* row, int width) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < width; ++i) sum += row[i];
  const float mean = sum / static_cast<float>(width);
#pragma omp simd
  for (int i = 0; i < width; ++i) row[i] -= mean;
}

HPINFER_VECTOR_CLONES void normalise(float* row, const float* gain, const float* bias, int width,
                                     float epsilon) {
  const float scale = inverse_root_mean_square(row, width, epsilon);
#pragma omp simd
  for (int i = 0; i < width; ++i) row[i] = row[i] * scale * gain[i] + bias[i];
}

/// Without a bias it is an `RmsNorm`, which does not centre the row either.
class NormLayer final : public host::LoopLayer {
 public:
  NormLayer(const LayerNorm& op, const Formats& formats)
      : formats_(formats),
        width_(op.width),
        epsilon_(op.epsilon),
        centres_(op.bias.count != 0),
        gain_(read_weights(op.gain)),
        bias_(centres_ ? read_weights(op.bias) : std::vector<float>(width_)) {}

 private:
  void run(const Shape& shape, const Operands& operands) const override {
    host::parallel_rows(shape.rows, width_, [&](std::int64_t row) {
      std::vector<float> values(width_);
      widen(static_cast<const std::byte*>(operands.input) + row * width_ * size_of(formats_.wide),
            formats_.wide, values);
      if (centres_) centre(values.data(), width_);
      normalise(values.data(), gain_.data(), bias_.data(), width_, epsilon_);
      host::write_outputs(values, formats_, operands, row * width_);
    });
  }

  Formats formats_;
  int width_;
  float epsilon_;
  bool centres_;
  std::vector<float> gain_;
  std::vector<float> bias_;
};

HPINFER_VECTOR_CLONES void apply_gate(const float* gate, float* up, std::size_t count) {
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) up[i] *= vector_silu(gate[i]);
}

class GatedSiluLayer final : public host::LoopLayer {
 public:
  GatedSiluLayer(const GatedSilu& op, const Formats& formats) : formats_(formats), width_(op.width) {}

 private:
  static constexpr std::size_t piece = 1024;

  void run(const Shape& shape, const Operands& operands) const override {
    const std::size_t size = size_of(formats_.wide);
    host::parallel_rows(shape.rows, width_, [&](std::int64_t row) {
      const std::byte* in = static_cast<const std::byte*>(operands.input) + row * 2 * width_ * size;
      alignas(64) std::array<float, piece> gate;
      alignas(64) std::array<float, piece> up;
      for (std::size_t first = 0; first < width_; first += piece) {
        const std::size_t count = std::min(piece, width_ - first);
        widen(in + first * size, formats_.wide, {gate.data(), count});
        widen(in + (width_ + first) * size, formats_.wide, {up.data(), count});
        apply_gate(gate.data(), up.data(), count);
        host::write_outputs({up.data(), count}, formats_, operands, row * width_ + first);
      }
    });
  }

  Formats formats_;
  std::size_t width_;
};

}  // namespace

std::unique_ptr<Layer> load(const TokenEmbed& op, const Context& context) {
  return std::make_unique<TokenEmbedLayer>(op, context);
}
std::unique_ptr<Layer> load(const RmsNorm& op, const Context& context) {
  return std::make_unique<NormLayer>(LayerNorm{op.width, op.epsilon, op.gain}, context.formats);
}
std::unique_ptr<Layer> load(const LayerNorm& op, const Context& context) {
  return std::make_unique<NormLayer>(op, context.formats);
}
std::unique_ptr<Layer> load(const GatedSilu& op, const Context& context) {
  return std::make_unique<GatedSiluLayer>(op, context.formats);
}

}  // namespace hpinfer::kernels::cpu
