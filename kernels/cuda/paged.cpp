// PagedAttention: how finely decode is split, and which kernels run.
#include "kernels/cuda/paged.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <string>

#include "kernels/cuda/context.hpp"
#include "kernels/cuda/flash.hpp"
#include "kernels/cuda/tiles.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Short splits fill the GPU at a small batch, and at a large one keep a long sample from finishing alone.
/// But each costs a partial result, which is written, read and merged in turn.
int split_pages_for(const Paged& p, int multiprocessors) {
  constexpr std::int64_t warps_per_multiprocessor = 32;
  constexpr std::int64_t most_splits = 128;
  const std::int64_t pages = std::int64_t{p.shape.samples} * p.kv_heads * p.pages_per_sample;
  // A split of fp8 pages may have as many bytes as one of wide pages.
  const std::int64_t longest = is_8_bit(p.cache_type) ? 32 : 16;
  const auto wanted =
      std::clamp<std::int64_t>(pages / (warps_per_multiprocessor * multiprocessors), 2, longest);
  const std::size_t split_bytes = sizeof(float) * p.shape.samples * p.heads * (p.head_size + 1);
  const auto affordable = std::clamp<std::int64_t>(workspace_bytes / split_bytes, 1, most_splits);
  return std::max(wanted, (p.pages_per_sample + affordable - 1) / affordable);
}

Weights frequencies_of(const Rotary& rotary) {
  return {std::ssize(rotary.frequencies), [&rotary](std::int64_t first, std::span<float> out) {
            std::copy_n(rotary.frequencies.begin() + first, out.size(), out.begin());
          }};
}

Flash prefill_of(const Paged& p) {
  Flash flash{p.type,  p.heads,    p.kv_heads,         p.head_size, p.log2_scale,
              p.shape, p.operands, p.pages_per_sample, p.output};
  flash.operands.input = p.queries;
  flash.cache_type = p.cache_type;
  flash.value_scale = p.cache_scales.value_scale;
  return flash;
}

class PagedLayer final : public Layer {
 public:
  PagedLayer(const PagedAttention& op, const Formats& formats, Context& context)
      : formats_(formats),
        multiprocessors_(context.device->info().processors),
        frequencies_(context.uploader.upload(frequencies_of(op.rotary), std::ssize(op.rotary.frequencies),
                                             DataType::fp32)),
        unshaped_{.type = formats.wide,
                  .heads = op.heads,
                  .kv_heads = op.kv_heads,
                  .head_size = op.head_size,
                  .log2_scale = op.scale * std::numbers::log2e_v<float>,
                  .pairs = static_cast<int>(op.rotary.frequencies.size()),
                  .interleaved = op.rotary.interleaved,
                  .frequencies = frequencies_->as<float>(),
                  .pages_per_sample = op.pages_per_sample,
                  .cache_type = formats.cache_type(),
                  .cache_scales = formats.fp8_cache.value_or(Fp8Cache{})} {
    unshaped_.log2_scale *= unshaped_.cache_scales.key_scale;
    if (!op.head_norm.applies()) return;
    const std::array gains{Uploader::Part{&op.head_norm.query_gain, op.head_size},
                           Uploader::Part{&op.head_norm.key_gain, op.head_size}};
    gains_ = context.uploader.upload(gains, DataType::fp32);
    unshaped_.norm_epsilon = op.head_norm.epsilon;
    unshaped_.query_gain = gains_->as<float>();
    unshaped_.key_gain = unshaped_.query_gain + op.head_size;
  }

  std::size_t scratch_bytes(const Shape& shape) const override {
    const std::size_t queries = std::int64_t{shape.rows} * unshaped_.heads * unshaped_.head_size;
    return partial_bytes(shape) + (formats_.output.narrow() ? queries * size_of(formats_.wide) : 0);
  }

  Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    return [paged = filled_in(shape, operands)](Stream& stream) {
      rotate_and_cache(paged, stream);
      attend_cached(paged, stream);
    };
  }

  [[nodiscard]] Paged filled_in(const Shape& shape, const Operands& operands) const {
    Paged paged = shaped(shape);
    paged.operands = operands;
    paged.output = Output::of(formats_, operands);
    paged.queries = paged.output.wide ? paged.output.wide
                                      : static_cast<std::byte*>(operands.scratch) + partial_bytes(shape);
    return paged;
  }

 private:
  [[nodiscard]] Paged shaped(const Shape& shape) const {
    Paged paged = unshaped_;
    paged.shape = shape;
    paged.split_pages = split_pages_for(paged, multiprocessors_);
    return paged;
  }

  [[nodiscard]] std::size_t partial_bytes(const Shape& shape) const {
    return aligned(shaped(shape).scratch_floats() * sizeof(float));
  }

  Formats formats_;
  int multiprocessors_;
  SharedBuffer frequencies_;
  SharedBuffer gains_;
  Paged unshaped_;
};

}  // namespace

Paged paged_of(const Layer& layer, const Shape& shape, const Operands& operands) {
  return dynamic_cast<const PagedLayer&>(layer).filled_in(shape, operands);
}

void attend_cached(const Paged& paged, Stream& stream) {
  const auto attend = suits_tensor_cores(paged) ? attend_on_tensor_cores : attend_plainly;
  if (paged.shape.longest > 1) {
    if (has_flash(paged.type, paged.head_size, true))
      attend_flash(prefill_of(paged), stream);
    else
      attend(paged, Phase::prefill, stream);
  }
  attend(paged, Phase::decode, stream);
  merge_splits(paged, stream);
}

std::unique_ptr<Layer> load_layer(const PagedAttention& op, const Formats& formats, Context& context) {
  if (op.head_size > widest_paged_head)
    throw std::invalid_argument("the CUDA backend takes attention heads of up to " +
                                std::to_string(widest_paged_head));
  if (formats.fp8_cache && !has_tiles_for(DataType::fp8))
    throw std::invalid_argument("this GPU or build has no fp8 for a KV cache");
  return std::make_unique<PagedLayer>(op, formats, context);
}

}  // namespace hpinfer::kernels::cuda
