#include "kernels/cuda/upload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>
#include <thread>
#include <vector>

#include "kernels/cuda/elements.hpp"

namespace hpinfer::kernels::cuda {
namespace {

constexpr std::int64_t chunk_floats = 1U << 21U;
constexpr std::size_t least_floats_per_thread = 1U << 17U;

/// Generating or reading weights takes far longer than copying and rounding them.
void read_with_threads(const Weights& weights, std::int64_t first, std::span<float> out) {
  const std::size_t threads = std::max(1U, std::thread::hardware_concurrency());
  const std::size_t share = std::max(least_floats_per_thread, (out.size() + threads - 1) / threads);
  std::vector<std::future<void>> reads;
  for (std::size_t begin = 0; begin < out.size(); begin += share)
    reads.push_back(std::async(std::launch::async, std::cref(weights.read), first + begin,
                               out.subspan(begin, std::min(share, out.size() - begin))));
  for (auto& read : reads) read.get();
}

}  // namespace

Uploader::Uploader(Device& device)
    : device_(&device),
      stream_(device.make_stream(Priority::normal)),
      pinned_(device.allocate_host(chunk_floats * sizeof(float))),
      unrounded_(device.allocate(chunk_floats * sizeof(float))) {}

SharedBuffer Uploader::upload(const Weights& weights, std::int64_t count, DataType type) {
  return upload(std::array{Part{&weights, count}}, type);
}

SharedBuffer Uploader::upload(std::span<const Part> parts, DataType type) {
  auto result = allocate_for(parts, type);
  std::byte* to = result->data();
  for (const Part& part : parts) {
    write(*part.weights, to, type);
    to += part.count * size_of(type);
  }
  stream_->synchronize();
  return result;
}

Uploader::Scaled Uploader::upload_scaled(const Weights& weights, int rows, DataType type) {
  return upload_scaled(std::array{Part{&weights, weights.count, rows}}, type);
}

Uploader::Scaled Uploader::upload_scaled(std::span<const Part> parts, DataType type) {
  Scaled result{allocate_for(parts, type), {}};
  const Buffer unrounded = device_->allocate(std::ranges::max(parts, {}, &Part::count).count * sizeof(float));
  const Buffer by_row = device_->allocate(std::ranges::max(parts, {}, &Part::rows).rows * sizeof(float));
  std::byte* to = result.elements->data();
  for (const auto& [weights, count, rows] : parts) {
    write(*weights, unrounded.data(), DataType::fp32);
    find_largest({unrounded.data(), DataType::fp32, count}, rows, by_row.as<float>(), *stream_);
    std::vector<float> largest(rows);
    stream_->copy(largest.data(), by_row.data(), rows * sizeof(float));
    stream_->synchronize();
    const std::vector<float> scales = weight_scales(std::move(largest), type);
    stream_->copy(by_row.data(), scales.data(), rows * sizeof(float));
    round_rows(unrounded.as<float>(), rows, by_row.as<float>(), {to, type, count}, *stream_);
    stream_->synchronize();
    result.scales.insert(result.scales.end(), scales.begin(), scales.end());
    to += count;
  }
  return result;
}

SharedBuffer Uploader::upload_bytes(std::span<const std::byte> bytes) {
  auto result = std::make_shared<const Buffer>(device_->allocate(bytes.size()));
  stream_->copy(result->data(), bytes.data(), bytes.size());
  stream_->synchronize();
  return result;
}

SharedBuffer Uploader::allocate_for(std::span<const Part> parts, DataType type) {
  std::int64_t all = 0;
  for (const Part& part : parts) {
    std::int64_t seeded = 0;
    for (const auto& block : part.weights->seeded) seeded += block.rows * block.columns;
    for (const std::int64_t given : {part.weights->count, seeded})
      if (given != 0 && given != part.count)
        throw std::invalid_argument(
            fmt::format("a tensor has {} weights where {} are needed", given, part.count));
    all += part.count;
  }
  return std::make_shared<const Buffer>(device_->allocate(all * size_of(type)));
}

void Uploader::write(const Weights& weights, std::byte* to, DataType type) {
  if (weights.seeded.empty())
    copy_chunks(weights, to, type);
  else
    generate_blocks(weights, to, type);
}

void Uploader::generate_blocks(const Weights& weights, std::byte* to, DataType type) {
  for (const auto& block : weights.seeded) {
    const std::int64_t count = block.rows * block.columns;
    generate(block, {to, type, count}, *stream_);
    to += count * size_of(type);
  }
}

void Uploader::copy_chunks(const Weights& weights, std::byte* to, DataType type) {
  for (std::int64_t first = 0; first < weights.count; first += chunk_floats) {
    const std::span chunk(pinned_.as<float>(), std::min(chunk_floats, weights.count - first));
    read_with_threads(weights, first, chunk);
    stream_->copy(unrounded_.data(), chunk.data(), chunk.size_bytes());
    round_floats(unrounded_.as<float>(), {to + first * size_of(type), type, std::ssize(chunk)}, *stream_);
    stream_->synchronize();
  }
}

}  // namespace hpinfer::kernels::cuda
