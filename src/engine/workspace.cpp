#include "engine/workspace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <stdexcept>

namespace hpinfer::engine {
namespace {

using kernels::Shape;
using kernels::Stream;
using models::Graph;

std::size_t request_bytes(const Graph& graph, const Shape& shape) { return shape.rows * graph.row_bytes; }
std::size_t start_bytes(const Shape& shape) { return (shape.samples + 1) * sizeof(std::int32_t); }
std::size_t checksum_bytes(const Shape& shape) { return shape.samples * sizeof(std::uint64_t); }
std::size_t answer_bytes(const Graph& graph, const Shape& shape) {
  return shape.rows * graph.answer_floats_per_row() * sizeof(float);
}

/// The experts and their collecting follow a `Route`, which knows its layer.
kernels::ExpertTally* tally_of(const Graph& graph, models::Tensor node, const Ports& ports) {
  const kernels::Op& op = graph[node].op;
  if (!std::holds_alternative<kernels::Experts>(op) && !std::holds_alternative<kernels::Collect>(op))
    return nullptr;
  while (!std::holds_alternative<kernels::Route>(graph[node].op)) node = graph[node].input;
  return ports.tallies + std::get<kernels::Route>(graph[node].op).layer;
}

}  // namespace

std::size_t picks_per_row(const Graph& graph) {
  const auto* route = graph.find<kernels::Route>();
  return route == nullptr ? 0 : static_cast<std::size_t>(route->layers) * route->top_k;
}

BatchBuffers::BatchBuffers(const Graph& graph, const Shape& largest, kernels::Device& device)
    : row_bytes_(graph.row_bytes),
      floats_per_row_(graph.answer_floats_per_row()),
      requests_(device.allocate(request_bytes(graph, largest))),
      starts_(device.allocate(start_bytes(largest))),
      host_starts_(device.allocate_host(starts_.size())),
      checksums_(device.allocate(checksum_bytes(largest))),
      host_checksums_(device.allocate_host(checksums_.size())),
      outputs_(device.allocate(answer_bytes(graph, largest))),
      host_outputs_(device.allocate_host(outputs_.size())) {}

std::size_t BatchBuffers::bytes_needed(const Graph& graph, const Shape& largest) {
  // Where the device is the host, the host's copies count too.
  return request_bytes(graph, largest) +
         2 * (start_bytes(largest) + checksum_bytes(largest) + answer_bytes(graph, largest));
}

void BatchBuffers::upload_requests(std::span<const std::span<const std::byte>> pieces, Stream& stream) {
  std::byte* target = requests_.data();
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    const std::byte* source = piece->data();
    std::size_t bytes = 0;
    for (; piece != pieces.end() && piece->data() == source + bytes; ++piece) bytes += piece->size();
    stream.feed(target, source, bytes);
    target += bytes;
  }
}

void BatchBuffers::upload_starts(std::span<const std::uint32_t> sample_bytes, const Shape& bucket,
                                 Stream& stream) {
  samples_ = sample_bytes.size();
  auto* starts = host_starts_.as<std::int32_t>();
  for (std::size_t sample = 0; sample < samples_; ++sample)
    starts[sample + 1] = starts[sample] + static_cast<std::int32_t>(sample_bytes[sample] / row_bytes_);
  std::fill(starts + samples_ + 1, starts + bucket.samples + 1, starts[samples_]);
  stream.copy(starts_.data(), starts, start_bytes(bucket));
}

void BatchBuffers::fill_requests(std::span<const std::byte> pattern, int rows, Stream& stream) {
  const std::size_t bytes = rows * row_bytes_;
  std::size_t filled = std::min(bytes, pattern.size());
  stream.copy(requests_.data(), pattern.data(), filled);
  for (; filled < bytes; filled *= 2)
    stream.copy(requests_.data() + filled, requests_.data(), std::min(filled, bytes - filled));
}

Answers BatchBuffers::download(Stream& stream) {
  const std::size_t rows = host_starts_.as<std::int32_t>()[samples_];
  const Answers answers{.checksums = {host_checksums_.as<std::uint64_t>(), samples_},
                        .outputs = {host_outputs_.as<float>(), rows * floats_per_row_}};
  stream.copy(host_checksums_.data(), checksums_.data(), answers.checksums.size_bytes());
  if (!answers.outputs.empty())
    stream.copy(host_outputs_.data(), outputs_.data(), answers.outputs.size_bytes());
  return answers;
}

Ports BatchBuffers::ports() const {
  return {requests_.data(), starts_.as<std::int32_t>(), checksums_.data(), outputs_.data()};
}

void* Arena::address(models::Tensor tensor, const kernels::Format& format, const Ports& ports) const {
  if (tensor == models::no_tensor) return nullptr;
  if (tensor == models::request_tensor) return ports.requests;
  if (tensor == models::checksum_tensor) return ports.checksums;
  if (tensor == graph_.answer()) return ports.answer;
  if (tensor == graph_.choices()) return ports.choices;
  if (tensor == graph_.entering_checksums) return ports.entering_checksums;
  if (tensor == graph_.leaving_checksums) return ports.leaving_checksums;
  return memory_.data() + (format.narrow() ? plan_.offsets : plan_.wide_offsets)[tensor];
}

kernels::Operands Arena::operands(models::Tensor node, const Ports& ports) const {
  const kernels::Formats& formats = graph_[node].formats;
  return {.input = address(graph_[node].input, formats.input, ports),
          .residual = address(graph_[node].residual, formats.residual, ports),
          .output = address(node, formats.output, ports),
          .starts = graph_[node].one_row_a_sample ? ports.sample_starts : ports.starts,
          .past = ports.past,
          .pages = ports.pages,
          .wide_output = formats.wide_copy ? address(node, formats.wide, ports) : nullptr,
          .sample_keys = ports.sample_keys,
          .picked = ports.picked,
          .receipts = ports.receipts,
          .tally = tally_of(graph_, node, ports)};
}

Shape shape_of(const Batch& batch, const Graph& graph) {
  Shape shape{.samples = static_cast<int>(batch.sample_bytes.size())};
  for (const std::uint32_t bytes : batch.sample_bytes) {
    if (bytes == 0 || bytes % graph.row_bytes != 0 || bytes > graph.max_rows * graph.row_bytes)
      throw std::invalid_argument(fmt::format("the model takes no sample of {} bytes", bytes));
    const auto rows = static_cast<int>(bytes / graph.row_bytes);
    shape.rows += rows;
    shape.longest = std::max(shape.longest, rows);
  }
  std::size_t bytes = 0;
  for (const auto piece : batch.pieces) bytes += piece.size();
  if (shape.samples == 0 || bytes != request_bytes(graph, shape)) {
    throw std::invalid_argument(fmt::format("a batch has {} bytes in its pieces and {} in its samples", bytes,
                                            request_bytes(graph, shape)));
  }
  return shape;
}

DrainedStream::~DrainedStream() {
  try {
    stream_->synchronize();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): work that has failed is over too
  }
}

}  // namespace hpinfer::engine
