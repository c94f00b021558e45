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
      scheduler_(setup_.limits) {}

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
  std::optional<MergedReport> report = running_ ? leader_.poll() : std::nullopt;
  if (!report) {
    if (running_ || scheduler_.idle()) return worked;
    start_step();
    return true;
  }
  const TokenScheduler::ScheduledStep done = *std::exchange(running_, std::nullopt);
  const int weight = running_weight_;
  scheduler_.commit(done, report->tokens);
  // The device gets its next step before anything else is done.
  if (!scheduler_.idle()) start_step();
  const auto is_request = [&](const TokenScheduler::Purpose& purpose) {
    return !tickets_.at(purpose.key).apart;
  };
  const bool serves_requests = std::ranges::any_of(done.purposes, is_request);
  stream_tokens(done, *report);
  count_step(done, *report, weight);
  if (serves_requests) count_tokens(done, *report);
  return true;
}

void TokenServer::accept(const Delivery& delivery) {
  std::span<const std::byte> payload = delivery.payload;
  std::int64_t id = delivery.header.first_id;
  counts_.input_bytes += std::ssize(payload);
  for (const std::uint32_t size : delivery.header.sample_bytes) {
    const models::TextRequest request(payload.first(size));
    payload = payload.subspan(size);
    scheduler_.add({next_key_,
                    {request.prompt.begin(), request.prompt.end()},
                    {request.forced.begin(), request.forced.end()},
                    request.output_tokens});
    const Timing timing{.sent_ns = delivery.header.sent_ns, .received_ns = delivery.received_ns};
    tickets_.emplace(next_key_++, Ticket{.client = delivery.client,
                                         .apart = delivery.header.apart,
                                         .end = {.id = id++, .timing = timing}});
  }
  exchange_.served(delivery.client);
}

void TokenServer::start_step() {
  TokenScheduler::ScheduledStep& plan = running_.emplace(scheduler_.plan());
  Sampling& sampling = plan.prompt_rows > 0 ? prefill_sampling_ : decode_sampling_;
  running_weight_ = setup_.account ? sampling.next_weight() : 0;
  plan.step.timed = running_weight_ > 0;
  const std::int64_t now = now_ns();
  leader_.submit(plan.step);
  for (std::size_t part = 0; part < plan.purposes.size(); ++part) {
    if (plan.step.parts[part].past == 0) tickets_.at(plan.purposes[part].key).began_ns = now;
  }
  steps_.peak_cache_share =
      std::max(steps_.peak_cache_share, 1.0 * scheduler_.pages_in_use() / setup_.limits.pages);
}

void TokenServer::stream_tokens(const TokenScheduler::ScheduledStep& plan, const MergedReport& report) {
  const std::int64_t now = now_ns();
  std::map<int, TokenAnswer> answers;
  auto logits = report.logits.begin();
  for (std::size_t part = 0; part < plan.purposes.size(); ++part) {
    const TokenScheduler::Purpose& purpose = plan.purposes[part];
    Ticket& ticket = tickets_.at(purpose.key);
    TokenAnswer::End& end = ticket.end;
    end.checksum += report.checksums[part];
    if (plan.step.parts[part].wants_logits) {
      end.logits.insert(end.logits.end(), logits->begin(), logits->end());
      ++logits;
    }
    if (!purpose.yields_token) continue;
    TokenAnswer& answer = answers[ticket.client];
    answer.batch = static_cast<int>(plan.purposes.size());
    answer.tokens.push_back({end.id, report.tokens[part]});
    if (!purpose.finishes) continue;
    end.timing.computed_ns = now;
    end.timing.compute_ns = now - ticket.began_ns;
    answer.ends.push_back(std::move(end));
    if (!ticket.apart) ++counts_.samples;
    tickets_.erase(purpose.key);
  }
  for (const auto& [client, answer] : answers) exchange_.answer(client, answer);
}

void TokenServer::count_step(const TokenScheduler::ScheduledStep& plan, const MergedReport& report,
                             int weight) {
  ++counts_.batches;
  counts_.batched += std::ssize(plan.purposes);
  const bool decode = plan.prompt_rows == 0;
  const auto tokens = std::ranges::count_if(plan.purposes, &TokenScheduler::Purpose::yields_token);
  const double sent_bytes = setup_.account ? setup_.sent_bytes(report.all_reduce_bytes) : 0;
  if (weight > 0) {
    setup_.account->add(
        {report.times, sent_bytes, static_cast<int>(tokens), decode, static_cast<double>(weight)});
    all_reduces_per_step_ = static_cast<int>(report.times.front().all_reduce_s.size());
  }
  steps_.summed_bytes += sent_bytes * all_reduces_per_step_ * shard_.shards();
}

void TokenServer::count_tokens(const TokenScheduler::ScheduledStep& plan, const MergedReport& report) {
  const bool decode = plan.prompt_rows == 0;
  double& time_of_kind_s = decode ? steps_.decode_s : steps_.prefill_s;
  time_of_kind_s += report.times.front().step_s;
  steps_.prefill_tokens += plan.prompt_rows;
  if (!decode) return;
  steps_.decode_tokens += std::ranges::count_if(plan.purposes, &TokenScheduler::Purpose::yields_token);
  const models::Decoder& decoder = setup_.shard.decoder;
  std::size_t cached = 0;
  for (const engine::Step::Part& part : plan.step.parts) cached += part.past + 1;
  steps_.decode_bytes +=
      static_cast<double>(decoder.step_weight_bytes(setup_.precision, shard_.shards()) +
                          cached * decoder.cache_token_bytes(setup_.precision, shard_.shards()));
}

StepCounts TokenServer::step_counts() const {
  StepCounts counts = steps_;
  if (setup_.account) counts.traffic = setup_.account->rows();
  return counts;
}

}  // namespace hpinfer::serving
