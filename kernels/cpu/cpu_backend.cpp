#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>

#include <variant>

#include "kernels/cpu/primitive.hpp"
#include "kernels/host/host_backend.hpp"
#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels {
namespace {

using cpu::cpu_has;

class CpuBackend final : public host::HostBackend {
 public:
  using HostBackend::HostBackend;

  [[nodiscard]] std::vector<DataType> precisions() const override {
    std::vector<DataType> native;
    if (cpu_has(dnnl_cpu_isa_avx512_core_bf16)) native.push_back(DataType::bf16);
    // Before AMX-FP16, oneDNN multiplies fp16 by widening it to fp32.
    if (cpu_has(dnnl_cpu_isa_avx512_core_amx_fp16)) native.push_back(DataType::fp16);
    native.push_back(DataType::fp32);
    // Without VNNI, sums of 8-bit products saturate on their way through 16 bits.
    if (cpu_has(dnnl_cpu_isa_avx512_core_vnni) || cpu_has(dnnl_cpu_isa_avx2_vnni))
      native.push_back(DataType::int8);
    return native;
  }

  [[nodiscard]] std::map<std::string, std::string> libraries() const override {
    const dnnl_version_t& version = *dnnl_version();
    return {{"oneDNN", fmt::format("{}.{}.{}", version.major, version.minor, version.patch)}};
  }

  [[nodiscard]] std::unique_ptr<Layer> load(const Op& op, const Formats& formats) override {
    const cpu::Context context{&device(), formats};
    const host::ThreadCount threads(context.threads());
    return std::visit([&](const auto& each) { return load_op(each, context); }, op);
  }

 private:
  static std::unique_ptr<Layer> load_op(const Embed& op, const cpu::Context& context) {
    return host::load(op, context.formats, *context.device);
  }
  static std::unique_ptr<Layer> load_op(const LastRows& op, const cpu::Context& context) {
    return host::load(op, context.formats.wide);
  }
  static std::unique_ptr<Layer> load_op(const Copy& op, const cpu::Context& context) {
    return host::load(op, *context.device);
  }
  static std::unique_ptr<Layer> load_op(const Route& op, const cpu::Context& context) {
    return host::load(op, context.formats);
  }
  static std::unique_ptr<Layer> load_op(const Collect& op, const cpu::Context& context) {
    return host::load(op, context.formats.wide);
  }
  static std::unique_ptr<Layer> load_op(const Exchange& op, const cpu::Context& context) {
    return load_alone(op, context.formats.output.type, *context.device);
  }
  template <class AnyOp>
  static std::unique_ptr<Layer> load_op(const AnyOp& op, const cpu::Context& context) {
    if constexpr (requires { host::load(op); })
      return host::load(op);
    else
      return cpu::load(op, context);
  }
};

}  // namespace

bool built_with_cpu() { return true; }

std::unique_ptr<Backend> open_cpu(int threads) { return std::make_unique<CpuBackend>(threads); }

}  // namespace hpinfer::kernels
