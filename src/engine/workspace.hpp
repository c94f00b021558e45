// The memory that a graph runs in, apart from weights and scratch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/buffer_plan.hpp"
#include "engine/engine.hpp"
#include "kernels/backend.hpp"
#include "models/graph.hpp"

namespace hpinfer::engine {

/// The tensors and indices on the device by which a batch enters and leaves a graph.
struct Ports {
  void* requests = nullptr;
  const std::int32_t* starts = nullptr;
  void* checksums = nullptr;
  void* answer = nullptr;
  // For a language model.
  void* choices = nullptr;
  const std::int32_t* sample_starts = nullptr;  ///< `starts`, once each sample has one row
  const std::int32_t* past = nullptr;
  const std::int32_t* pages = nullptr;
  // For a mixture of experts.
  const std::uint64_t* sample_keys = nullptr;
  std::int16_t* picked = nullptr;
  std::uint64_t* receipts = nullptr;
  kernels::ExpertTally* tallies = nullptr;  ///< by layer
  // For a stage of a pipeline.
  void* entering_checksums = nullptr;
  void* leaving_checksums = nullptr;
};

/// The entries of `Ports::picked` for one row; 0 in a dense model.
std::size_t picks_per_row(const models::Graph& graph);

/// What one batch brings to the device and takes from it.
class BatchBuffers {
 public:
  BatchBuffers(const models::Graph& graph, const kernels::Shape& largest, kernels::Device& device);
  static std::size_t bytes_needed(const models::Graph& graph, const kernels::Shape& largest);

  [[nodiscard]] Ports ports() const;
  /// Feeds the next launch with requests that lie end to end. Pieces that touch go as one copy.
  void upload_requests(std::span<const std::span<const std::byte>> pieces, kernels::Stream& stream);
  /// Queues the copy of where each sample starts, padded to `bucket`. The last such copy has finished.
  void upload_starts(std::span<const std::uint32_t> sample_bytes, const kernels::Shape& bucket,
                     kernels::Stream& stream);
  /// Queues copies that fill `rows` rows of requests with `pattern`, over and over.
  void fill_requests(std::span<const std::byte> pattern, int rows, kernels::Stream& stream);
  /// Queues the copy to the host of the answers to the samples last uploaded. The result views its target.
  Answers download(kernels::Stream& stream);

 private:
  std::size_t row_bytes_;
  std::size_t floats_per_row_;
  std::size_t samples_ = 0;
  kernels::Buffer requests_;
  kernels::Buffer starts_, host_starts_;
  kernels::Buffer checksums_, host_checksums_;
  kernels::Buffer outputs_, host_outputs_;
};

/// The tensors between a graph's first op and its last. All batches share it, since they compute in turn.
class Arena {
 public:
  /// `graph` outlives it.
  Arena(const models::Graph& graph, const kernels::Shape& largest, kernels::Device& device)
      : graph_(graph),
        plan_(
            plan_buffers(graph, largest, device.info().is_gpu() ? Residuals::kept : Residuals::overwritten)),
        memory_(device.allocate(plan_.bytes)) {}

  /// Without scratch or cache.
  [[nodiscard]] kernels::Operands operands(models::Tensor node, const Ports& ports) const;

 private:
  [[nodiscard]] void* address(models::Tensor tensor, const kernels::Format& format, const Ports& ports) const;

  const models::Graph& graph_;
  BufferPlan plan_;
  kernels::Buffer memory_;
};

/// The samples, rows and longest sample of a batch. Throws if it is empty, or does not fit `graph`.
kernels::Shape shape_of(const Batch& batch, const models::Graph& graph);

/// Times a stage of a batch. `begin` follows the stream's earlier work, so waiting is left out.
struct Stage {
  explicit Stage(kernels::Device& device) : begin(device.make_event()), end(device.make_event()) {}

  void run(kernels::Stream& stream, const Stage* after, const auto& work) const {
    if (after != nullptr) stream.wait(*after->end);
    stream.record(*begin);
    work();
    stream.record(*end);
  }
  [[nodiscard]] double seconds() const { return end->seconds_since(*begin); }

  std::unique_ptr<kernels::Event> begin;
  std::unique_ptr<kernels::Event> end;
};

/// Waits for a stream's work when it goes, so that the memory which that work uses may go after it.
class DrainedStream {
 public:
  explicit DrainedStream(kernels::Device& device) : stream_(device.make_stream(kernels::Priority::normal)) {}
  ~DrainedStream();
  /// The same stream.
  DrainedStream(const DrainedStream&) = default;
  DrainedStream& operator=(const DrainedStream&) = delete;

  kernels::Stream& operator*() const { return *stream_; }
  kernels::Stream* operator->() const { return stream_.get(); }

 private:
  std::shared_ptr<kernels::Stream> stream_;
};

}  // namespace hpinfer::engine
