#include "serving/shard_reports.hpp"

namespace hpinfer::serving {
namespace {

void merge_choices(std::span<const ShardReport> last_stage, MergedReport& merged) {
  std::vector<kernels::Choice> best = last_stage.front().choices;
  merged.logits.resize(last_stage.front().logits.size());
  for (const ShardReport& report : last_stage) {
    for (std::size_t part = 0; part < best.size(); ++part) {
      if (report.choices.at(part).logit > best[part].logit) best[part] = report.choices[part];
    }
    for (std::size_t part = 0; part < merged.logits.size(); ++part) {
      const std::vector<float>& own = report.logits.at(part);
      merged.logits[part].insert(merged.logits[part].end(), own.begin(), own.end());
    }
  }
  for (const kernels::Choice& choice : best) merged.tokens.push_back(choice.token);
}

/// Each row gets the layers of one stage after the other. The shards of a stage all pick alike.
void merge_picks(const engine::Step& step, std::span<const ShardReport> reports, int shards,
                 MergedReport& merged) {
  for (const engine::Step::Part& part : step.parts) {
    if (!part.wants_picks) continue;
    const std::size_t wanted = merged.picks.size();
    std::vector<std::int16_t>& all = merged.picks.emplace_back();
    for (int row = 0; row < part.rows; ++row) {
      for (std::size_t place = 0; place < reports.size(); place += shards) {
        const std::vector<std::int16_t>& own = reports[place].picks.at(wanted);
        const auto per_row = std::ssize(own) / part.rows;
        all.insert(all.end(), own.begin() + row * per_row, own.begin() + (row + 1) * per_row);
      }
    }
  }
}

/// The parts that the stage did not get as they left the one `before`, or that it left as they came.
std::int64_t wrong_handovers(const ShardReport& own, const ShardReport* before) {
  std::int64_t wrong = 0;
  for (std::size_t part = 0; part < own.entering_checksums.size(); ++part) {
    const std::uint64_t entered = own.entering_checksums[part];
    const bool arrived = before == nullptr || before->leaving_checksums.at(part) == entered;
    if (!arrived || own.leaving_checksums.at(part) == entered) ++wrong;
  }
  return wrong;
}

}  // namespace

MergedReport merge(const engine::Step& step, const models::ParallelLayout& layout,
                   std::span<const ShardReport> reports) {
  const std::size_t shards = layout.tensor.count;
  const ShardReport& first = reports.front();
  MergedReport merged{.checksums = first.checksums, .step_s = first.step_s};
  merge_choices(reports.last(shards), merged);
  merge_picks(step, reports, layout.tensor.count, merged);
  for (std::size_t place = 0; place < reports.size(); ++place) {
    const ShardReport& report = reports[place];
    for (std::size_t part = 0; part < first.checksums.size(); ++part) {
      if (report.checksums.at(part) != first.checksums[part]) ++merged.checksums[part];
    }
    merged.faults.push_back({report.wrong_receipts,
                             wrong_handovers(report, place < shards ? nullptr : &reports[place - shards])});
    merged.read_bytes += report.read_bytes / static_cast<double>(reports.size());
  }
  return merged;
}

}  // namespace hpinfer::serving
