#include "preflight/model_split.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "records/text.hpp"

namespace hpinfer::preflight {
namespace {

constexpr int comfortable_requests = 32;

class Splitter {
 public:
  explicit Splitter(const SplitRequest& request)
      : request_(request),
        decoder_(*request.model.decoder()),
        longest_pages_(models::pages_for(decoder_.longest_request_tokens())),
        comfortable_pages_(std::max(
            longest_pages_, comfortable_requests * models::pages_for(decoder_.typical_request_tokens()))) {}

  [[nodiscard]] Split split() const {
    Split split{.shards = request_.shards.value_or(choose_shards())};
    if (std::ranges::count(decoder_.splits(), split.shards) == 0) {
      split.problem = fmt::format("that does not divide the model's heads; {}", sizes_that_work());
    } else if (!divides_ranks(split.shards)) {
      split.problem = fmt::format("that does not divide the {} rank(s) that serve; {}",
                                  *request_.serving_ranks, sizes_that_work());
    } else {
      size_cache(split);
    }
    return split;
  }

 private:
  [[nodiscard]] engine::DecoderLimits limits(int pages) const {
    return {request_.sequences, std::max(step_rows(request_.on_gpu), request_.sequences), pages};
  }

  [[nodiscard]] std::size_t bytes(int shards, int pages) const {
    return engine::decoder_bytes_needed(request_.model, request_.precision, shards, limits(pages));
  }

  /// The rest is for NCCL's buffers and the libraries' plans, or for the host's own needs.
  [[nodiscard]] std::size_t room() const {
    const auto free = static_cast<double>(request_.free_bytes);
    return static_cast<std::size_t>(std::max(request_.on_gpu ? 0.99 * free - 1e9 : 0.92 * free, 0.0));
  }

  [[nodiscard]] bool fits(int shards, int pages) const { return bytes(shards, pages) <= room(); }
  [[nodiscard]] bool divides_ranks(int shards) const {
    return request_.serving_ranks.value_or(0) % shards == 0;
  }

  /// Failing a comfortable fit, the split that leaves the most room.
  [[nodiscard]] int choose_shards() const {
    int chosen = 1;
    for (const int shards : decoder_.splits()) {
      if (!divides_ranks(shards)) continue;
      chosen = shards;
      if (fits(shards, comfortable_pages_)) break;
    }
    return chosen;
  }

  [[nodiscard]] std::string sizes_that_work() const {
    std::vector<int> now;
    std::vector<int> with_other_ranks;
    for (const int shards : decoder_.splits()) {
      std::vector<int>& sizes = divides_ranks(shards) ? now : with_other_ranks;
      if (fits(shards, longest_pages_)) sizes.push_back(shards);
    }
    if (!now.empty()) return fmt::format("tensor_parallel can be {} here", fmt::join(now, ", "));
    if (!with_other_ranks.empty()) {
      return fmt::format(
          "tensor_parallel {} would fit, given a multiple of that many ranks with this much memory each",
          fmt::join(with_other_ranks, " or "));
    }
    const int most = decoder_.splits().back();
    return fmt::format("even the widest split, tensor_parallel {}, needs {} on each rank", most,
                       records::format_bytes(bytes(most, longest_pages_)));
  }

  /// More would hardly ever be used, and the memory that is free now may not all be free at loading.
  [[nodiscard]] std::size_t useful_pages() const {
    const std::size_t sequences = request_.sequences;
    const std::size_t typical = sequences * models::pages_for(decoder_.typical_request_tokens());
    return std::min(typical * 3 / 2 + std::size_t{8} * longest_pages_, sequences * longest_pages_);
  }

  void size_cache(Split& split) const {
    const std::size_t least = bytes(split.shards, longest_pages_);
    std::size_t pages = comfortable_pages_;
    if (least <= room()) {
      const std::size_t page_bytes =
          kernels::page_tokens * decoder_.cache_token_bytes(request_.precision, split.shards);
      pages = std::min(longest_pages_ + (room() - least) / page_bytes, useful_pages());
    } else {
      split.lacks_memory = true;
      split.problem = fmt::format(
          "the model does not fit: over {} rank(s) it needs {} of {} memory on each, and {} "
          "can be used; {}",
          split.shards, records::format_bytes(least), request_.on_gpu ? "GPU" : "host",
          records::format_bytes(room()), sizes_that_work());
    }
    split.limits = limits(static_cast<int>(pages));
    split.bytes = bytes(split.shards, split.limits.pages);
  }

  const SplitRequest& request_;
  const models::Decoder& decoder_;
  int longest_pages_;
  int comfortable_pages_;
};

}  // namespace

Split split_model(const SplitRequest& request) { return Splitter(request).split(); }

}  // namespace hpinfer::preflight
