#include "preflight/site.hpp"

#include <fmt/format.h>

#include "records/key_values.hpp"
#include "records/text.hpp"

namespace hpinfer::preflight {

JobShape parse_job_shape(std::string_view text) {
  const std::string plain = records::folded(text, " ");
  const std::vector<std::string_view> parts = records::split(plain, ':');
  const std::vector<std::string_view> counts = records::split(parts.front(), 'x');
  try {
    if (parts.size() > 2 || counts.size() != 2)
      throw records::BadValue("expected NODESxGPUS or NODESxGPUS:GB");
    JobShape shape{static_cast<int>(records::parse_integer(counts[0], 1, 16384, "nodes")),
                   static_cast<int>(records::parse_integer(counts[1], 1, 128, "GPUs on each node"))};
    if (parts.size() == 1) return shape;
    std::string_view memory = parts[1];
    if (memory.ends_with("gb")) memory.remove_suffix(2);
    shape.gpu_gb = records::parse_real(memory, 1, 4096, "the GB of each GPU");
    return shape;
  } catch (const records::BadValue& problem) {
    throw InputError(
        fmt::format("--plan-for {}: {}. For 16 nodes with four GPUs of 80 GB each, write 16x4:80",
                    records::excerpt(text), problem.what()));
  }
}

std::vector<int> Site::nodes() const {
  if (!imagined) return team.nodes();
  std::vector<int> of_rank(ranks());
  for (int rank = 0; rank < ranks(); ++rank) of_rank[rank] = rank / imagined->gpus_per_node;
  return of_rank;
}

}  // namespace hpinfer::preflight
