// A language model, whole on each rank or split over groups of them.
#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "kernels/bandwidth/read_bandwidth.hpp"
#include "preflight/model_split.hpp"
#include "serving/batching.hpp"
#include "serving/token_server.hpp"
#include "workloads/model_links.hpp"
#include "workloads/workload.hpp"

namespace hpinfer::workloads {
namespace {

/// Prompts that fill `rows` rows; empty if the engine's slots or pages do not reach that far.
std::optional<engine::Step> prefill_step(int rows, int longest, const engine::DecoderLimits& limits,
                                         int replica) {
  engine::Step step{.tokens = std::vector<std::int32_t>(rows)};
  std::iota(step.tokens.begin(), step.tokens.end(), 0);
  const int prompts = (rows + longest - 1) / longest;
  int pages = 0;
  for (int slot = 0; slot < prompts; ++slot) {
    const int length = (rows + slot) / prompts;
    std::vector<std::int32_t> own(models::pages_for(length));
    for (std::int32_t& page : own) page = pages++;
    step.admissions.push_back({slot, own, static_cast<std::uint64_t>(replica * prompts + slot)});
    step.parts.push_back({slot, 0, length});
  }
  if (rows > limits.step_rows || prompts > limits.step_sequences() || pages > limits.pages)
    return std::nullopt;
  return step;
}

class TokenWorkload final : public Workload {
 public:
  TokenWorkload(Team& team, Hardware& hardware, const RankTest& test, engine::DecoderLimits limits,
                models::Precision precision)
      : team_(team),
        test_(&test),
        decoder_(*test_->model->decoder()),
        backend_(hardware.backend(test_->settings.backend)),
        precision_(std::move(precision)),
        engine_limits_(limits),
        layout_(test.cell.layout),
        copy_(team.world().split(first_or_own([&] { return test.cell.copy.front(); }), layout_.place())),
        replica_(
            team.world().split(first_or_own([&] { return test.cell.leader(); }), layout_.place_in_replica())),
        leaders_(copy_.split(layout_.place_in_replica())),
        expert_group_nodes_(static_cast<int>(team.world().min(own_expert_group_nodes()))) {
    std::optional<double>& known = hardware.memory_bytes_per_s(test.settings);
    if (team.world().any(!known)) known = measure_memory();
    memory_bytes_per_s_ = *known;
    team.together("connecting the shards", [&] { connect(); });
    team.agree(loading_phase(*test_), [&] { load(); });
    from_cache_ = tune_once_per_kind(team, hardware, *test_, [&] { engine_->tune(); }).from_cache;
    team.agree(tuning_phase(*test_), [&] {
      if (engine_) engine_->tune();
    });
    team.together(tuning_phase(*test_), [&] {
      if (engine_) engine_->warm();
      time_steps();
    });
  }

  /// A scheduler reads prompts on the host, and NCCL is then free for the model's exchanges.
  std::vector<collectives::Route> routes(const RankTest& /*test*/,
                                         const collectives::Communicator& cell) const override {
    return {team_.world().all(cell.size() == 1) ? collectives::Route::none : collectives::Route::mpi_host};
  }

  void prepare(const RankTest& test, collectives::Route /*route*/) override {
    test_ = &test;
    const TestSettings& settings = test.settings;
    limits_ = engine_limits_;
    // A sequence waits for one whole step to pass all stages for each token, whatever else is in that step.
    if (settings.tpot_bound_ms && settings.scenario == Scenario::server)
      limits_.step_rows = curve_.largest_within(0.8e-3 * *settings.tpot_bound_ms);
    limits_.sequences = std::min(test.largest_batch, settings.batch.value_or(fitting_sequences()));
    limits_.step_rows = std::max(limits_.step_rows, limits_.step_sequences());
  }

  const models::SamplePool& pool() const override { return *pool_; }

  serving::Limits limits() const override {
    return plan_token_limits(test_->cell, limits_.sequences, test_->model->max_input_bytes());
  }

  bool drains_within(double /*seconds*/) const override { return false; }

  std::unique_ptr<serving::Server> make_server(serving::Exchange& exchange, serving::ServedCounts& counts,
                                               double /*nap_s*/) override {
    if (!engine_) return nullptr;
    serving::StepLog::Setup log{layout_, team_.world().rank(), exchanges_};
    if (links_) log.links = links_->fits();
    log.sent_bytes = [this](verdict::ExchangeKind kind, std::size_t part_bytes) {
      return links_->group(kind).sent_bytes(kind, part_bytes);
    };
    const serving::Shard::Setup shard{decoder_,
                                      *engine_,
                                      replica_,
                                      copy_,
                                      log,
                                      reads_,
                                      [this] { check_links(); },
                                      test_->settings.timeout_s};
    if (replica_.rank() > 0) return std::make_unique<serving::Follower>(shard, counts);
    return std::make_unique<serving::TokenServer>(serving::TokenServer::Setup{shard, limits_, leaders_},
                                                  exchange, counts);
  }

  serving::ReaderMaker answer_reader() const override { return serving::make_token_reader; }
  std::string_view prediction_kind() const override { return "tokens"; }

  void describe(TestResult& result) const override {
    result.settings.batch = limits_.sequences;
    if (from_cache_) result.notes.emplace_back(cached_plans_note);
    if (links_) links_->describe(result);
    if (!result.tokens) return;
    records::TokenFigures& tokens = *result.tokens;
    if (decoder_.mixture()) tokens.expert_group_nodes = expert_group_nodes_;
    tokens.step_tokens = limits_.step_rows;
    tokens.cache_tokens = std::int64_t{limits_.pages} * kernels::page_tokens;
    tokens.memory_bytes_per_s = memory_bytes_per_s_;
    if (tokens.decode_bytes_per_s)
      tokens.decode_bandwidth_share = *tokens.decode_bytes_per_s / memory_bytes_per_s_;
  }

 private:
  [[nodiscard]] bool computes() const { return test_->cell.computes(); }

  /// A rank that only sends is in a group of its own.
  [[nodiscard]] int first_or_own(const auto& first) const {
    return computes() ? first() : team_.world().rank();
  }

  [[nodiscard]] int own_expert_group_nodes() const {
    if (!computes()) return team_.world().size();
    std::set<int> nodes;
    models::ParallelLayout peer = layout_;
    for (peer.expert.index = 0; peer.expert.index < peer.expert.count; ++peer.expert.index)
      nodes.insert(team_.nodes().at(test_->cell.copy.at(peer.place())));
    return static_cast<int>(nodes.size());
  }

  void check_links() const {
    if (links_) links_->check();
  }

  /// All ranks at once, as in the test, since they may share their memory's channels.
  double measure_memory() {
    double bytes_per_s = 0;
    team_.world().barrier();
    team_.agree("measuring memory bandwidth", [&] {
      if (computes()) bytes_per_s = kernels::measure_read_bandwidth(backend_);
    });
    team_.world().sum(std::span(&bytes_per_s, 1));
    return bytes_per_s / static_cast<double>(team_.world().sum(computes() ? 1 : 0));
  }

  void connect() {
    if (!test_->settings.splits_model()) return;
    if (computes()) exchanges_ = engine::exchanges_in_step(*test_->model, precision_, layout_);
    links_.emplace(team_, test_->cell, test_->settings.transport, backend_.device(), exchanges_,
                   engine_limits_);
  }

  void load() {
    pool_.emplace(*test_->model, backend_.device());
    if (!computes()) return;
    const auto exchange = [this](kernels::Stream& stream, const kernels::ExchangeCall& call) {
      links_->group(call.kind).enqueue(stream, call);
    };
    reads_ = decoder_.step_reads(precision_, layout_);
    engine_ = engine::make_decoder_engine(*test_->model, backend_,
                                          {precision_, layout_, engine_limits_, exchange}, team_.heartbeat());
  }

  /// All stages start together, so the last one's time is that of the whole way.
  double time_step(const engine::Step& step) {
    team_.beat();
    if (!engine_) return 0;
    if (layout_.stage.count > 1) copy_.barrier();
    engine_->submit(step);
    const std::int64_t began_awake_ns = collectives::awake_ns();
    for (;; engine_->nap(1e-3)) {
      if (const auto result = engine_->poll()) return result->step_s;
      check_links();
      serving::check_device_moves(began_awake_ns, 2 * test_->settings.timeout_s);
      team_.beat();
    }
  }

  /// The time of a step by its rows, on the slowest replica, so that all get the same limits.
  void time_steps() {
    std::size_t longest = 1;
    for (int index = 0; index < pool_->size(); ++index)
      longest = std::max(longest, models::TextRequest(pool_->run(index, 1)).prompt.size());
    for (const int rows : {1, 16, 32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048}) {
      const auto step = prefill_step(rows, static_cast<int>(longest), engine_limits_, layout_.expert.index);
      if (!step) break;
      const double seconds = team_.world().max(std::min(time_step(*step), time_step(*step)));
      curve_.points.push_back({rows, seconds});
      if (seconds > 0.5) break;
    }
  }

  /// As many as the cache holds, but few enough that draining them is a small part of a test that counts it.
  [[nodiscard]] int fitting_sequences() const {
    const int held = preflight::typical_requests_in(decoder_, limits_.pages);
    if (test_->settings.scenario == Scenario::users) return held;
    const int tokens = decoder_.typical_request_tokens();
    const double rows_in_flight = 1.0 * limits_.step_rows * limits_.steps_in_flight;
    const double request_s = curve_.seconds(limits_.step_rows) / rows_in_flight * tokens;
    const double most = std::min({test_->settings.duration_s / 4 / request_s, rows_in_flight, 1.0 * held});
    return std::max(static_cast<int>(most), 1);
  }

  Team& team_;
  const RankTest* test_;
  const models::Decoder& decoder_;
  kernels::Backend& backend_;
  models::Precision precision_;
  engine::DecoderLimits engine_limits_;
  engine::DecoderLimits limits_;  ///< of the present test
  models::ParallelLayout layout_;
  collectives::Communicator copy_;
  collectives::Communicator replica_;
  collectives::Communicator leaders_;  ///< the ranks of the copy that have this place in their replicas
  int expert_group_nodes_;
  std::vector<engine::ExchangeSize> exchanges_;
  models::StepReads reads_;
  bool from_cache_ = false;
  double memory_bytes_per_s_ = 0;
  std::optional<ModelLinks> links_;
  std::optional<models::SamplePool> pool_;
  /// After `links_`, since NCCL's shutdown waits for the graphs that captured it to go.
  std::unique_ptr<engine::DecoderEngine> engine_;
  serving::ServiceCurve curve_;
};

}  // namespace

std::unique_ptr<Workload> load_workload(const preflight::TokenServing& kind, Team& team, Hardware& hardware,
                                        const RankTest& test, const models::Precision& precision) {
  return std::make_unique<TokenWorkload>(team, hardware, test, kind.limits, precision);
}

}  // namespace hpinfer::workloads
