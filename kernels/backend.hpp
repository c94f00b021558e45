// What a backend offers: it loads ops and prepares them for shapes. It sees no clock and no verdict.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/device.hpp"
#include "kernels/formats.hpp"
#include "kernels/fusion.hpp"
#include "kernels/ops.hpp"

namespace hpinfer::kernels {

/// Queues prepared work on a stream, without waiting or allocating device memory.
/// It must not outlive the layers that it came from.
using Launch = std::function<void(Stream&)>;

inline Launch in_turn(std::vector<Launch> steps) {
  return [steps = std::move(steps)](Stream& stream) {
    for (const Launch& step : steps) step(stream);
  };
}

/// An op with its weights in place.
class Layer {
 public:
  virtual ~Layer() = default;
  [[nodiscard]] virtual std::size_t scratch_bytes(const Shape& /*shape*/) const { return 0; }
  /// May tune by running the op on `stream`, so the operands must hold a plausible batch, and the output
  /// is overwritten. Equal ops on equal shapes share their plans, so preparing those again is cheap.
  [[nodiscard]] virtual Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) = 0;
};

/// A run of ops on images, which may take its batch in parts so that the maps between the ops stay in a
/// cache.
struct SubBatching {
  std::string key;  ///< names the ops and the batch
  int samples = 0;
  std::vector<int> sizes;  ///< that divide `samples`
  /// The ops, for `size` samples at a time. With all `samples`, that is the usual way.
  std::function<Launch(int size)> prepare;
  void* output = nullptr;  ///< of the last op
  std::int64_t outputs = 0;
  Formats formats;  ///< of the last op
};

/// The plan chosen for each op and shape. A backend follows the entries that it finds and adds the rest.
using TuningTable = std::map<std::string, std::string>;

/// An environment variable has a value that the backend does not know.
struct BadSetting : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Backend {
 public:
  virtual ~Backend() = default;
  [[nodiscard]] virtual Device& device() = 0;
  /// The precisions that this hardware runs natively, the default first. That one is wide.
  [[nodiscard]] virtual std::vector<DataType> precisions() const = 0;
  /// Library name to version.
  [[nodiscard]] virtual std::map<std::string, std::string> libraries() const = 0;
  [[nodiscard]] virtual std::unique_ptr<Layer> load(const Op& op, const Formats& formats) = 0;
  /// One launch for all of the ops, which have just run; empty unless it is faster than their own. It may
  /// tune, as `Layer::prepare` does.
  [[nodiscard]] virtual Launch fuse(const Fusion& /*fusion*/, Stream& /*stream*/) { return {}; }
  /// The size at which the ops are fastest, which may be that of the whole batch. They have just run.
  [[nodiscard]] virtual int sub_batch_size(const SubBatching& ops, Stream& /*stream*/) { return ops.samples; }
  /// `step` under a name, for profilers.
  [[nodiscard]] virtual Launch named(const std::string& /*name*/, Launch step) { return step; }
  /// One launch that does all of `steps` in order: a CUDA graph on a GPU. Each step has run once before.
  [[nodiscard]] virtual Launch combine(std::vector<Launch> steps, Stream& stream) = 0;
  [[nodiscard]] virtual TuningTable& tuning() = 0;
  /// Ops that are prepared from now on run beside kernels that hold `count` of a GPU's multiprocessors.
  virtual void leave_processors(int /*count*/) {}
  /// Settings and library versions that may spoil this backend's figures, a sentence for each.
  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }
};

/// Any backend's layer for an `Exchange`, made of a stream's copies.
std::unique_ptr<Layer> load_alone(const Exchange& op, DataType type, Device& device);

/// Plain fp32 loops on the host: the yardstick. For 8 bits it rounds weights and tensors, and no more.
std::unique_ptr<Backend> open_reference(int threads);

/// oneDNN. Throws in a build without it.
std::unique_ptr<Backend> open_cpu(int threads);
bool built_with_cpu();

/// cuDNN, cuBLASLt and our own kernels, on one of `visible_gpus`. Throws in a build without CUDA.
std::unique_ptr<Backend> open_cuda(int ordinal);
bool built_with_cuda();

struct GpuSurvey {
  std::vector<DeviceInfo> gpus;  ///< in the order of CUDA's ordinals
  std::string problem;           ///< why there is none
};
/// Creates no context on any GPU.
GpuSurvey visible_gpus();

}  // namespace hpinfer::kernels
