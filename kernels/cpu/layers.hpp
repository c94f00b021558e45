// The cpu backend's ops.
#pragma once

#include <memory>

#include "kernels/backend.hpp"

namespace hpinfer::kernels::cpu {

struct Context {
  Device* device = nullptr;
  Formats formats;

  [[nodiscard]] int threads() const { return device->info().processors; }
};

std::unique_ptr<Layer> load(const Conv& op, const Context& context);
std::unique_ptr<Layer> load(const ImageConv& op, const Context& context);
std::unique_ptr<Layer> load(const MaxPool& op, const Context& context);
std::unique_ptr<Layer> load(const AveragePool& op, const Context& context);
std::unique_ptr<Layer> load(const Linear& op, const Context& context);
std::unique_ptr<Layer> load(const LayerNorm& op, const Context& context);
std::unique_ptr<Layer> load(const Attention& op, const Context& context);
std::unique_ptr<Layer> load(const TokenEmbed& op, const Context& context);
std::unique_ptr<Layer> load(const RmsNorm& op, const Context& context);
std::unique_ptr<Layer> load(const GatedSilu& op, const Context& context);
std::unique_ptr<Layer> load(const PagedAttention& op, const Context& context);
std::unique_ptr<Layer> load(const Experts& op, const Context& context);

}  // namespace hpinfer::kernels::cpu
