#include "serving/http/client.hpp"

#include <algorithm>

#include "models/samples.hpp"
#include "serving/http/reply_audit.hpp"
#include "serving/http/server_shares.hpp"

namespace hpinfer::serving::http {
namespace {

using collectives::now_ns;

/// Replies wait while requests are packed, so packing takes turns with reading.
constexpr std::int64_t longest_turn_ns = 100'000;
/// A test with one failure is invalid already, and more of the same tell nothing new.
constexpr int most_failures_in_a_row = 1000;

}  // namespace

class Client::Run final : load::RequestSink {
 public:
  Run(Client& client, const load::Demand& demand, int concurrency, Ledger& ledger, ServedCounts& served)
      : client_(client),
        setup_(client.setup_),
        demand_(demand),
        ledger_(ledger),
        served_(served),
        next_input_(setup_.turn.first) {
    const auto shares = server_shares(setup_.rank, setup_.ranks, setup_.all_servers, concurrency);
    const int most = std::clamp(Connections::most() / static_cast<int>(shares.size()), 1, most_per_server);
    double load_share = 0;
    for (const ServerShare& share : shares) {
      int slots = share.slots;
      if (demand.scenario == Scenario::server) slots = concurrency > 0 ? std::max(slots, 1) : most;
      if (demand.scenario == Scenario::users) slots = demand.users;
      if (load::is_stream(demand.scenario)) slots = query_samples();
      load_share += demand.scenario == Scenario::offline ? 1.0 * slots / concurrency : share.load_share;
      lanes_.push_back({.slots = slots});
      counts_.servers.push_back({.server = share.server});
    }
    setup_.traffic.open(ledger);
    load::RequestSink& sink = *this;
    generator_.emplace(
        load::LoadGenerator::Setup{demand, load_share, setup_.rank, ledger.start_ns(), ledger.user_loop()},
        sink, ledger);
  }

  ClientCounts run(const Observer& observer) {
    std::int64_t next_observation_ns = 0;
    for (;;) {
      const std::int64_t patience_ns = std::min(issue().value_or(observer.gap_ns), observer.gap_ns);
      if (!generator_->issuing() && idle()) break;
      const std::vector<Call*>& ended = client_.connections_.wait(patience_ns);
      const std::int64_t now = now_ns();
      for (const Call* call : ended) land(client_.flights_[call->tag], now);
      if (now < next_observation_ns) continue;
      next_observation_ns = now + observer.gap_ns;
      tally_busy_time();
      if (!observer.goes_on()) break;
    }
    tally_busy_time();
    if (ledger_.issued > 0 && counted_.all_ns > 0)
      counts_.busy = 1 - static_cast<double>(counted_.idle_ns) / static_cast<double>(counted_.all_ns);
    counts_.held = ledger_.held;
    return std::move(counts_);
  }

 private:
  /// The way to one server.
  struct Lane {
    int slots = 0;
    int in_flight = 0;
    std::int64_t samples = 0;
  };
  /// MultiStream's request, which may take several HTTP requests. A rank has one at a time.
  struct Query {
    int in_flight = 0;
    bool failed = false;
    bool tokens_late = false;
  };
  struct Clocks {
    std::int64_t all_ns = 0;
    std::int64_t idle_ns = 0;
  };

  [[nodiscard]] int query_samples() const { return load::samples_per_request(demand_.scenario); }

  void tally_busy_time() {
    const Clocks before = std::exchange(latest_, {now_ns(), client_.connections_.idle_ns()});
    if (!ledger_.counting()) return;
    counted_.all_ns += latest_.all_ns - before.all_ns;
    counted_.idle_ns += latest_.idle_ns - before.idle_ns;
  }

  /// The least loaded that has room, if any has; of equals, each in turn.
  [[nodiscard]] std::optional<std::size_t> least_loaded() const {
    std::optional<std::size_t> best;
    for (std::size_t step = 1; step <= lanes_.size(); ++step) {
      const std::size_t index = (last_lane_ + step) % lanes_.size();
      const Lane& lane = lanes_[index];
      if (lane.in_flight < lane.slots && (!best || lane.in_flight < lanes_[*best].in_flight)) best = index;
    }
    return best;
  }

  /// Returns how long the client may wait for replies before it is called again, if there is a limit.
  std::optional<std::int64_t> issue() {
    const std::int64_t began_ns = now_ns();
    for (std::int64_t now = began_ns; now - began_ns <= longest_turn_ns; now = now_ns()) {
      if (!generator_->issue(now)) return generator_->wait_ns(now);
    }
    return 0;
  }

  [[nodiscard]] int room() const override {
    if (!least_loaded()) return 0;
    return demand_.scenario == Scenario::server ? 1 : setup_.batch;
  }

  [[nodiscard]] bool idle() const override { return in_flight_ == 0; }
  [[nodiscard]] bool has_inputs_left() override { return next_input_ < demand_.min_requests; }

  int send(std::span<const load::DueSample> due, std::int64_t now) override {
    last_lane_ = *least_loaded();
    const int samples = static_cast<int>(due.size());
    if (!load::is_stream(demand_.scenario)) return start_call(samples, due.front(), now);
    query_ = {};
    for (int left = samples; left > 0; ++query_.in_flight)
      left -= start_call(std::min(left, setup_.batch), due.front(), now_ns());
    return samples;
  }

  /// Every server's first sample is a check sample.
  void pick(Lane& lane, int samples, std::vector<Pick>& picks) {
    const int check_samples = setup_.traffic.check_samples();
    for (picks.clear(); std::ssize(picks) < samples; ++lane.samples) {
      if (check_samples > 0 && lane.samples % models::check_interval == 0) {
        picks.push_back(
            {.check_sample = static_cast<int>(lane.samples / models::check_interval % check_samples)});
      } else if (!demand_.each_once) {
        picks.push_back({client_.next_sample_++});
      } else if (has_inputs_left()) {
        picks.push_back({std::exchange(next_input_, next_input_ + setup_.turn.step)});
      } else {
        break;
      }
    }
  }

  /// Returns the count of samples sent.
  int start_call(int samples, const load::DueSample& due, std::int64_t now) {
    const std::size_t lane = last_lane_;
    Flight& flight = client_.free_flight();
    flight.lane = lane;
    flight.number = ledger_.issued;
    flight.scheduled_ns = due.due_ns;
    flight.picked_ns = now;
    flight.input_times = {};
    pick(lanes_[lane], samples, flight.picks);
    for (Pick& picked : flight.picks) picked.due = due;
    flight.request->prepare(flight.picks, flight.input_times);
    flight.request->pack(setup_.servers[lane], client_.next_id_++ * setup_.ranks + setup_.rank);
    flight.packed_ns = now_ns();
    if (ledger_.counting()) ledger_.sent_bytes += std::ssize(flight.request->call.body);
    client_.connections_.start(flight.request->call);
    ++lanes_[lane].in_flight;
    ++in_flight_;
    return static_cast<int>(flight.picks.size());
  }

  void land(Flight& flight, std::int64_t received_ns) {
    const Call& call = flight.request->call;
    --lanes_[flight.lane].in_flight;
    --in_flight_;
    if (ledger_.counting()) {
      counts_.connections += call.connections_opened();
      counts_.received_bytes += static_cast<std::int64_t>(call.received_bytes());
    }
    std::optional<Reply> reply;
    try {
      call.require_success();
      reply = flight.request->unpack();
      audit_server_time(to_ms(received_ns - flight.packed_ns), *reply);
      failures_in_a_row_ = 0;
    } catch (const Failure& failure) {
      count_failure(counts_.servers[flight.lane], failure);
    }
    settle(flight, reply, received_ns);
    client_.free_.push_back(&flight);
  }

  void tally(std::vector<records::ErrorRow>& rows, std::string_view kind, std::string_view example) const {
    auto row = std::ranges::find(rows, kind, &records::ErrorRow::kind);
    if (row == rows.end())
      row = rows.insert(row, {.kind = std::string(kind), .example = setup_.access.quote(example)});
    ++row->count;
  }

  void count_failure(ServerCounts& server, const Failure& failure) {
    tally(server.errors, failure.kind, failure.what());
    const bool warms_up = demand_.scenario == Scenario::offline && !demand_.counts;
    if (warms_up && is_refusal(failure.kind) && counts_.replies == 0) generator_->stop();
    ++failures_in_a_row_;
    if (failures_in_a_row_ < most_failures_in_a_row || !generator_->issuing()) return;
    counts_.gave_up = true;
    generator_->stop();
  }

  /// Enters the scenario's requests that `flight` ends, as answered or as failed.
  void settle(const Flight& flight, const std::optional<Reply>& reply, std::int64_t received_ns) {
    Completion completion{.request = flight.number,
                          .batch = static_cast<int>(flight.picks.size()),
                          .scheduled_ns = flight.scheduled_ns,
                          .answered_ns = now_ns()};
    if (reply) count_reply(flight, *reply, completion);
    int requests = completion.batch;
    bool failed = !reply;
    if (load::is_stream(demand_.scenario)) {
      --query_.in_flight;
      query_.failed |= failed;
      query_.tokens_late |= completion.tokens_late;
      requests = query_.in_flight == 0 ? 1 : 0;
      failed = query_.failed;
      completion.tokens_late = query_.tokens_late;
    }
    ServerCounts& server = counts_.servers[flight.lane];
    if (failed) {
      ledger_.record_failure(flight.scheduled_ns, completion.answered_ns, requests);
      server.row.failed += requests;
      return;
    }
    const auto [ingest_ns, preprocess_ns] = flight.input_times;
    const Stages stages{.send_lag_ms = to_ms(flight.picked_ns - flight.scheduled_ns),
                        .pack_ms = to_ms(flight.packed_ns - flight.picked_ns - ingest_ns - preprocess_ns),
                        .ingest_ms = to_ms(ingest_ns),
                        .preprocess_ms = to_ms(preprocess_ns),
                        .request_response_ms = to_ms(received_ns - flight.packed_ns - reply->reading_ns),
                        .unpack_ms = to_ms(completion.answered_ns - received_ns + reply->reading_ns)};
    for (int request = 0; request < requests; ++request, ++completion.request)
      server.row.late += ledger_.record(completion, stages) ? 1 : 0;
    if (!ledger_.counting()) return;
    server.row.requests += requests;
    server.latency_sum_ms += requests * to_ms(completion.answered_ns - flight.scheduled_ns);
    served_.samples += requests * query_samples();
  }

  void count_reply(const Flight& flight, const Reply& reply, Completion& completion) {
    ServerCounts& server = counts_.servers[flight.lane];
    server.row.wrong_ids += reply.wrong_id ? 1 : 0;
    for (const double error : reply.output_errors) server.add_check(error);
    if (reply.tokens) {
      completion.tokens = reply.tokens;
      completion.tokens->ttft_ns = reply.first_token_ns - flight.scheduled_ns;
      completion.tokens_late = ledger_.record_tokens(*completion.tokens);
    }
    if (!ledger_.counting()) return;
    for (const auto& [kind, evidence] : reply.doubts) tally(server.doubts, name_of(kind), evidence);
    ++counts_.replies;
    counts_.timed_replies += reply.server_ms ? 1 : 0;
    counts_.server_sum_ms += reply.server_ms.value_or(0);
    counts_.flops += reply.flops;
    ++served_.batches;
    served_.batched += completion.batch;
    for (std::size_t index = 0; index < reply.predictions.size(); ++index) {
      const Pick& picked = flight.picks[index];
      if (picked.check_sample < 0)
        counts_.predictions.push_back(
            {.sample = static_cast<int>(picked.sample), .output = reply.predictions[index]});
    }
    if (reply.cached_tokens) counts_.cached_tokens = counts_.cached_tokens.value_or(0) + *reply.cached_tokens;
  }

  Client& client_;
  const Setup& setup_;
  const load::Demand& demand_;
  Ledger& ledger_;
  ServedCounts& served_;
  ClientCounts counts_;
  std::vector<Lane> lanes_;
  std::size_t last_lane_ = 0;
  std::optional<load::LoadGenerator> generator_;
  Query query_;
  Clocks latest_{ledger_.start_ns(), client_.connections_.idle_ns()};
  Clocks counted_;
  std::int64_t next_input_;
  int in_flight_ = 0;
  int failures_in_a_row_ = 0;
};

Client::Flight& Client::free_flight() {
  if (free_.empty()) {
    Flight& flight = flights_.emplace_back(Flight{setup_.traffic.make_request()});
    flight.request->call.tag = flights_.size() - 1;
    return flight;
  }
  Flight& flight = *free_.back();
  free_.pop_back();
  return flight;
}

ClientCounts Client::run(const load::Demand& demand, int concurrency, Ledger& ledger, ServedCounts& served,
                         const Observer& observer) {
  return Run(*this, demand, concurrency, ledger, served).run(observer);
}

}  // namespace hpinfer::serving::http
