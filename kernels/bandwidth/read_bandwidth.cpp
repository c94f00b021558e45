#include "kernels/bandwidth/read_bandwidth.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <span>
#include <stdexcept>

#include "kernels/random.hpp"

namespace hpinfer::kernels {
namespace {

using Word = std::uint64_t;

constexpr std::size_t piece_bytes = scan_piece_bytes;
constexpr std::size_t piece_words = piece_bytes / sizeof(Word);
constexpr int passes = 16;

/// Up to 1 GiB: more processors come with more cache. A few of a CPU's threads may use all of its cache.
std::size_t pieces_for(const Device& device) {
  const std::size_t wanted = std::clamp(4 * device.info().processors, device.info().is_gpu() ? 1 : 128, 256);
  return std::clamp<std::size_t>(device.free_bytes() / 8 / piece_bytes, 1, wanted);
}

double shortest_seconds(const Launch& launch, Device& device, Stream& stream) {
  std::array<std::unique_ptr<Event>, passes> ends;
  for (auto& end : ends) end = device.make_event();
  // The first pass is not timed. It keeps the device busy while the next is queued.
  for (const auto& end : ends) {
    launch(stream);
    stream.record(*end);
  }
  stream.synchronize();
  double shortest = std::numeric_limits<double>::infinity();
  for (int pass = 1; pass < passes; ++pass)
    shortest = std::min(shortest, ends[pass]->seconds_since(*ends[pass - 1]));
  return shortest;
}

}  // namespace

/// Each piece starts one word further into the same pattern, so that no two pieces cancel.
Word fill_for_scan(const Buffer& memory, Device& device, Stream& stream) {
  const std::size_t pieces = memory.size() / piece_bytes;
  const Buffer host = device.allocate_host(piece_bytes + pieces * sizeof(Word));
  const std::span pattern(host.as<Word>(), piece_words + pieces);
  for (std::size_t i = 0; i < pattern.size(); ++i) pattern[i] = RandomKey{}.with(i).bits;
  Word of_piece = std::reduce(pattern.data(), &pattern[piece_words], Word{0}, std::bit_xor{});
  Word of_all = 0;
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    stream.copy(memory.data() + piece * piece_bytes, &pattern[piece], piece_bytes);
    of_all ^= of_piece;
    of_piece ^= pattern[piece] ^ pattern[piece + piece_words];
  }
  stream.synchronize();
  return of_all;
}

double measure_read_bandwidth(Backend& backend) {
  Device& device = backend.device();
  const auto stream = device.make_stream(Priority::normal);
  const Buffer memory = device.allocate(pieces_for(device) * piece_bytes);
  const Word expected = fill_for_scan(memory, device, *stream);

  const Shape shape{1, 1, 1};
  const auto scan =
      backend.load(Scan{static_cast<std::int64_t>(memory.size())}, backend.precisions().front());
  const Buffer answer = device.allocate(sizeof(Word));
  const Buffer scratch = device.allocate(scan->scratch_bytes(shape));
  const Operands operands{.input = memory.data(), .output = answer.data(), .scratch = scratch.data()};
  const double seconds = shortest_seconds(scan->prepare(shape, operands, *stream), device, *stream);

  Word found = 0;
  stream->copy(&found, answer.data(), sizeof found);
  stream->synchronize();
  if (found != expected) throw std::runtime_error("a scan of device memory did not read what was written");
  return static_cast<double>(memory.size()) / seconds;
}

}  // namespace hpinfer::kernels
