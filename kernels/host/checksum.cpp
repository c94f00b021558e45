#include "kernels/checksum.hpp"

#include <bit>
#include <cstring>

#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/vector_checksum.hpp"

namespace hpinfer::kernels::host {
namespace {

/// Below this, waking other threads costs more than they save.
constexpr std::int64_t least_parallel_words = 1U << 20U;

/// `checksum`, two words at a time, so that vectors need no shuffles. The place's share of a term is a sum.
HPINFER_VECTOR_CLONES std::uint64_t sum_words(const std::uint32_t* words, std::uint32_t count,
                                              std::uint32_t first_place) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t place_step = checksum_factor << 32U;
  std::uint64_t place_share = (first_place + 1ULL) * place_step;
  std::uint64_t sum = count % 2 == 1 ? checksum_term(words[count - 1], first_place + count - 1) : 0;
  for (std::size_t i = 0; i < count / 2; ++i, place_share += 2 * place_step) {
    std::uint64_t pair = 0;
    std::memcpy(&pair, words + 2 * i, sizeof pair);
    const std::uint64_t first = (pair & 0xFFFFFFFFU) * checksum_factor + place_share;
    const std::uint64_t second = (pair >> 32U) * checksum_factor + place_share + place_step;
    sum += (first ^ (first >> 29U)) + (second ^ (second >> 29U));
  }
  return sum;
}

class ChecksumLayer final : public Layer {
 public:
  explicit ChecksumLayer(const Checksum& op) : row_words_(op.words_per_row) {}

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    const auto sum_one = [this, operands](std::int64_t sample) { sum(operands, sample); };
    if (shape.rows * row_words_ >= least_parallel_words)
      return on_host([=, this] { parallel_rows(shape.samples, shape.longest * row_words_, sum_one); });
    return on_host_alone([=] {
      for (int sample = 0; sample < shape.samples; ++sample) sum_one(sample);
    });
  }

 private:
  void sum(const Operands& operands, std::int64_t sample) const {
    const std::int64_t past = operands.past != nullptr ? operands.past[sample] : 0;
    const std::int64_t rows = operands.starts[sample + 1] - operands.starts[sample];
    const auto* words =
        static_cast<const std::uint32_t*>(operands.input) + operands.starts[sample] * row_words_;
    static_cast<std::uint64_t*>(operands.output)[sample] =
        sum_words(words, rows * row_words_, past * row_words_);
  }

  std::int64_t row_words_;
};

}  // namespace

std::uint64_t vector_checksum(std::span<const std::byte> bytes) {
  return sum_words(reinterpret_cast<const std::uint32_t*>(bytes.data()), bytes.size() / sizeof(std::uint32_t),
                   0);
}

std::unique_ptr<Layer> load(const Checksum& op) { return std::make_unique<ChecksumLayer>(op); }

}  // namespace hpinfer::kernels::host
