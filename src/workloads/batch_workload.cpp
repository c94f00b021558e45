// A model that answers whole batches.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "preflight/transports.hpp"
#include "serving/batch_server.hpp"
#include "workloads/batch_timing.hpp"
#include "workloads/workload.hpp"

namespace hpinfer::workloads {
namespace {

constexpr double longest_batch_for_users_s = 0.5;

class BatchWorkload final : public Workload {
 public:
  BatchWorkload(Team& team, Hardware& hardware, const RankTest& test, const models::Precision& precision)
      : team_(team), hardware_(hardware), test_(&test), backend_(hardware.backend(test.settings.backend)) {
    team.agree(loading_phase(*test_), [&] {
      pool_.emplace(*test_->model, backend_.device());
      if (!test_->cell.computes()) return;
      engine_ = engine::make_engine(*test_->model, backend_, precision, test.largest_batch, team.heartbeat());
    });
  }

  std::vector<collectives::Route> routes(const RankTest& test,
                                         const collectives::Communicator& cell) const override {
    return preflight::routes_for(team_, cell, test.settings.transport, backend_.device());
  }

  void prepare(const RankTest& test, collectives::Route route) override {
    test_ = &test;
    const int processors_left =
        route == collectives::Route::nccl ? collectives::nccl_transport_processors() : 0;
    if (engine_) engine_->leave_processors(processors_left);
    curve_ = &curves_[processors_left];
    own_batch_ = 0;
    const auto [kind, from_cache] = tune_once_per_kind(team_, hardware_, test, [&] {
      own_batch_ = choose_batch();
      engine_->prepare(own_batch_);
    });
    from_cache_ |= from_cache;
    ranks::broadcast(kind, own_batch_);
    ranks::broadcast(kind, *curve_);
    team_.agree(tuning_phase(test), [&] {
      if (engine_) engine_->prepare(own_batch_);
    });
    batch_ = static_cast<int>(team_.world().max(own_batch_));
    batch_s_ = team_.world().min(engine_ ? curve_->seconds(batch_) : std::numeric_limits<double>::max());
  }

  const models::SamplePool& pool() const override { return *pool_; }

  serving::Limits limits() const override {
    const auto plan = is_gpu(test_->settings.backend) ? serving::plan_limits : serving::plan_host_limits;
    return plan(test_->cell, batch_, batch_s_, test_->model->max_input_bytes());
  }

  bool drains_within(double seconds) const override { return 10 * batch_s_ < seconds; }

  std::unique_ptr<serving::Server> make_server(serving::Exchange& exchange, serving::ServedCounts& counts,
                                               double nap_s) override {
    if (!engine_) return nullptr;
    return std::make_unique<serving::BatchServer>(
        serving::BatchServer::Setup{*test_->model, *engine_, *curve_, own_batch_, nap_s,
                                    test_->settings.timeout_s},
        exchange, counts);
  }

  serving::ReaderMaker answer_reader() const override { return serving::make_batch_reader; }
  std::string_view prediction_kind() const override {
    return test_->dataset->images() != nullptr ? "classes" : "span";
  }

  void describe(TestResult& result) const override {
    const TestSettings& settings = test_->settings;
    result.settings.batch = batch_;
    if (from_cache_) result.notes.emplace_back(cached_plans_note);
    if (settings.batch <= batch_) return;
    result.notes.push_back(fmt::format("Batches of {} take too long for a bound of {:g} ms, so {} used {}.",
                                       *settings.batch, *settings.latency_bound_ms, settings.model, batch_));
  }

 private:
  int choose_batch() {
    const TestSettings& settings = test_->settings;
    const bool bounded = settings.scenario == Scenario::server;
    // Offline ends by draining a few batches, which should be a small part of it.
    double limit_s = settings.duration_s / 10;
    if (bounded) limit_s = serving::batch_limit_s(*settings.latency_bound_ms);
    // No draining counts, and the same users must get the same service in a run of any length.
    if (settings.scenario == Scenario::users) limit_s = longest_batch_for_users_s;
    extend_curve(*curve_, *engine_, *pool_, test_->largest_batch, limit_s, !settings.batch,
                 team_.heartbeat());
    if (settings.batch && !bounded) return *settings.batch;
    const int largest = std::min(curve_->largest_within(limit_s), test_->largest_batch);
    return settings.batch ? largest : curve_->most_productive(largest);
  }

  Team& team_;
  Hardware& hardware_;
  const RankTest* test_;
  kernels::Backend& backend_;
  std::optional<models::SamplePool> pool_;
  std::unique_ptr<engine::Engine> engine_;
  std::map<int, serving::ServiceCurve> curves_;  ///< by the multiprocessors left to the transport
  serving::ServiceCurve* curve_ = nullptr;
  bool from_cache_ = false;
  int own_batch_ = 0;   ///< the largest that this server forms
  int batch_ = 0;       ///< the largest that any does
  double batch_s_ = 0;  ///< its time on the fastest
};

}  // namespace

std::unique_ptr<Workload> load_workload(const preflight::BatchServing& /*kind*/, Team& team,
                                        Hardware& hardware, const RankTest& test,
                                        const models::Precision& precision) {
  return std::make_unique<BatchWorkload>(team, hardware, test, precision);
}

}  // namespace hpinfer::workloads
