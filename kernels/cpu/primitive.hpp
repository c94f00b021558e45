// Layers that are one oneDNN primitive. Equal primitives share their code through oneDNN's own cache.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <functional>
#include <span>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "kernels/cpu/layers.hpp"

namespace hpinfer::kernels::cpu {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Arguments = std::unordered_map<int, dnnl::memory>;

const dnnl::engine& engine();

/// An instruction set's bits include those of every set that it extends.
inline bool cpu_has(dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

Layout layout(const dnnl::memory::dims& dims, const Format& format, Tag tag);

/// `data` as a tensor, which does not own it.
dnnl::memory view(const Layout& layout, const void* data);

/// Attributes under which a primitive takes its scratch memory from the caller.
dnnl::primitive_attr attributes(const dnnl::post_ops& post_ops = {});

/// Runs `primitive` on the thread that calls it, with that thread's OpenMP team.
std::function<void()> execution(dnnl::primitive primitive, Arguments arguments);

/// Throws if oneDNN has no plan, or only plain loops for 8 bits.
void require_fast(const dnnl::primitive_desc& plan, bool has_8_bits);

/// Whether two plans are of one family, and so about equally fast.
bool is_same_kernel(const dnnl::primitive_desc& first, const dnnl::primitive_desc& second);

class PrimitiveLayer : public Layer {
 public:
  explicit PrimitiveLayer(const Context& context) : context_(context) {}

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const final;
  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override;

 protected:
  [[nodiscard]] const Formats& formats() const { return context_.formats; }
  [[nodiscard]] int threads() const { return context_.threads(); }
  /// Memory that lasts as long as the layer.
  dnnl::memory keep(const Layout& layout);
  /// Passes `values` as `argument` of every run.
  void bind_vector(int argument, std::span<const float> values);

 private:
  [[nodiscard]] virtual dnnl::primitive_desc describe(const Shape& shape) const = 0;
  virtual void bind_weights(const dnnl::primitive_desc& /*plan*/, Arguments& /*arguments*/) {}

  Context context_;
  std::vector<Buffer> kept_;
  Arguments vectors_;
};

/// A convolution or matrix product, whose weights are packed once for all buckets.
class PackedLayer : public PrimitiveLayer {
 public:
  using PrimitiveLayer::PrimitiveLayer;

 protected:
  /// Packs the op's weights, which are laid out as `dims` and `tag`, in the way that suits `typical` best.
  /// `channel_axis` is the place of the output channels in `dims`.
  template <class ConvOrLinear>
  void pack(const ConvOrLinear& op, const dnnl::memory::dims& dims, Tag tag, int channel_axis,
            const Shape& typical) {
    residual_ = op.residual;
    adds_in_place_ = std::is_same_v<ConvOrLinear, Conv> && op.residual &&
                     size_of(formats().residual.type) == size_of(formats().output.type);
    activation_ = op.activation;
    channel_axis_ = channel_axis;
    pack_weights(bind_terms(op.weight, op.bias, dims[channel_axis]), dims, tag, typical);
  }
  /// What scales the sums, adds the residual and applies the activation. The output has `dims` and `tag`.
  [[nodiscard]] dnnl::primitive_attr epilogue(const dnnl::memory::dims& dims, Tag tag) const;
  /// In 8 bits, by output channel: the value of a sum of 1.
  [[nodiscard]] const std::vector<float>& sum_scales() const { return sum_scales_; }
  /// Then the output must hold the residual when the primitive begins.
  [[nodiscard]] bool adds_in_place() const { return adds_in_place_; }
  [[nodiscard]] const dnnl::memory& packed() const { return packed_.front(); }

 private:
  /// Empty if oneDNN has no implementation.
  [[nodiscard]] virtual dnnl::primitive_desc describe_with(const Shape& shape,
                                                           const Layout& weights) const = 0;

  [[nodiscard]] dnnl::primitive_desc describe(const Shape& shape) const final;
  void bind_weights(const dnnl::primitive_desc& plan, Arguments& arguments) final;
  [[nodiscard]] dnnl::primitive_desc preferred_plan(const Shape& shape) const;
  dnnl::memory repack(dnnl::memory from, const Layout& to);

  /// Binds the bias and any scales, and returns the weights' elements.
  Weights bind_terms(const Weights& weights, const Weights& bias, std::int64_t channels);
  void pack_weights(const Weights& elements, const dnnl::memory::dims& dims, Tag tag, const Shape& typical);
  [[nodiscard]] float unit() const;
  [[nodiscard]] bool rescales() const { return unit() != formats().output.scale; }

  bool residual_ = false;
  bool adds_in_place_ = false;
  Activation activation_ = Activation::none;
  int channel_axis_ = 0;
  std::vector<float> sum_scales_;
  Layout any_;
  std::vector<dnnl::memory> packed_;  ///< more than one only if a bucket's kernel cannot read the first
};

}  // namespace hpinfer::kernels::cpu
