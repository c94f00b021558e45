#include "preflight/model_split.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "records/text.hpp"

namespace hpinfer::preflight {
namespace {

using models::ParallelLayout;
using Layouts = std::vector<ParallelLayout>;

constexpr int comfortable_requests = 32;
constexpr int ranks_of_unknown_node = 8;
constexpr int most_ranks_advised = 64;  // where the size of the job is not known
constexpr std::size_t most_layouts_named = 4;

struct Axis {
  std::string_view key;
  std::optional<int> TestSettings::* asked;
  models::Share ParallelLayout::* share;
};

constexpr Axis tensor_axis{"tensor_parallel", &TestSettings::tensor_parallel, &ParallelLayout::tensor};
constexpr Axis expert_axis{"expert_parallel", &TestSettings::expert_parallel, &ParallelLayout::expert};
constexpr Axis stage_axis{"pipeline_parallel", &TestSettings::pipeline_parallel, &ParallelLayout::stage};
constexpr std::array axes{&tensor_axis, &expert_axis, &stage_axis};

std::string spelled(const ParallelLayout& layout) {
  std::vector<std::string> parts;
  for (const Axis* axis : axes) {
    const int count = (layout.*axis->share).count;
    if (count > 1) parts.push_back(fmt::format("{}={}", axis->key, count));
  }
  return parts.empty() ? "the whole model on each rank" : fmt::to_string(fmt::join(parts, " "));
}

/// All that the model's shape allows, the smallest first. Among equals, stages come last, since they lengthen
/// a token's way, and sharing the experts first, since it repeats no work.
Layouts layouts_of(const models::Decoder& decoder) {
  const int experts = decoder.mixture() ? decoder.mixture()->experts : 1;
  Layouts layouts;
  for (const int tensor : decoder.splits()) {
    for (int expert = 1; expert <= experts; ++expert) {
      for (int stages = 1; experts % expert == 0 && stages <= decoder.layers(); ++stages)
        layouts.push_back(models::layout_of(tensor, expert, stages));
    }
  }
  std::ranges::sort(layouts, {}, [](const ParallelLayout& layout) {
    return std::tuple(layout.ranks(), layout.stage.count, layout.tensor.count);
  });
  return layouts;
}

class Splitter {
 public:
  explicit Splitter(const SplitRequest& request)
      : request_(request),
        asked_(request.settings),
        decoder_(*request.model.decoder()),
        layouts_(layouts_of(decoder_)),
        ranks_(std::reduce(request.node_ranks.begin(), request.node_ranks.end())),
        longest_pages_(models::pages_for(decoder_.longest_request_tokens())),
        comfortable_pages_(std::max(
            longest_pages_, comfortable_requests * models::pages_for(decoder_.typical_request_tokens()))) {}

  [[nodiscard]] Split split() const {
    for (const Axis* axis : axes) {
      const std::string flaw = flaw_of(*axis);
      if (!flaw.empty())
        return {.problem = fmt::format("{}; {}", flaw, advice(axis)), .blamed_key = axis->key};
    }
    const Axis* const blamed = last_asked();
    Split split{.blamed_key = blamed == nullptr ? "model" : blamed->key};
    Layouts open = layouts_;
    std::erase_if(
        open, [&](const ParallelLayout& layout) { return !follows_request(layout) || !suits_ranks(layout); });
    if (open.empty()) {
      split.problem = fmt::format(
          "a copy of the model then takes {} ranks, and that does not divide the {} rank(s) that serve; {}",
          asked_.ranks_per_copy(), ranks_, advice(blamed));
      return split;
    }
    const auto comfortable = std::ranges::find_if(
        open, [&](const ParallelLayout& layout) { return fits(layout, comfortable_pages_); });
    split.layout = comfortable != open.end() ? *comfortable : roomiest(open);
    size_cache(split, blamed);
    return split;
  }

  [[nodiscard]] Layouts fitting(int most_ranks) const {
    Layouts layouts = layouts_;
    std::erase_if(layouts, [&](const ParallelLayout& layout) {
      return layout.ranks() > most_ranks || !follows_request(layout) || !suits_ranks(layout) ||
             !fits(layout, longest_pages_);
    });
    return layouts;
  }

 private:
  [[nodiscard]] std::string amount(std::size_t bytes) const {
    return request_.on_gpu ? records::format_gpu_bytes(bytes) : records::format_bytes(bytes);
  }

  [[nodiscard]] int default_sequences(const ParallelLayout& layout) const {
    // A replica's clients may each give it one user too many, and a check sample needs a place too.
    constexpr int spare_places = 4;
    const int usual = (request_.on_gpu ? 256 : 32) * layout.stage.count;
    if (asked_.scenario != Scenario::users) return usual;
    const int replicas = std::max(ranks_ / layout.ranks_per_replica(), layout.expert.count);
    const int most = 4 * usual + spare_places;
    return asked_.concurrency ? std::clamp(*asked_.concurrency / replicas + spare_places, usual, most)
                              : most - spare_places;
  }

  [[nodiscard]] engine::DecoderLimits limits(const ParallelLayout& layout, int pages) const {
    const int stages = layout.stage.count;
    engine::DecoderLimits limits{.sequences = asked_.batch.value_or(default_sequences(layout)),
                                 .pages = pages,
                                 .steps_in_flight = stages};
    limits.step_rows = std::max(step_rows(request_.on_gpu), limits.step_sequences());
    return limits;
  }

  [[nodiscard]] std::size_t bytes(const ParallelLayout& layout, int pages) const {
    const auto [known, is_new] = bytes_.try_emplace({layout, pages});
    if (is_new)
      known->second = decoder_bytes_needed(request_.model, request_.precision, layout, limits(layout, pages));
    return known->second;
  }

  /// The rest is for the buffers of each of NCCL's communicators and the libraries' plans, or for the host's
  /// own needs.
  [[nodiscard]] std::size_t room(const ParallelLayout& layout) const {
    const int groups = (layout.tensor.count > 1 ? 1 : 0) + (layout.expert.count > 1 ? 1 : 0) +
                       std::min(layout.stage.count - 1, 2);
    const auto free = static_cast<double>(request_.free_bytes);
    // A further one takes up to 1 GB on a GPU of 80, and less on small GPUs, which have fewer links.
    const double further = 0.0125 * std::max(groups - 1, 0);
    const double usable = request_.on_gpu ? (0.99 - further) * free - 1e9 : 0.92 * free;
    return static_cast<std::size_t>(std::max(usable, 0.0));
  }

  [[nodiscard]] bool fits(const ParallelLayout& layout, int pages) const {
    const std::size_t weights = request_.model.parameters() * size_of(request_.precision.products);
    return weights / layout.ranks() <= room(layout) && bytes(layout, pages) <= room(layout);
  }

  [[nodiscard]] ParallelLayout roomiest(const Layouts& layouts) const {
    Layouts largest = layouts;
    std::erase_if(largest,
                  [&](const ParallelLayout& layout) { return layout.ranks() < layouts.back().ranks(); });
    return std::ranges::min(largest, {},
                            [&](const ParallelLayout& layout) { return bytes(layout, longest_pages_); });
  }

  /// Whether it has the counts that were asked for, on all axes but `freed`.
  [[nodiscard]] bool follows_request(const ParallelLayout& layout, const Axis* freed = nullptr) const {
    return std::ranges::all_of(axes, [&](const Axis* axis) {
      const int count = (layout.*axis->share).count;
      return axis == freed || (asked_.*axis->asked).value_or(count) == count;
    });
  }

  /// Tensor parallelism crosses nodes only where the user asks for it.
  [[nodiscard]] bool suits_ranks(const ParallelLayout& layout) const {
    if (ranks_ == 0) return suits_some_job(layout);
    const auto divides_node = [&](int ranks) { return ranks % layout.tensor.count == 0; };
    return ranks_ % layout.ranks() == 0 &&
           (asked_.tensor_parallel || std::ranges::all_of(request_.node_ranks, divides_node));
  }

  /// Jobs come in whole nodes.
  [[nodiscard]] bool suits_some_job(const ParallelLayout& layout) const {
    const int ranks = layout.ranks();
    return (asked_.tensor_parallel || layout.tensor.count <= ranks_of_unknown_node) &&
           (ranks <= 4 || ranks % 4 == 0 || ranks == asked_.ranks_per_copy() ||
            ranks == 2 * asked_.ranks_per_copy());
  }

  [[nodiscard]] const Axis* last_asked() const {
    const Axis* last = nullptr;
    for (const Axis* axis : axes) {
      if (asked_.*axis->asked > 1 || (last == nullptr && asked_.*axis->asked)) last = axis;
    }
    return last;
  }

  /// Why the model cannot be split as asked along `axis`, however many ranks there are; else empty.
  [[nodiscard]] std::string flaw_of(const Axis& axis) const {
    const int count = (asked_.*axis.asked).value_or(1);
    const auto has_it = [&](const ParallelLayout& layout) { return (layout.*axis.share).count == count; };
    if (std::ranges::any_of(layouts_, has_it)) return {};
    if (&axis == &stage_axis) return fmt::format("the model has only {} layers", decoder_.layers());
    if (&axis == &tensor_axis) return "that does not divide the model's heads";
    if (!decoder_.mixture()) return "the model has no experts";
    return fmt::format("that does not divide the model's {} experts", decoder_.mixture()->experts);
  }

  /// What would work instead: first with another count on the `blamed` axis alone.
  [[nodiscard]] std::string advice(const Axis* blamed) const {
    Layouts working;
    for (const ParallelLayout& layout : layouts_) {
      const bool is_likely = ranks_ > 0 || layout.ranks() <= most_ranks_advised;
      if (is_likely && suits_ranks(layout) && fits(layout, longest_pages_)) working.push_back(layout);
    }
    if (working.empty()) return advice_for_other_ranks();
    std::set<int> counts;
    std::vector<std::string> named;
    for (const ParallelLayout& layout : working) {
      if (blamed != nullptr && follows_request(layout, blamed)) counts.insert((layout.*blamed->share).count);
      if (named.size() < most_layouts_named) named.push_back(spelled(layout));
    }
    std::string layouts = fmt::format("the smallest layouts that work are: {}", fmt::join(named, "; "));
    if (counts.empty()) return layouts;
    return fmt::format("{} can be {} here, and {}", blamed->key, fmt::join(counts, ", "), layouts);
  }

  [[nodiscard]] std::string advice_for_other_ranks() const {
    // Beyond this, what every rank needs for itself is nearly all.
    constexpr int most_ranks = 256;
    Layouts tried;
    for (const ParallelLayout& layout : layouts_) {
      const bool usual =
          std::has_single_bit<unsigned>(layout.ranks()) && layout.tensor.count <= ranks_of_unknown_node;
      if (!usual || layout.ranks() > most_ranks) continue;
      if (fits(layout, longest_pages_)) {
        return fmt::format("{} would fit, given a multiple of {} rank(s) with this much memory each",
                           spelled(layout), layout.ranks());
      }
      tried.push_back(layout);
    }
    const ParallelLayout widest = roomiest(tried);
    return fmt::format("even the widest split, {}, needs {} on each rank", spelled(widest),
                       amount(bytes(widest, longest_pages_)));
  }

  /// More would hardly ever be used, and the memory that is free now may not all be free at loading.
  [[nodiscard]] std::size_t useful_pages(std::size_t sequences) const {
    const std::size_t typical = sequences * models::pages_for(decoder_.typical_request_tokens());
    return std::min(typical * 3 / 2 + std::size_t{8} * longest_pages_, sequences * longest_pages_);
  }

  void size_cache(Split& split, const Axis* blamed) const {
    const ParallelLayout& layout = split.layout;
    const std::size_t least = bytes(layout, longest_pages_);
    std::size_t pages = comfortable_pages_;
    if (least <= room(layout)) {
      // The first stage has the most layers.
      const std::size_t page_bytes =
          kernels::page_tokens * decoder_.step_reads(request_.precision, layout).cached_token;
      pages = std::min(longest_pages_ + (room(layout) - least) / page_bytes,
                       useful_pages(limits(layout, 1).sequences));
    } else {
      split.lacks_memory = true;
      split.problem = fmt::format(
          "the model does not fit: over {} rank(s) it needs {} of {} memory on each, and {} "
          "can be used; {}",
          layout.ranks(), amount(least), request_.on_gpu ? "GPU" : "host", amount(room(layout)),
          advice(blamed));
    }
    split.limits = limits(layout, static_cast<int>(pages));
    split.bytes = bytes(layout, split.limits.pages);
  }

  const SplitRequest& request_;
  const TestSettings& asked_;
  const models::Decoder& decoder_;
  Layouts layouts_;
  int ranks_;  ///< that serve; 0 if not known
  int longest_pages_;
  int comfortable_pages_;
  mutable std::map<std::pair<ParallelLayout, int>, std::size_t> bytes_;  ///< each takes a graph to work out
};

}  // namespace

Split split_model(const SplitRequest& request) { return Splitter(request).split(); }

Layouts fitting_layouts(const SplitRequest& request, int most_ranks) {
  return Splitter(request).fitting(most_ranks);
}

}  // namespace hpinfer::preflight
