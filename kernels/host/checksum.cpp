// The checksum is a model's first op, so it also carries out the feeds of its input. It reads each word from
// its place in the input, as the other ops will, and never from the feed's source.
#include "kernels/checksum.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/vector_checksum.hpp"
#include "kernels/host/word_sums.hpp"

namespace hpinfer::kernels::host {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint32_t);
/// Shorter samples are better copied all at once.
constexpr std::size_t least_fed_sample_bytes = 4 * copy_lead_bytes;

std::uint64_t sum_words(const Words& words) {
  static const PairSum pair_sum = find_pair_sum();
  const std::size_t paired = words.count / 2 * 2;
  return pair_sum(words, nullptr, nullptr) +
         checksum({words.bytes + paired * word_bytes, words.count % 2 * word_bytes},
                  words.first_place + paired);
}

std::uint64_t copy_and_sum(const Feed& feed, std::size_t first_place) {
  static const PairSum pair_sum = find_pair_sum();
  const std::size_t lead = std::min(copy_lead_bytes, feed.bytes);
  const std::size_t beside = (feed.bytes - lead) / (2 * word_bytes) * 2;
  const std::size_t copied = lead + beside * word_bytes;
  std::memcpy(feed.to, feed.from, lead);
  const std::uint64_t sum = pair_sum({feed.to, beside, first_place}, feed.from + lead, feed.to + lead);
  std::memcpy(feed.to + copied, feed.from + copied, feed.bytes - copied);
  return sum +
         sum_words({feed.to + beside * word_bytes, feed.bytes / word_bytes - beside, first_place + beside});
}

/// Whether the feeds fill exactly `input`, in order and with whole words.
bool fill_exactly(std::span<const Feed> feeds, std::span<const std::byte> input) {
  const std::byte* next = input.data();
  for (const Feed& feed : feeds) {
    if (feed.to != next || feed.bytes % word_bytes != 0) return false;
    next += feed.bytes;
  }
  return next == input.data() + input.size();
}

/// The feeds `fill_exactly` an input that holds the words.
std::uint64_t feed_and_sum(std::span<const Feed> feeds, const Words& words) {
  const std::size_t bytes = words.count * word_bytes;
  auto feed = std::ranges::upper_bound(
      feeds, words.bytes, {}, [](const Feed& each) -> const std::byte* { return each.to + each.bytes; });
  std::uint64_t sum = 0;
  for (std::size_t done = 0; done < bytes; ++feed) {
    const std::size_t skipped = words.bytes + done - feed->to;
    const Feed part{feed->to + skipped, feed->from + skipped, std::min(feed->bytes - skipped, bytes - done)};
    sum += copy_and_sum(part, words.first_place + done / word_bytes);
    done += part.bytes;
  }
  return sum;
}

class ChecksumLayer final : public Layer {
 public:
  explicit ChecksumLayer(const Checksum& op) : row_words_(op.words_per_row) {}

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    return [this, shape, operands](Stream& stream) {
      auto work = [this, shape, operands, feeds = take_feeds(stream)] { run(shape, operands, feeds); };
      if (is_parallel(shape))
        on_host(std::move(work))(stream);
      else
        call_briefly(stream, std::move(work));
    };
  }

 private:
  [[nodiscard]] bool is_parallel(const Shape& shape) const {
    return shape.rows * row_words_ * word_bytes >= brief_bytes;
  }

  [[nodiscard]] Words words_of(const Operands& operands, std::int64_t sample) const {
    const std::size_t past = operands.past != nullptr ? operands.past[sample] : 0;
    const std::size_t rows = operands.starts[sample + 1] - operands.starts[sample];
    return {static_cast<const std::byte*>(operands.input) + operands.starts[sample] * row_words_ * word_bytes,
            rows * row_words_, past * row_words_};
  }

  void run(const Shape& shape, const Operands& operands, std::span<const Feed> feeds) const {
    const std::span input(words_of(operands, 0).bytes,
                          (operands.starts[shape.samples] - operands.starts[0]) * row_words_ * word_bytes);
    const bool copies_beside =
        shape.longest * row_words_ * word_bytes >= least_fed_sample_bytes && fill_exactly(feeds, input);
    if (!copies_beside) carry_out(feeds);
    const auto sum = [&](std::int64_t sample) {
      const Words words = words_of(operands, sample);
      static_cast<std::uint64_t*>(operands.output)[sample] =
          copies_beside ? feed_and_sum(feeds, words) : sum_words(words);
    };
    if (is_parallel(shape))
      parallel_rows(shape.samples, shape.longest * row_words_, sum);
    else
      for (int sample = 0; sample < shape.samples; ++sample) sum(sample);
  }

  std::int64_t row_words_;
};

}  // namespace

std::uint64_t vector_checksum(std::span<const std::byte> bytes) {
  return sum_words({bytes.data(), bytes.size() / word_bytes, 0});
}

std::unique_ptr<Layer> load(const Checksum& op) { return std::make_unique<ChecksumLayer>(op); }

}  // namespace hpinfer::kernels::host
