// A language model, whole on each rank or split over groups of them.
#include <algorithm>
#include <numeric>
#include <optional>

#include "kernels/bandwidth/read_bandwidth.hpp"
#include "serving/batching.hpp"
#include "serving/token_server.hpp"
#include "workloads/shard_link.hpp"
#include "workloads/workload.hpp"

namespace hpinfer::workloads {
namespace {

/// Prompts that fill `rows` rows; empty if the engine's slots or pages do not reach that far.
std::optional<engine::Step> prefill_step(int rows, int longest, const engine::DecoderLimits& limits) {
  engine::Step step{.tokens = std::vector<std::int32_t>(rows)};
  std::iota(step.tokens.begin(), step.tokens.end(), 0);
  const int prompts = (rows + longest - 1) / longest;
  int pages = 0;
  for (int slot = 0; slot < prompts; ++slot) {
    const int length = (rows + slot) / prompts;
    std::vector<std::int32_t> own(models::pages_for(length));
    for (std::int32_t& page : own) page = pages++;
    step.admissions.push_back({slot, own});
    step.parts.push_back({slot, 0, length});
  }
  if (rows > limits.step_rows || prompts > limits.sequences || pages > limits.pages) return std::nullopt;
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
        group_(team.world().split(computes() ? test_->cell.shards.front() : team.world().rank())) {
    measure_memory();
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

  /// A scheduler reads prompts on the host, and NCCL is then free for the all-reduce.
  std::vector<collectives::Route> routes(const RankTest& /*test*/,
                                         const collectives::Communicator& cell) const override {
    return {team_.world().all(cell.size() == 1) ? collectives::Route::none : collectives::Route::mpi_host};
  }

  void prepare(const RankTest& test, collectives::Route /*route*/) override {
    test_ = &test;
    const TestSettings& settings = test.settings;
    limits_ = engine_limits_;
    // A sequence waits one whole step for each token, whatever else is in that step.
    if (settings.tpot_bound_ms) limits_.step_rows = curve_.largest_within(0.8e-3 * *settings.tpot_bound_ms);
    limits_.sequences = std::min(test.largest_batch, settings.batch.value_or(fitting_sequences()));
    limits_.step_rows = std::max(limits_.step_rows, limits_.sequences);
  }

  const models::SamplePool& pool() const override { return *pool_; }

  serving::Limits limits() const override {
    return plan_token_limits(test_->cell, limits_.sequences, test_->model->max_input_bytes());
  }

  bool drains_within(double /*seconds*/) const override { return false; }

  std::unique_ptr<serving::Server> make_server(serving::Exchange& exchange, serving::ServedCounts& counts,
                                               double /*nap_s*/) override {
    if (!engine_) return nullptr;
    const auto check = [this] { check_all_reduce(); };
    const serving::Shard::Setup shard{decoder_, *engine_, group_, check, test_->settings.timeout_s};
    if (group_.rank() > 0) return std::make_unique<serving::Follower>(shard, counts);
    serving::TokenServer::Setup setup{shard, limits_, precision_};
    if (group_.size() > 1) {
      setup.account.emplace(test_->cell.shards, shard_link_->link());
      setup.sent_bytes = [this](std::size_t bytes) { return shard_link_->all_reduce().sent_bytes(bytes); };
    }
    return std::make_unique<serving::TokenServer>(std::move(setup), exchange, counts);
  }

  serving::ReaderMaker answer_reader() const override { return serving::make_token_reader; }
  std::string_view prediction_kind() const override { return "tokens"; }

  void describe(TestResult& result) const override {
    result.settings.batch = limits_.sequences;
    if (from_cache_) result.notes.emplace_back(cached_plans_note);
    if (shard_link_) shard_link_->describe(result);
    if (!result.tokens) return;
    records::TokenFigures& tokens = *result.tokens;
    tokens.step_tokens = limits_.step_rows;
    tokens.cache_tokens = std::int64_t{limits_.pages} * kernels::page_tokens;
    tokens.memory_bytes_per_s = memory_bytes_per_s_;
    if (tokens.decode_bytes_per_s)
      tokens.decode_bandwidth_share = *tokens.decode_bytes_per_s / memory_bytes_per_s_;
  }

 private:
  [[nodiscard]] bool computes() const { return test_->cell.computes(); }

  void check_all_reduce() const {
    if (group_.size() > 1) shard_link_->all_reduce().check();
  }

  /// All ranks at once, as in the test, since they may share their memory's channels.
  void measure_memory() {
    team_.world().barrier();
    team_.agree("measuring memory bandwidth", [&] {
      if (computes()) memory_bytes_per_s_ = kernels::measure_read_bandwidth(backend_);
    });
    team_.world().sum(std::span(&memory_bytes_per_s_, 1));
    memory_bytes_per_s_ /= static_cast<double>(team_.world().sum(computes() ? 1 : 0));
  }

  void connect() {
    if (test_->settings.tensor_parallel.value_or(1) == 1) return;
    const auto bytes_for = [&](int rows) {
      return engine::largest_all_reduce_bytes(*test_->model, precision_, {1, rows, engine_limits_.pages});
    };
    shard_link_.emplace(
        team_, group_, test_->settings.transport, backend_.device(),
        ShardLink::Sizes{bytes_for(engine_limits_.sequences), bytes_for(engine_limits_.step_rows)});
  }

  void load() {
    pool_.emplace(*test_->model, backend_.device());
    if (!computes()) return;
    const auto all_reduce = [this](kernels::Stream& stream, void* data, std::size_t count,
                                   kernels::DataType type) {
      shard_link_->all_reduce().enqueue(stream, data, count, type);
    };
    engine_ = engine::make_decoder_engine(
        *test_->model, backend_, {precision_, {group_.rank(), group_.size()}, engine_limits_, all_reduce},
        team_.heartbeat());
  }

  double time_step(const engine::Step& step) {
    team_.beat();
    if (!engine_) return 0;
    engine_->submit(step);
    const std::int64_t began_awake_ns = collectives::awake_ns();
    for (;; engine_->nap(1e-3)) {
      if (const auto result = engine_->poll()) return result->compute_s;
      check_all_reduce();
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
      const auto step = prefill_step(rows, static_cast<int>(longest), engine_limits_);
      if (!step) break;
      const double seconds = team_.world().max(std::min(time_step(*step), time_step(*step)));
      curve_.points.push_back({rows, seconds});
      if (seconds > 0.5) break;
    }
  }

  /// As many as the cache holds, but few enough that draining them is a small part of the test.
  [[nodiscard]] int fitting_sequences() const {
    const int tokens = decoder_.typical_request_tokens();
    const double request_s = curve_.seconds(limits_.step_rows) / limits_.step_rows * tokens;
    const double most = std::min({test_->settings.duration_s / 4 / request_s, 1.0 * limits_.step_rows,
                                  1.0 * limits_.pages / models::pages_for(tokens)});
    return std::max(static_cast<int>(most), 1);
  }

  Team& team_;
  const RankTest* test_;
  const models::Decoder& decoder_;
  kernels::Backend& backend_;
  models::Precision precision_;
  engine::DecoderLimits engine_limits_;
  engine::DecoderLimits limits_;  ///< of the present test
  collectives::Communicator group_;
  bool from_cache_ = false;
  double memory_bytes_per_s_ = 0;
  std::optional<ShardLink> shard_link_;
  std::optional<models::SamplePool> pool_;
  /// After `shard_link_`, since NCCL's shutdown waits for the graphs that captured it to go.
  std::unique_ptr<engine::DecoderEngine> engine_;
  serving::ServiceCurve curve_;
};

}  // namespace

std::unique_ptr<Workload> load_workload(const preflight::TokenServing& kind, Team& team, Hardware& hardware,
                                        const RankTest& test, const models::Precision& precision) {
  return std::make_unique<TokenWorkload>(team, hardware, test, kind.limits, precision);
}

}  // namespace hpinfer::workloads
