#include "measure/replay_check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/replay.hpp"

namespace hpinfer::measure {

void replay_kept_answers(const models::Model& model, const verdict::OutputCheck& check, bool fp8_weights,
                         int threads, const engine::Heartbeat& heartbeat, serving::Ledger& ledger) {
  const std::vector<std::vector<std::byte>> check_samples = model.check_samples();
  std::vector<engine::RoutedSample> samples;
  samples.reserve(ledger.routed_answers.size());
  for (const serving::RoutedAnswer& answer : ledger.routed_answers)
    samples.push_back({check_samples.at(answer.check_sample), answer.picks});
  const std::vector<engine::Replayed> replayed =
      engine::replay(model, samples, threads, heartbeat, fp8_weights);
  for (std::size_t index = 0; index < replayed.size(); ++index) {
    const serving::RoutedAnswer& answer = ledger.routed_answers[index];
    serving::ServerAccount& account = ledger.servers[answer.server];
    account.add_check(check.error_between(replayed[index].logits, answer.logits));
    records::Replay& replay = account.replay;
    ++replay.replayed_answers;
    replay.picks += std::ssize(answer.picks);
    replay.differing_picks += replayed[index].differing_picks;
    replay.pick_error =
        std::max(replay.pick_error, std::min(replayed[index].pick_error, verdict::worst_output_error));
  }
}

std::string coverage_of(const records::Replay& replay) {
  return fmt::format(
      "With model routing, the output check covers {} of the {} answers to check samples, which the host "
      "worked "
      "out again with the device's picks. It would have made {} of those {} picks otherwise, with a pick "
      "error of "
      "{:.3g} (limit {:g}). Checksums and receipts cover every answer.",
      replay.replayed_answers, replay.check_answers, replay.differing_picks, replay.picks, replay.pick_error,
      replay.pick_error_limit);
}

}  // namespace hpinfer::measure
