#include "load/load_generator.hpp"

#include <algorithm>

namespace hpinfer::load {

LoadGenerator::LoadGenerator(const Setup& setup, RequestSink& sink, RequestCounts& counts)
    : setup_(setup),
      sink_(sink),
      counts_(counts),
      end_ns_(setup.start_ns + static_cast<std::int64_t>(setup.demand.duration_s * 1e9)),
      issuing_(setup.load_share > 0) {
  const Demand& demand = setup.demand;
  if (!issuing_ || demand.scenario != Scenario::server) return;
  arrivals_ = demand.replay ? demand.replay()
                            : std::make_unique<Arrivals>(demand.rate_per_s * setup.load_share, demand.seed,
                                                         demand.run, setup.rank, demand.variation);
}

bool LoadGenerator::issue(std::int64_t now_ns) {
  if (!issuing_) return false;
  if (setup_.users != nullptr) return issue_for_users(now_ns);
  return arrivals_ ? issue_arrivals(now_ns) : issue_to_fill(now_ns);
}

std::int64_t LoadGenerator::next_arrival_ns() const {
  constexpr double never_ns = 1e18;
  return setup_.start_ns + static_cast<std::int64_t>(std::min(arrivals_->next_ns(), never_ns));
}

bool LoadGenerator::is_hopeless(std::int64_t now_ns) const {
  const Demand& demand = setup_.demand;
  // However far a server is overloaded, a run ends soon after its schedule does.
  const double grace_s = std::max(std::min(2e-3 * demand.bounds.first_answer_ms(), demand.duration_s), 1.0);
  if (static_cast<double>(now_ns - end_ns_) > grace_s * 1e9) return true;
  const double scheduled = demand.rate_per_s * setup_.load_share * demand.duration_s;
  return demand.is_trial && static_cast<double>(counts_.late + counts_.failed) > 10 + 0.05 * scheduled;
}

bool LoadGenerator::issue_arrivals(std::int64_t now_ns) {
  const bool more = next_arrival_ns() < end_ns_;
  counts_.overloaded = more && is_hopeless(now_ns);
  issuing_ = more && !counts_.overloaded;
  if (!issuing_ || next_arrival_ns() > now_ns) return false;

  const int room = sink_.room();
  if (room == 0) {
    full_at_ns_ = now_ns;
    return false;
  }
  due_.clear();
  while (std::ssize(due_) < room && next_arrival_ns() <= std::min(now_ns, end_ns_ - 1)) {
    due_.push_back({next_arrival_ns(), arrivals_->lengths()});
    if (due_.back().due_ns <= full_at_ns_) ++counts_.held;
    arrivals_->advance();
  }
  counts_.issued += sink_.send(due_, now_ns);
  return true;
}

bool LoadGenerator::issue_for_users(std::int64_t now_ns) {
  UserLoop& users = *setup_.users;
  issuing_ = !users.stopped();
  const auto is_due = [&] { return users.next_due_ns() && *users.next_due_ns() <= now_ns; };
  if (!issuing_ || !is_due()) return false;
  due_.clear();
  for (const int room = sink_.room(); std::ssize(due_) < room && is_due(); users.advance())
    due_.push_back({*users.next_due_ns()});
  if (due_.empty()) return false;
  counts_.issued += sink_.send(due_, now_ns);
  return true;
}

bool LoadGenerator::wants_more(std::int64_t now_ns) const {
  // A client that starts late still gives each of its servers work.
  if (now_ns == first_turn_ns_ || now_ns < end_ns_) return true;
  return static_cast<double>(counts_.issued) <
         static_cast<double>(setup_.demand.min_requests) * setup_.load_share;
}

bool LoadGenerator::issue_to_fill(std::int64_t now_ns) {
  if (!first_turn_ns_) first_turn_ns_ = now_ns;
  issuing_ = setup_.demand.each_once ? sink_.has_inputs_left() : wants_more(now_ns);
  if (!issuing_) return false;

  const Scenario scenario = setup_.demand.scenario;
  if (is_stream(scenario) && !sink_.idle()) return false;
  due_.assign(is_stream(scenario) ? samples_per_request(scenario) : sink_.room(), {now_ns});
  if (due_.empty()) return false;
  counts_.issued += sink_.send(due_, now_ns) / samples_per_request(scenario);
  return true;
}

std::optional<std::int64_t> LoadGenerator::wait_ns(std::int64_t now_ns) const {
  std::optional<std::int64_t> next_ns;
  if (arrivals_) next_ns = next_arrival_ns();
  if (setup_.users != nullptr) next_ns = setup_.users->next_due_ns();
  if (!issuing_ || next_ns <= now_ns) return std::nullopt;
  return *next_ns - now_ns;
}

}  // namespace hpinfer::load
