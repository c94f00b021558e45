// The memory probe: all ranks at once read a large buffer, and then copy one half of it to the other.
#include <algorithm>
#include <array>

#include "kernels/bandwidth/read_bandwidth.hpp"
#include "probes/probes.hpp"
#include "probes/repeats.hpp"

namespace hpinfer::probes {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;
constexpr kernels::Shape shape{1, 1, 1};

/// No GPU has over 256 MB of cache, and no CPU over 13 MB for each core.
std::size_t buffer_bytes(const Session& session) {
  const std::size_t ranks = session.on_gpu() ? session.ranks_on_device : session.node.size();
  const std::size_t processors = session.device().info().processors;
  const std::size_t for_threads = (session.crowded ? 16 : 64 * processors) * mebibyte;
  const std::size_t wanted = session.on_gpu() ? std::min<std::size_t>(64 * processors, 2048) * mebibyte
                                              : std::max(for_threads, 512 * mebibyte / ranks);
  const std::size_t bytes = std::min(wanted, session.device().free_bytes() / ranks / 2);
  return std::max<std::size_t>(bytes / kernels::scan_piece_bytes, 1) * kernels::scan_piece_bytes;
}

ProbeRow row_of(const Session& session, ProbeFigure figure, std::int64_t moved_bytes,
                const Repeats& repeats) {
  const double seconds = repeats.typical_s(session);
  return {.rank = session.world.rank(),
          .figure = figure,
          .size_bytes = moved_bytes,
          .time_s = seconds,
          .bytes_per_s = static_cast<double>(moved_bytes) / seconds,
          .checked = repeats.results.checked,
          .wrong = repeats.results.wrong};
}

ProbeRow read(const Session& session, kernels::Stream& stream, const kernels::Buffer& memory) {
  const std::uint64_t expected = fill_for_scan(memory, session.device(), stream);
  const std::int64_t bytes = std::ssize(memory.bytes());
  const auto scan = session.backend.load(kernels::Scan{bytes}, kernels::DataType::fp32);
  const kernels::Buffer answer = session.device().allocate(sizeof expected);
  const std::array works{Work{scan->prepare(shape, {.input = memory.data(), .output = answer.data()}, stream),
                              digest_on_host(std::as_bytes(std::span(&expected, 1)))}};
  return row_of(session, ProbeFigure::memory_read, bytes,
                repeat_until(session, stream, works, answer.bytes(), session.begin_part(0, 2)));
}

/// Counts what it reads and what it writes, as STREAM does.
ProbeRow copy(const Session& session, kernels::Stream& stream, const kernels::Buffer& memory) {
  constexpr std::size_t shift_bytes = 4096;
  const std::int64_t bytes = memory.size() / 2 - shift_bytes;
  const std::span<std::byte> target = memory.bytes().last(bytes);
  const auto layer = session.backend.load(kernels::Copy{bytes}, kernels::DataType::fp32);
  Digester digester(session.backend, stream);
  const auto from = [&](std::size_t offset) {
    const Memory source = memory.bytes().subspan(offset, bytes);
    return Work{layer->prepare(shape, {.input = source.data(), .output = target.data()}, stream),
                digester.digest(source)};
  };
  const std::array works{from(0), from(shift_bytes)};
  return row_of(session, ProbeFigure::memory_copy, 2 * bytes,
                repeat_until(session, stream, works, target, session.begin_part(1, 2)));
}

}  // namespace

Measurements measure_memory(Session& session) {
  const auto stream = session.device().make_stream(kernels::Priority::normal);
  const std::size_t bytes = buffer_bytes(session);
  // Each rank has to see what is free before another takes its share.
  session.node.barrier();
  const kernels::Buffer memory = session.device().allocate(bytes);
  Measurements measured{.rows = {read(session, *stream, memory)}};
  session.stop_if_asked();
  measured.rows.push_back(copy(session, *stream, memory));
  return measured;
}

}  // namespace hpinfer::probes
