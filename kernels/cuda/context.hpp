// What the layers of one GPU share, and how each op becomes a layer.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/cuda/libraries.hpp"
#include "kernels/cuda/plan_timer.hpp"
#include "kernels/cuda/tuner.hpp"
#include "kernels/cuda/upload.hpp"

namespace hpinfer::kernels::cuda {

struct Context {
  std::unique_ptr<Device> device;
  std::unique_ptr<Cudnn> cudnn;
  std::unique_ptr<Cublas> cublas;
  Uploader uploader{*device};
  Instruments instruments{*device};
  Tuner tuner{};
  /// The weights of all products and convolutions, by their type and count.
  std::map<std::pair<DataType, std::int64_t>, std::vector<std::weak_ptr<const Buffer>>> weights{};
  /// The multiprocessors that new plans may count on; 0 for all.
  int processors = 0;

  /// With few rows the time goes into reading the weights, which in a model have left the L2 cache since
  /// their last use. The weights of equal layers, taken in turn, do the same to each other. A run reads
  /// `bytes_read`.
  [[nodiscard]] std::vector<const void*> cold_weights(DataType type, std::int64_t count,
                                                      std::size_t bytes_read) const;
};

std::unique_ptr<Backend> make_backend(Context context);

std::unique_ptr<Layer> load_layer(const Conv& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const ImageConv& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const MaxPool& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const AveragePool& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Linear& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const LayerNorm& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Embed& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Attention& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const TokenEmbed& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const RmsNorm& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const GatedSilu& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const PagedAttention& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Route& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Experts& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Collect& op, const Formats& formats, Context& context);
inline std::unique_ptr<Layer> load_layer(const Exchange& op, const Formats& formats, Context& context) {
  return load_alone(op, formats.output.type, *context.device);
}
std::unique_ptr<Layer> load_layer(const LastRows& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const ArgMax& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Scan& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Copy& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const DoubleProduct& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Checksum& op, const Formats& formats, Context& context);
std::unique_ptr<Layer> load_layer(const Hold& op, const Formats& formats, Context& context);

/// A layer that needs no tuning and no scratch memory. `run` owns the weights.
std::unique_ptr<Layer> plain_layer(std::function<void(const Shape&, const Operands&, Stream&)> run);

}  // namespace hpinfer::kernels::cuda
