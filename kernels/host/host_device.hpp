// The host as a device. Its streams run apart from the caller, as a GPU's do.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/device.hpp"

namespace hpinfer::kernels {

/// Work on its streams has `threads` OpenMP threads. As on a GPU, a stream that has failed skips all
/// later work, and freeing a buffer waits for what is queued.
std::unique_ptr<Device> open_host(int threads);

/// A launch that queues `work` on a stream of `open_host`.
Launch on_host(std::function<void()> work);
/// For work that starts no threads, so that none has to be woken for it.
Launch on_host_alone(std::function<void()> work);

/// Reading or copying fewer bytes than this is brief work, and waking other threads costs more than they
/// save.
inline constexpr std::size_t brief_bytes = std::size_t{4} << 20U;
/// `Stream::call` on a stream of `open_host`, for brief work that never waits.
void call_briefly(Stream& stream, std::function<void()> work);

/// A `Stream::feed` that has not been carried out.
struct Feed {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;
};

/// Takes over the feeds that wait on a stream of `open_host`. The caller's next work must carry them out.
std::vector<Feed> take_feeds(Stream& stream);
void carry_out(std::span<const Feed> feeds);

}  // namespace hpinfer::kernels
