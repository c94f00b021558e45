#include "serving/token_server.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace hpinfer::serving {

using collectives::now_ns;

TokenServer::TokenServer(Setup setup, Exchange& exchange, ServedCounts& counts)
    : setup_(std::move(setup)),
      exchange_(exchange),
      counts_(counts),
      shard_(setup_.shard, counts),
      leader_(shard_),
      lockstep_(setup_.leaders),
      scheduler_(setup_.limits),
      router_picks_(setup_.shard.decoder.mixture().value_or(models::Mixture{}).routing ==
                    records::Routing::model),
      steps_{.faults = std::vector<Faults>(shard_.layout().ranks_per_replica())} {}

int TokenServer::Sampling::next_weight() {
  // A prime, so that the timed steps do not fall into step with requests of a fixed length.
  constexpr std::int64_t gap = 17;
  ++steps;
  if (steps > 4 && steps - timed_at < gap) return 0;
  return static_cast<int>(steps - std::exchange(timed_at, steps));
}

bool TokenServer::step() {
  bool worked = false;
  for (; const auto delivery = exchange_.take_delivery(); worked = true) accept(*delivery);
  return end_step() || start_steps() || worked;
}

bool TokenServer::finish() {
  clients_done_ = true;
  return all_done_ && flights_.empty() && leader_.dismiss();
}

bool TokenServer::end_step() {
  if (flights_.empty()) return false;
  std::optional<MergedReport> report = leader_.poll(flights_.front().plan.step);
  if (!report) return false;
  const Flight done = std::move(flights_.front());
  flights_.pop_front();
  scheduler_.commit(done.plan, report->tokens);
  // The device gets its next step before anything else is done.
  start_steps();
  count_step(done, *report);
  stream_tokens(done.plan, *report);
  return true;
}

bool TokenServer::start_steps() {
  bool started = false;
  while (!all_done_ && std::ssize(flights_) < setup_.limits.steps_in_flight) {
    if (!proposed_) {
      proposed_ = scheduler_.plan();
      lockstep_.propose({proposed_->step.shape(), proposed_->prompt_rows > 0,
                         !clients_done_ || !scheduler_.idle(), counts_.counting});
    }
    const std::optional<Lockstep::Proposal> agreed = lockstep_.agreed();
    if (!agreed) break;
    TokenScheduler::ScheduledStep plan = *std::exchange(proposed_, std::nullopt);
    all_done_ = !agreed->goes_on;
    if (agreed->shape.rows == 0) break;
    start(std::move(plan), *agreed);
    started = true;
  }
  return started;
}

void TokenServer::accept(const Delivery& delivery) {
  std::span<const std::byte> payload = delivery.payload;
  std::int64_t id = delivery.header.first_id;
  if (counts_.counting) counts_.input_bytes += std::ssize(payload);
  for (const std::uint32_t size : delivery.header.sample_bytes) {
    const models::TextRequest request(payload.first(size));
    payload = payload.subspan(size);
    scheduler_.add({next_key_,
                    {request.prompt.begin(), request.prompt.end()},
                    {request.forced.begin(), request.forced.end()},
                    request.output_tokens,
                    router_picks_});
    const Timing timing{.sent_ns = delivery.header.sent_ns, .received_ns = delivery.received_ns};
    tickets_.emplace(next_key_++, Ticket{.client = delivery.client,
                                         .apart = delivery.header.apart,
                                         .end = {.id = id++, .timing = timing}});
  }
  exchange_.served(delivery.client);
}

void TokenServer::start(TokenScheduler::ScheduledStep plan, const Lockstep::Proposal& agreed) {
  Sampling& sampling = agreed.has_prompts ? prefill_sampling_ : decode_sampling_;
  const int weight = agreed.counts && shard_.layout().ranks() > 1 ? sampling.next_weight() : 0;
  plan.step.timed = weight > 0;
  plan.step.padded_to = agreed.shape;
  const std::int64_t now = now_ns();
  const auto tokens = std::ranges::count_if(plan.purposes, &TokenScheduler::Purpose::yields_token);
  leader_.submit({plan.step, agreed.has_prompts, static_cast<int>(tokens), weight, agreed.counts});
  for (std::size_t part = 0; part < plan.purposes.size(); ++part) {
    if (plan.step.parts[part].past == 0) tickets_.at(plan.purposes[part].key).began_ns = now;
  }
  steps_.peak_cache_share =
      std::max(steps_.peak_cache_share, 1.0 * scheduler_.pages_in_use() / setup_.limits.pages);
  flights_.push_back({std::move(plan), agreed.has_prompts, now});
}

void TokenServer::stream_tokens(const TokenScheduler::ScheduledStep& plan, const MergedReport& report) {
  const std::int64_t now = now_ns();
  std::map<int, TokenAnswer> answers;
  auto logits = report.logits.begin();
  auto picks = report.picks.begin();
  for (std::size_t part = 0; part < plan.purposes.size(); ++part) {
    const TokenScheduler::Purpose& purpose = plan.purposes[part];
    Ticket& ticket = tickets_.at(purpose.key);
    TokenAnswer::End& end = ticket.end;
    end.checksum += report.checksums[part];
    if (plan.step.parts[part].wants_logits) {
      end.logits.insert(end.logits.end(), logits->begin(), logits->end());
      ++logits;
    }
    if (plan.step.parts[part].wants_picks) {
      end.picks.insert(end.picks.end(), picks->begin(), picks->end());
      ++picks;
    }
    if (!purpose.yields_token) continue;
    TokenAnswer& answer = answers[ticket.client];
    answer.batch = static_cast<int>(plan.purposes.size());
    answer.tokens.push_back({end.id, report.tokens[part]});
    if (!purpose.finishes) continue;
    end.timing.computed_ns = now;
    end.timing.compute_ns = now - ticket.began_ns;
    answer.ends.push_back(std::move(end));
    if (!ticket.apart && counts_.counting) ++counts_.samples;
    tickets_.erase(purpose.key);
  }
  for (const auto& [client, answer] : answers) exchange_.answer(client, answer);
}

void TokenServer::count_step(const Flight& flight, const MergedReport& report) {
  for (std::size_t place = 0; place < report.faults.size(); ++place) {
    steps_.faults[place].wrong_receipts += report.faults[place].wrong_receipts;
    steps_.faults[place].wrong_handovers += report.faults[place].wrong_handovers;
  }
  // Steps overlap in a pipeline, so each counts from the end of the one before.
  const std::int64_t now = now_ns();
  const double added_s = 1e-9 * static_cast<double>(now - std::max(flight.began_ns, last_ended_ns_));
  last_ended_ns_ = now;
  if (!counts_.counting) return;
  steps_.active_s += added_s;

  const std::vector<TokenScheduler::Purpose>& purposes = flight.plan.purposes;
  counts_.batches += purposes.empty() ? 0 : 1;
  counts_.batched += std::ssize(purposes);
  const auto is_apart = [&](const TokenScheduler::Purpose& purpose) {
    return tickets_.at(purpose.key).apart;
  };
  if (!purposes.empty() && std::ranges::all_of(purposes, is_apart)) return;
  double& time_of_kind_s = flight.has_prompts ? steps_.prefill_s : steps_.decode_s;
  time_of_kind_s += shard_.layout().stage.count > 1 ? added_s : report.step_s;
  steps_.prefill_tokens += flight.plan.prompt_rows;
  if (flight.has_prompts) return;
  steps_.decode_tokens += std::ssize(purposes);
  steps_.decode_bytes += report.read_bytes;
}

StepCounts TokenServer::step_counts() const {
  StepCounts counts = steps_;
  counts.split = shard_.split_counts();
  return counts;
}

}  // namespace hpinfer::serving
