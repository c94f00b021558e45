#include "probes/product.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "kernels/conversion.hpp"
#include "records/wire.hpp"

namespace hpinfer::probes {
namespace {

using kernels::DataType;
using records::Precision;

/// How far the second product's factors lie behind the first's. It keeps them aligned.
constexpr std::int64_t shift_rows = 8;
constexpr std::uint32_t spots = 512;

/// fp32 stands in for fp64.
DataType type_of(Precision precision) {
  for (const DataType type : {DataType::fp16, DataType::bf16, DataType::fp8, DataType::int8})
    if (name_of(type) == name_of(precision)) return type;
  return DataType::fp32;
}

/// `random_bell` stays within this many deviations.
constexpr float bell_reach = 3.46F;

kernels::Formats formats_of(DataType type, const kernels::Backend& backend, float deviation) {
  if (!is_8_bit(type)) return type;
  kernels::Formats formats(backend.precisions().front());
  formats.input = {type, scale_for(bell_reach * deviation, type)};
  return formats;
}

/// Enough to fill the device, and not chosen by timing, so that identical devices give identical bits.
std::int64_t order_for(const Session& session, Precision precision) {
  if (session.on_gpu()) {
    const std::int64_t order = std::min(1024 * session.device().info().processors, 8192);
    return type_of(precision) == DataType::fp32 ? order / 2 : order;
  }
  if (session.crowded) return 384;
  // Sixteen blocks of the output for each thread.
  return 192 * std::min<std::int64_t>(std::ceil(4 * std::sqrt(session.device().info().processors)), 32);
}

/// Outputs have a deviation of about 1. In 16 bits this is a few roundings; in fp32 it refuses TF32.
double tolerance_of(Precision precision) {
  if (precision == Precision::fp64) return 1e-12;
  if (precision == Precision::fp32) return 1e-4;
  if (precision == Precision::fp8) return 0x1p-4;  // tensor cores keep few bits of its sums
  return precision == Precision::fp16 ? 0x1p-9 : 0x1p-6;
}

void share_plans(const collectives::Communicator& kind, kernels::TuningTable& table) {
  std::vector<Property> plans;
  for (const auto& [key, plan] : table) plans.push_back({key, plan});
  collectives::Bytes bytes = records::encode(plans);
  kind.broadcast(bytes, 0);
  for (const auto& [key, plan] : records::decode<decltype(plans)>(bytes)) table[key] = plan;
}

}  // namespace

Product::Product(const Session& session, kernels::Stream& stream, Precision precision)
    : stream_(stream),
      precision_(precision),
      order_(order_for(session, precision)),
      key_(kernels::random_key(session.settings.seed, "product")),
      deviation_(std::pow(order_, -0.25)),
      formats_(formats_of(type_of(precision), session.backend, deviation_)),
      layer_(session.backend.load(op(), formats_)),
      output_(session.device().allocate(order_ * order_ * element_bytes(formats_.output))) {
  const int rows = order_;
  scratch_ = session.device().allocate(layer_->scratch_bytes({rows, rows, 1}));
  upload_input(session.device());
  if (session.kind.rank() == 0) std::ignore = prepare(0);
  share_plans(session.kind, session.backend.tuning());
  Digester digester(session.backend, stream);
  for (int work = 0; Work& each : works_) {
    each.launch = prepare(work);
    each.launch(stream);
    each.expected = digester.digest(output());
    first_results_.add(spots_are_right(work++));
    session.count_result();
  }
}

double Product::flops() const { return 2 * std::pow(order_, 3); }

/// A linear layer holds its right factor, where the fp64 product finds it behind the left one.
std::int64_t Product::first_right_row(int work) const {
  return order_ + (in_doubles() ? work : 1) * shift_rows;
}

std::vector<float> Product::drawn_row(std::int64_t row) const {
  std::vector<float> values(order_);
  for (std::int64_t i = 0; i < order_; ++i) values[i] = deviation_ * random_bell(key_, row * order_ + i);
  return values;
}

void Product::write_row(std::span<const float> values, const kernels::Format& format, std::byte* to) const {
  if (!in_doubles()) {
    narrow(values, format, to);
    return;
  }
  // The factor fills the low bits, since the power that arithmetic draws depends on them.
  std::ranges::transform(values, reinterpret_cast<double*>(to),
                         [](double value) { return value * (std::numbers::pi / 3); });
}

std::vector<double> Product::read_values(std::span<const std::byte> elements,
                                         const kernels::Format& format) const {
  const std::size_t count = elements.size() / element_bytes(format);
  if (in_doubles()) {
    std::vector<double> values(count);
    std::memcpy(values.data(), elements.data(), elements.size());
    return values;
  }
  std::vector<float> values(count);
  widen(elements.data(), format, values);
  return {values.begin(), values.end()};
}

std::vector<double> Product::held_row(std::int64_t row, bool of_weights) const {
  const std::vector<float> values = drawn_row(row);
  kernels::Format format = formats_.input;
  if (of_weights && format.narrow()) {
    const auto [lowest, highest] = std::ranges::minmax(values);
    format.scale = scale_for(std::max(-lowest, highest), format.type);
  }
  std::vector<std::byte> elements(order_ * element_bytes(format));
  write_row(values, format, elements.data());
  return read_values(elements, format);
}

kernels::Op Product::op() const {
  if (in_doubles()) return kernels::DoubleProduct{order_};
  const kernels::SeededBlock block{.key = key_,
                                   .deviation = deviation_,
                                   .first_index = static_cast<std::uint32_t>(first_right_row(0) * order_),
                                   .row_stride = static_cast<std::uint32_t>(order_),
                                   .rows = order_,
                                   .columns = order_};
  const auto read = [block](std::int64_t first, std::span<float> out) {
    for (float& value : out) value = block.deviation * random_bell(block.key, block.first_index + first++);
  };
  const int features = order_;
  return kernels::Linear{features, features, {order_ * order_, read, {block}}};
}

void Product::upload_input(kernels::Device& device) {
  constexpr std::int64_t rows_per_copy = 128;
  const std::int64_t rows = (in_doubles() ? 2 : 1) * order_ + shift_rows;
  const std::size_t row_bytes = order_ * element_bytes(formats_.input);
  input_ = device.allocate(rows * row_bytes);
  const kernels::Buffer pinned = device.allocate_host(rows_per_copy * row_bytes);
  for (std::int64_t first = 0; first < rows; first += rows_per_copy) {
    const std::int64_t count = std::min(rows_per_copy, rows - first);
    for (std::int64_t i = 0; i < count; ++i)
      write_row(drawn_row(first + i), formats_.input, pinned.data() + i * row_bytes);
    stream_.copy(input_.data() + first * row_bytes, pinned.data(), count * row_bytes);
    stream_.synchronize();
  }
}

kernels::Launch Product::prepare(int work) {
  const int rows = order_;
  return layer_->prepare({rows, rows, 1},
                         {.input = input_.data() + work * shift_rows * order_ * element_bytes(formats_.input),
                          .output = output_.data(),
                          .scratch = scratch_.data()},
                         stream_);
}

bool Product::spots_are_right(int work) const {
  const std::size_t bytes = element_bytes(formats_.output);
  const auto place_of = [&](std::uint32_t spot) -> std::int64_t {
    return random_below(key_.with(work), spot, order_ * order_);
  };
  std::vector<std::byte> elements(spots * bytes);
  for (std::uint32_t spot = 0; spot < spots; ++spot)
    stream_.copy(&elements[spot * bytes], output_.data() + place_of(spot) * bytes, bytes);
  stream_.synchronize();
  const std::vector<double> found = read_values(elements, formats_.output);

  for (std::uint32_t spot = 0; spot < spots; ++spot) {
    const auto left = held_row(work * shift_rows + place_of(spot) / order_, false);
    const auto right = held_row(first_right_row(work) + place_of(spot) % order_, true);
    const double expected = std::transform_reduce(left.begin(), left.end(), right.begin(), 0.0);
    const bool close =
        std::abs(found[spot] - expected) <= tolerance_of(precision_) * (std::abs(expected) + 1);
    if (!close) return false;
  }
  return true;
}

std::vector<Precision> precisions_of(const kernels::Backend& backend) {
  std::vector<Precision> precisions;
  for (const DataType type : backend.precisions()) {
    for (const Precision precision : {Precision::fp16, Precision::bf16, Precision::fp32})
      if (type_of(precision) == type) precisions.push_back(precision);
  }
  precisions.push_back(Precision::fp64);
  return precisions;
}

}  // namespace hpinfer::probes
