#include "kernels/cpu/primitive.hpp"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "kernels/host/host_device.hpp"
#include "kernels/host/precision.hpp"
#include "kernels/host/thread_count.hpp"
#include "kernels/host/weight_scaling.hpp"

namespace hpinfer::kernels::cpu {
namespace {

constexpr int residual_argument = DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1;
constexpr int weight_scales_argument = DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS;
constexpr int output_scale_argument = DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST;

dnnl::memory::data_type to_dnnl(const Format& format) {
  using Type = dnnl::memory::data_type;
  if (format.type == DataType::fp8) throw std::invalid_argument("the cpu backend has no fp8");
  if (format.narrow()) return format.type == DataType::uint8 ? Type::u8 : Type::s8;
  if (format.type == DataType::fp32) return Type::f32;
  return format.type == DataType::bf16 ? Type::bf16 : Type::f16;
}

std::optional<Layout> residual_of(const dnnl::primitive_desc& plan) {
  const dnnl::post_ops steps = plan.get_primitive_attr().get_post_ops();
  if (steps.len() == 0 || steps.kind(0) != dnnl::primitive::kind::binary) return std::nullopt;
  dnnl::algorithm addition{};
  Layout residual;
  steps.get_params_binary(0, addition, residual);
  return residual;
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

Layout layout(const dnnl::memory::dims& dims, const Format& format, Tag tag) {
  return {dims, to_dnnl(format), tag};
}

dnnl::memory view(const Layout& layout, const void* data) {
  return {layout, engine(), const_cast<void*>(data)};
}

dnnl::primitive_attr attributes(const dnnl::post_ops& post_ops) {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  result.set_post_ops(post_ops);
  return result;
}

std::function<void()> execution(dnnl::primitive primitive, Arguments arguments) {
  return [primitive = std::move(primitive), arguments = std::move(arguments),
          stream = dnnl::stream(engine())] { primitive.execute(stream, arguments); };
}

void require_fast(const dnnl::primitive_desc& plan, bool has_8_bits) {
  if (!plan) throw std::runtime_error("oneDNN cannot run this op in this precision on this CPU");
  // Some mixes of types get plain loops, which are hundreds of times slower.
  if (has_8_bits && std::string_view(plan.impl_info_str()).starts_with("ref"))
    throw std::runtime_error("oneDNN has no fast kernel for this op in int8 on this CPU");
}

/// For a product of one row, oneDNN prefers another instruction set and layout. That gains too little to pay
/// for a second copy of a language model.
bool is_same_kernel(const dnnl::primitive_desc& first, const dnnl::primitive_desc& second) {
  constexpr std::string_view product = "brg_matmul:";
  const std::string_view one = first.impl_info_str();
  const std::string_view other = second.impl_info_str();
  return one == other || (one.starts_with(product) && other.starts_with(product));
}

// A primitive divides its work and its scratch among as many threads as OpenMP offers when it is described.
std::size_t PrimitiveLayer::scratch_bytes(const Shape& shape) const {
  const host::ThreadCount team(threads());
  return describe(shape).scratchpad_desc().get_size();
}

Launch PrimitiveLayer::prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) {
  const host::ThreadCount team(threads());
  const dnnl::primitive_desc plan = describe(shape);
  Arguments arguments = vectors_;
  arguments[DNNL_ARG_SRC] = view(plan.src_desc(), operands.input);
  arguments[DNNL_ARG_DST] = view(plan.dst_desc(), operands.output);
  arguments[DNNL_ARG_SCRATCHPAD] = view(plan.scratchpad_desc(), operands.scratch);
  if (const auto residual = residual_of(plan))
    arguments[residual_argument] = view(*residual, operands.residual);
  bind_weights(plan, arguments);
  return on_host(execution(dnnl::primitive(plan), std::move(arguments)));
}

dnnl::memory PrimitiveLayer::keep(const Layout& layout) {
  return view(layout, kept_.emplace_back(context_.device->allocate(layout.get_size())).data());
}

void PrimitiveLayer::bind_vector(int argument, std::span<const float> values) {
  const dnnl::memory vector = keep(layout({std::ssize(values)}, DataType::fp32, Tag::a));
  std::ranges::copy(values, static_cast<float*>(vector.get_data_handle()));
  vectors_[argument] = vector;
}

/// oneDNN adds the elements of a second tensor unscaled, so the sums are taken in its unit. Otherwise they
/// are taken in the output's, which saves a step, but GELU needs true values.
float PackedLayer::unit() const {
  if (activation_ == Activation::gelu) return 1;
  return (residual_ && !adds_in_place_ ? formats().residual : formats().output).scale;
}

Weights PackedLayer::bind_terms(const Weights& weights, const Weights& bias, std::int64_t channels) {
  if (residual_ && !adds_in_place_ && formats().residual.scale != unit())
    throw std::invalid_argument("the cpu backend has no GELU after an 8-bit residual");
  const auto bind_in_units = [&](int argument, std::vector<float> values) {
    for (float& value : values) value /= unit();
    bind_vector(argument, values);
  };
  if (rescales()) bind_in_units(output_scale_argument, {formats().output.scale});
  if (bias.count != 0) bind_in_units(DNNL_ARG_BIAS, read_weights(bias));
  if (!formats().input.narrow()) return weights;
  const host::ScaledWeights scaled(weights, channels, weight_type(formats().input.type));
  for (const float scale : scaled.scales) sum_scales_.push_back(scale * formats().input.scale);
  bind_in_units(weight_scales_argument, sum_scales_);
  return scaled.elements;
}

dnnl::primitive_attr PackedLayer::epilogue(const dnnl::memory::dims& dims, Tag tag) const {
  dnnl::post_ops steps;
  if (adds_in_place_)
    steps.append_sum(formats().residual.scale / unit(), 0, to_dnnl(formats().residual));
  else if (residual_)
    steps.append_binary(dnnl::algorithm::binary_add, layout(dims, formats().residual, tag));
  // Rounding to an unsigned type is a ReLU.
  if (activation_ == Activation::relu && formats().output.type != DataType::uint8)
    steps.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  if (activation_ == Activation::gelu) steps.append_eltwise(dnnl::algorithm::eltwise_gelu_erf, 0, 0);
  dnnl::primitive_attr result = attributes(steps);
  if (rescales()) result.set_scales_mask(DNNL_ARG_DST, 0);
  if (!sum_scales_.empty()) result.set_scales_mask(DNNL_ARG_WEIGHTS, channel_axis_ == 0 ? 1 : 2);
  return result;
}

void PackedLayer::pack_weights(const Weights& elements, const dnnl::memory::dims& dims, Tag tag,
                               const Shape& typical) {
  const DataType type = weight_type(formats().input.type);
  any_ = layout(dims, type, Tag::any);
  const Layout best = preferred_plan(typical).weights_desc();
  const dnnl::memory unpacked(layout(dims, type, tag), engine());
  read_weights(elements, type, unpacked.get_data_handle());
  repack(unpacked, best);
}

dnnl::primitive_desc PackedLayer::preferred_plan(const Shape& shape) const {
  dnnl::primitive_desc plan = describe_with(shape, any_);
  require_fast(plan, formats().any_narrow());
  return plan;
}

dnnl::primitive_desc PackedLayer::describe(const Shape& shape) const {
  dnnl::primitive_desc preferred = preferred_plan(shape);
  const Layout first = packed_.front().get_desc();
  if (preferred.weights_desc() == first) return preferred;
  // Told a layout that its best kernel cannot read, oneDNN turns to a far slower one without a word.
  const dnnl::primitive_desc sharing = describe_with(shape, first);
  return sharing && is_same_kernel(sharing, preferred) ? sharing : preferred;
}

void PackedLayer::bind_weights(const dnnl::primitive_desc& plan, Arguments& arguments) {
  const Layout wanted = plan.weights_desc();
  const auto found =
      std::ranges::find_if(packed_, [&](const auto& each) { return each.get_desc() == wanted; });
  arguments[DNNL_ARG_WEIGHTS] = found != packed_.end() ? *found : repack(packed_.front(), wanted);
}

dnnl::memory PackedLayer::repack(dnnl::memory from, const Layout& to) {
  const dnnl::stream stream(engine());
  // No reorder leads straight from one layout with an int8 correction to another.
  if (!packed_.empty() && formats().input.narrow()) {
    const Layout& layout = from.get_desc();
    dnnl::memory plain(
        {layout.get_dims(), layout.get_data_type(), layout.get_ndims() == 2 ? Tag::ab : Tag::abcd}, engine());
    dnnl::reorder(from, plain).execute(stream, from, plain);
    from = std::move(plain);
  }
  dnnl::memory packed = keep(to);
  dnnl::reorder(from, packed).execute(stream, from, packed);
  return packed_.emplace_back(packed);
}

}  // namespace hpinfer::kernels::cpu
