#include "serving/client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "models/samples.hpp"

namespace hpinfer::serving {

using collectives::now_ns;

namespace {

/// One of the pool's check samples. Those of nearby ranks lie far apart.
int staggered_start(const Client::Setup& setup, int member) {
  const Cell& cell = setup.cell;
  const std::uint32_t turn =
      cell.ranks[member] * models::golden_step + cell.ranks[cell.self] * models::silver_step;
  const std::uint64_t starts = (setup.pool.size() + models::check_interval - 1) / models::check_interval;
  return models::check_interval * static_cast<int>((starts * turn) >> 32U);
}

}  // namespace

Client::Client(const Setup& setup, const load::Demand& demand, Exchange& exchange, Ledger& ledger)
    : setup_(setup),
      demand_(demand),
      exchange_(exchange),
      ledger_(ledger),
      generator_({demand, setup.cell.load_share, setup.cell.ranks[setup.cell.self], ledger.start_ns(),
                  ledger.user_loop()},
                 *this, ledger),
      reader_(setup.make_reader({setup.pool, setup.check, load::samples_per_request(demand.scenario),
                                 exchange, ledger, setup.feed})) {
  exchange.confine_landing(setup.limits.ring_bytes(demand.scenario));
  for (const int member : setup.cell.servers)
    servers_.push_back({.member = member, .cursor = setup.staggered ? staggered_start(setup, member) : 0});
  if (!demand.each_once || servers_.empty()) return;
  setup.feed->rewind();
  unchecked_servers_ = servers_.size();
  unsent_ = setup.pool.size();
}

bool Client::step() {
  if (said_done_) return false;
  bool worked = false;
  while (const auto answer = exchange_.take_answer()) {
    accept(*answer);
    worked = true;
  }
  const std::int64_t now = now_ns();
  // The first turn is the requests', so that even the shortest run has one.
  const bool has_begun = std::exchange(has_begun_, true);
  // However few requests a steady window holds, each server is checked within it.
  if (ledger_.counting() && !std::exchange(was_counting_, true)) {
    for (ServerState& server : servers_) server.until_check = 0;
  }
  if (has_begun) worked |= send_due_checks();
  while (generator_.issue(now)) worked = true;
  if (has_begun && !generator_.issuing() && idle()) {
    exchange_.say_done();
    said_done_ = true;
  }
  return worked;
}

std::size_t Client::least_loaded() const {
  std::size_t best = first_choice_;
  for (std::size_t step = 1; step < servers_.size(); ++step) {
    const std::size_t index = (first_choice_ + step) % servers_.size();
    if (servers_[index].outstanding < servers_[best].outstanding) best = index;
  }
  return best;
}

int Client::room() const {
  if (unchecked_servers_ > 0) return 1;
  const Limits& limits = setup_.limits;
  const int outstanding = servers_[least_loaded()].outstanding;
  if (demand_.scenario == Scenario::server) return std::min(limits.credit - outstanding, limits.message);
  // Singly, so that the users spread evenly over the servers.
  if (demand_.scenario == Scenario::users)
    return std::min(limits.credit - outstanding, servers_.size() == 1 ? limits.message : 1);
  const int samples = demand_.each_once ? std::min(limits.batch, setup_.pool.size() - unsent_) : limits.batch;
  return outstanding + samples <= limits.offline_credit ? samples : 0;
}

bool Client::has_inputs_left() {
  // The pool can be filled again only when none of it is in flight.
  if (unchecked_servers_ > 0 || unsent_ < setup_.pool.size() || !idle()) return true;
  unsent_ = 0;
  return setup_.feed->advance();
}

Client::ServerState& Client::next_server(int samples) {
  if (unchecked_servers_ > 0) return servers_[--unchecked_servers_];
  ServerState& server = servers_[least_loaded()];
  if (demand_.each_once) server.cursor = std::exchange(unsent_, unsent_ + samples);
  // A rank that only sends has several servers to itself, and gives each its turn.
  if (!setup_.cell.serves()) first_choice_ = (first_choice_ + 1) % servers_.size();
  return server;
}

void Client::send_traced(ServerState& server, const load::DueSample& due, std::int64_t now) {
  const load::Lengths& lengths = due.lengths;
  constexpr std::int64_t most_ranks = 1U << 20U;
  const std::int64_t index = next_id_ * most_ranks + setup_.cell.ranks[setup_.cell.self];
  const auto request = std::make_shared<const TracedRequest>(
      TracedRequest{setup_.decoder->request(index, lengths),
                    setup_.decoder->request_flops(lengths.input_tokens, lengths.output_tokens)});
  reader_->expect(server.member,
                  {.id = next_id_, .scheduled_ns = due.due_ns, .picked_ns = now, .traced = request});
  post(server, {.first_id = next_id_++, .sample_bytes = {static_cast<std::uint32_t>(request->bytes.size())}},
       request->bytes);
}

int Client::send(std::span<const load::DueSample> due, std::int64_t now) {
  const int samples = static_cast<int>(due.size());
  ServerState& server = next_server(samples);
  // The time spent on the images of earlier messages is lag, to this one.
  if (setup_.feed != nullptr) now = now_ns();
  models::InputTimes input_times;
  if (setup_.checks_apart) server.until_check -= samples;
  if (due.front().lengths.given()) {
    for (const load::DueSample& sample : due) send_traced(server, sample, now);
    return samples;
  }
  for (int sent = 0; sent < samples;) {
    const int count = next_run(server, samples - sent);
    const Header header{.first_id = next_id_};
    for (int index = 0; index < count && setup_.feed != nullptr; ++index)
      setup_.feed->prepare(server.cursor + index, input_times);
    for (int index = 0; index < count; ++index) {
      reader_->expect(server.member, {next_id_++, server.cursor + index, due[sent++].due_ns, now,
                                      index + 1 == count, input_times});
    }
    post_from_pool(server, header, server.cursor, count);
    server.cursor = (server.cursor + count) % setup_.pool.size();
  }
  return samples;
}

/// The count of entries from the server's cursor that can go in one message. It may move the cursor on.
int Client::next_run(ServerState& server, int most) const {
  const models::SamplePool& pool = setup_.pool;
  if (!setup_.checks_apart) return std::min(most, pool.size() - server.cursor);
  while (pool[server.cursor].check_sample >= 0) server.cursor = (server.cursor + 1) % pool.size();
  return std::min(
      {most, pool.size() - server.cursor, models::check_interval - server.cursor % models::check_interval});
}

void Client::post_from_pool(ServerState& server, Header header, int first, int count) {
  header.sample_bytes.resize(count);
  for (int index = 0; index < count; ++index) header.sample_bytes[index] = setup_.pool[first + index].bytes;
  post(server, std::move(header), setup_.pool.run(first, count));
}

void Client::post(ServerState& server, Header header, std::span<const std::byte> payload) {
  const int count = static_cast<int>(header.sample_bytes.size());
  if (server.outstanding == 0) server.waiting_since_ns = collectives::awake_ns();
  server.outstanding += count;
  outstanding_ += count;
  if (server.member != setup_.cell.self && ledger_.counting())
    ledger_.sent_bytes += static_cast<std::int64_t>(payload.size());
  exchange_.send(server.member, std::move(header), payload);
}

bool Client::send_due_checks() {
  // They are load that earns no credit, so there are few of them.
  constexpr int samples_between_checks = 128;
  // In a stream, it would slow the request beside it.
  if (!setup_.checks_apart || (load::is_stream(demand_.scenario) && !idle())) return false;
  const int credit = setup_.limits.credit_in(demand_.scenario);
  bool sent = false;
  for (ServerState& server : servers_) {
    if (server.until_check > 0 || server.outstanding >= credit) continue;
    reader_->expect(server.member,
                    {.id = next_id_, .pool_index = server.check_cursor, .ends_message = true, .apart = true});
    post_from_pool(server, {.first_id = next_id_, .apart = true}, server.check_cursor, 1);
    next_id_ += load::samples_per_request(demand_.scenario);
    server.until_check = samples_between_checks;
    server.check_cursor += models::check_interval;
    if (server.check_cursor >= setup_.pool.size()) server.check_cursor = 0;
    sent = true;
  }
  return sent;
}

void Client::accept(const collectives::Mailbox::Letter& answer) {
  ServerState& server = *std::ranges::find(servers_, answer.from, &ServerState::member);
  const int completed = reader_->read(answer.from, answer.bytes);
  server.waiting_since_ns = collectives::awake_ns();
  server.outstanding -= completed;
  outstanding_ -= completed;
}

std::optional<double> Client::idle_for_s() const {
  const auto wait_ns = generator_.wait_ns(now_ns());
  return wait_ns ? std::optional(static_cast<double>(*wait_ns) * 1e-9) : std::nullopt;
}

void Client::check_servers_answer() const {
  // Longer than the time-out, so that a rank or a device that has stopped is the one to be named.
  const double patience_s = 2 * setup_.timeout_s + 5;
  for (const ServerState& server : servers_) {
    if (server.outstanding > 0 && collectives::awake_s_since(server.waiting_since_ns) > patience_s) {
      throw std::runtime_error(fmt::format(
          "rank {} is running, but no answer has come from it in {:g} s: the transport between the "
          "two is stuck",
          setup_.cell.ranks[server.member], patience_s));
    }
  }
}

}  // namespace hpinfer::serving
