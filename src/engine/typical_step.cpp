#include "engine/typical_step.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/random.hpp"

namespace hpinfer::engine {
namespace {

/// The rows of the parts of a likely step that fills `bucket`: prompts, and what samples are left decode.
std::vector<int> typical_rows(const models::Graph& graph, const kernels::Shape& bucket) {
  const int prompts =
      bucket.longest == 1 ? 0 : std::min(bucket.samples, (bucket.rows - 1) / graph.typical_rows + 1);
  const int decoding = std::min(bucket.rows - prompts, bucket.samples - prompts);
  std::vector<int> rows(decoding, 1);
  for (int prompt = 0; prompt < prompts; ++prompt)
    rows.push_back(std::min((bucket.rows - decoding + prompt) / prompts, bucket.longest));
  return rows;
}

}  // namespace

Step typical_step(const models::Graph& graph, const kernels::Shape& bucket, int typical_tokens) {
  const auto& attention = graph.first<kernels::PagedAttention>();
  const std::vector<int> rows = typical_rows(graph, bucket);
  const int parts = std::min(static_cast<int>(rows.size()), attention.cache_pages);
  const int pages = std::min(attention.cache_pages / parts, attention.pages_per_sample);
  const int room = pages * kernels::page_tokens;
  Step step;
  for (int slot = 0; slot < parts; ++slot) {
    std::vector<std::int32_t> own(pages);
    std::iota(own.begin(), own.end(), slot * pages);
    step.admissions.push_back({slot, std::move(own), static_cast<std::uint64_t>(slot)});
    const int count = std::min(rows[rows.size() - parts + slot], room);
    step.parts.push_back({slot, count == 1 ? std::min(typical_tokens, room) - 1 : 0, count});
    step.tokens.resize(step.tokens.size() + count);
  }
  // Of tokens that this shard embeds. A later stage reads none.
  const auto* embed = graph.find<kernels::TokenEmbed>();
  if (embed == nullptr) return step;
  constexpr kernels::RandomKey key = kernels::random_key(0, "typical step");
  for (std::uint32_t row = 0; row < step.tokens.size(); ++row)
    step.tokens[row] = embed->first_token + static_cast<int>(kernels::random_below(key, row, embed->tokens));
  return step;
}

}  // namespace hpinfer::engine
