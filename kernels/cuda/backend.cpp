// The CUDA backend: it hands each op to its `load_layer`.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvtx3/nvToolsExt.h>

#include "kernels/cuda/check.hpp"
#include "kernels/cuda/context.hpp"
#include "kernels/cuda/fusions.hpp"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/tiles.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using Run = std::function<void(const Shape&, const Operands&, Stream&)>;

class PlainLayer final : public Layer {
 public:
  explicit PlainLayer(Run run) : run_(std::move(run)) {}

  Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    return [this, shape, operands](Stream& stream) { run_(shape, operands, stream); };
  }

 private:
  Run run_;
};

/// Its calls return a depth, or a negative number where no profiler listens.
struct NvtxRange {
  explicit NvtxRange(const std::string& name) { nvtxRangePushA(name.c_str()); }
  ~NvtxRange() { nvtxRangePop(); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

std::string cuda_version(cudaError_t (*query)(int*), const char* call) {
  int number = 0;
  check(query(&number), call);
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

std::string dotted(const Version& version) { return fmt::to_string(fmt::join(version, ".")); }

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Context context)
      : context_(std::move(context)), disabled_(disabled_features()), enabled_(enabled_kernels()) {}

  Device& device() override { return *context_.device; }

  std::vector<DataType> precisions() const override {
    const int capability = context_.device->info().compute_capability;
    std::vector native{DataType::fp16};
    if (capability >= 80) native.push_back(DataType::bf16);
    native.push_back(DataType::fp32);
    for (const DataType type : {DataType::fp8, DataType::int8})
      if (has_tiles_for(type)) native.push_back(type);
    return native;
  }

  std::map<std::string, std::string> libraries() const override {
    return {{"CUDA driver", cuda_version(cudaDriverGetVersion, "cudaDriverGetVersion")},
            {"CUDA runtime", cuda_version(cudaRuntimeGetVersion, "cudaRuntimeGetVersion")},
            {"cuBLASLt", dotted(context_.cublas->version())},
            {"cuDNN", dotted(context_.cudnn->version())}};
  }

  std::unique_ptr<Layer> load(const Op& op, const Formats& formats) override {
    if (formats.any_narrow() && formats.wide != DataType::fp16)
      throw std::invalid_argument("the CUDA backend has 8 bits beside fp16 alone");
    return std::visit([&](const auto& kind) { return load_layer(kind, formats, context_); }, op);
  }

  Launch fuse(const Fusion& fusion, Stream& stream) override {
    return fastest_fusion(fusion, context_, stream);
  }

  int sub_batch_size(const SubBatching& ops, Stream& stream) override {
    return fastest_sub_batch(ops, context_, stream);
  }

  Launch named(const std::string& name, Launch step) override {
    return [name, step = std::move(step)](Stream& stream) {
      const NvtxRange range(name);
      step(stream);
    };
  }

  Launch combine(std::vector<Launch> steps, Stream& stream) override {
    return capture(in_turn(std::move(steps)), stream);
  }

  TuningTable& tuning() override { return context_.tuner.table(); }

  void leave_processors(int count) override {
    context_.processors = count == 0 ? 0 : std::max(context_.device->info().processors - count, 1);
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> warnings;
    if (!disabled_.empty())
      warnings.push_back(
          fmt::format("HPINFER_DISABLE turns off {}, so the figures may be too low.", disabled_));
    if (!enabled_.empty()) {
      warnings.push_back(
          fmt::format("HPINFER_ENABLE turns on kernels that have not yet passed on a GPU: {}.", enabled_));
    }
    const Version cublas = context_.cublas->version();
    if (context_.device->info().compute_capability / 10 == 10 && cublas < Version{13, 1, 1}) {
      warnings.push_back(fmt::format(
          "cuBLASLt {} has a known fault that can give wrong values on this GPU. Install 13.1.1 or newer "
          "before you blame the hardware for a wrong answer.",
          dotted(cublas)));
    }
    constexpr int default_queues = 8;
    const char* const queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    if (queues != nullptr && std::strtol(queues, nullptr, 10) < default_queues) {
      warnings.push_back(fmt::format(
          "CUDA_DEVICE_MAX_CONNECTIONS={} makes transfers wait behind whole batches; unset it.", queues));
    }
    return warnings;
  }

 private:
  Context context_;
  std::string disabled_;
  std::string enabled_;
};

}  // namespace

std::vector<const void*> Context::cold_weights(DataType type, std::int64_t count,
                                               std::size_t bytes_read) const {
  constexpr std::size_t beyond_any_cache = std::size_t{256} << 20U;
  constexpr std::size_t most = 32;
  std::vector<const void*> result;
  for (const auto& loaded : weights.at({type, count})) {
    const SharedBuffer buffer = loaded.lock();
    if (buffer && result.size() < most && result.size() * bytes_read < beyond_any_cache)
      result.push_back(buffer->data());
  }
  return result;
}

std::unique_ptr<Layer> plain_layer(Run run) { return std::make_unique<PlainLayer>(std::move(run)); }

std::unique_ptr<Backend> make_backend(Context context) {
  return std::make_unique<CudaBackend>(std::move(context));
}

}  // namespace hpinfer::kernels::cuda
