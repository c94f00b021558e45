#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <numeric>
#include <utility>

#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"

namespace hpinfer::kernels::host {
namespace {

using Word = std::uint64_t;

constexpr std::int64_t line_words = 8;
constexpr std::int64_t run_words = 4 * line_words;
constexpr std::int64_t task_words = 512 * 1024;
/// Some cores need several streams to use all their outstanding misses, and others are far quicker with one.
constexpr std::array<std::int64_t, 4> stream_trials{1, 4, 1, 4};
constexpr std::int64_t prefetch_words = 256;

HPINFER_VECTOR_CLONES Word scan(const Word* words, std::int64_t count, std::int64_t streams) {
  const std::int64_t length = count / streams;
  std::array<Word, line_words> sums{};
  for (std::int64_t at = 0; at < length; at += run_words) {
    const std::int64_t ahead = std::min(at + prefetch_words, length - run_words);
    for (std::int64_t stream = 0; stream < streams; ++stream) {
      for (std::int64_t line = stream * length; line < stream * length + run_words; line += line_words) {
        __builtin_prefetch(&words[line + ahead], 0, /*into L2*/ 2);
#pragma omp simd
        for (std::int64_t i = 0; i < line_words; ++i) sums[i] ^= words[line + at + i];
      }
    }
  }
  return std::reduce(sums.begin(), sums.end(), Word{0}, std::bit_xor{});
}

class ScanLayer final : public Layer {
 public:
  explicit ScanLayer(const Scan& op) : words_(op.bytes / sizeof(Word)) {}

  [[nodiscard]] Launch prepare(const Shape& /*shape*/, const Operands& operands, Stream& stream) override {
    std::int64_t streams = 1;
    on_host([&] { streams = quickest_streams(operands); })(stream);
    stream.synchronize();
    return on_host([this, operands, streams] { run(operands, streams); });
  }

 private:
  [[nodiscard]] std::int64_t quickest_streams(const Operands& operands) const {
    using std::chrono::steady_clock;
    std::pair<steady_clock::duration, std::int64_t> quickest{steady_clock::duration::max(), 1};
    for (const std::int64_t streams : stream_trials) {
      const auto start = steady_clock::now();
      run(operands, streams);
      quickest = std::min(quickest, {steady_clock::now() - start, streams});
    }
    return quickest.second;
  }

  void run(const Operands& operands, std::int64_t streams) const {
    std::atomic<Word> sum = 0;
    parallel_spans(words_, task_words, [&](std::int64_t first, std::int64_t end) {
      sum ^= scan(static_cast<const Word*>(operands.input) + first, end - first, streams);
    });
    *static_cast<Word*>(operands.output) = sum;
  }

  std::int64_t words_;
};

}  // namespace

std::unique_ptr<Layer> load(const Scan& op) { return std::make_unique<ScanLayer>(op); }

}  // namespace hpinfer::kernels::host
