// The reference backend's ops.
#pragma once

#include <memory>
#include <optional>

#include "kernels/host/host_backend.hpp"

namespace hpinfer::kernels::reference {

using host::load;

std::unique_ptr<Layer> load(const Conv& op);
std::unique_ptr<Layer> load(const ImageConv& op, const Format& pixels);
std::unique_ptr<Layer> load(const MaxPool& op);
std::unique_ptr<Layer> load(const AveragePool& op);
std::unique_ptr<Layer> load(const Linear& op);
std::unique_ptr<Layer> load(const LayerNorm& op);
std::unique_ptr<Layer> load(const Attention& op);
std::unique_ptr<Layer> load(const TokenEmbed& op);
std::unique_ptr<Layer> load(const RmsNorm& op);
std::unique_ptr<Layer> load(const GatedSilu& op);
std::unique_ptr<Layer> load(const PagedAttention& op, const std::optional<Fp8Cache>& fp8_cache);
std::unique_ptr<Layer> load(const Experts& op, DataType input);

/// Makes the fp32 layer of `op` read and write its 8-bit tensors.
std::unique_ptr<Layer> in_formats(std::unique_ptr<Layer> wide, const Op& op, const Formats& formats);

}  // namespace hpinfer::kernels::reference
