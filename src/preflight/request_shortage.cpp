#include <fmt/format.h>

#include <algorithm>

#include "load/early_stopping.hpp"
#include "load/rate_search.hpp"
#include "load/scenario.hpp"
#include "preflight/steps.hpp"

namespace hpinfer::preflight {
namespace {

struct Outlook {
  double rate_per_s = 0;  ///< the most that the test can reach
  double longest_s = 0;
  std::int64_t required = 0;
  double duration_needed_s = 0;
};

Outlook at_steady_rate(const TestSettings& settings, double rate_per_s, std::int64_t required) {
  return {rate_per_s, settings.duration_s, required, load::duration_for_s(required, rate_per_s)};
}

/// Only the delay model's speed is known before it runs.
std::optional<Outlook> outlook_of(const TestSettings& settings, int ranks) {
  const bool server = settings.scenario == Scenario::server;
  const std::int64_t fewest = load::requests_required(0.99, 0);
  if (server && settings.rate_per_s) return at_steady_rate(settings, *settings.rate_per_s, fewest);
  if (settings.model != "delay" || settings.protocol) return std::nullopt;
  const double batches_per_s = 1e3 / settings.service_time_ms;
  const double capacity_per_s = (ranks - settings.clients) * *settings.batch * batches_per_s;
  if (load::is_stream(settings.scenario)) {
    const int clients = settings.clients > 0 ? settings.clients : ranks;
    return at_steady_rate(
        settings,
        std::min(clients * batches_per_s, capacity_per_s / load::samples_per_request(settings.scenario)),
        load::requests_required(load::judged_percentile(settings.scenario), 1));
  }
  if (!server) return std::nullopt;
  const double likely_per_s = settings.load.value_or(load::first_trial_share) * capacity_per_s;
  return Outlook{settings.load ? likely_per_s : capacity_per_s, load::longest_full_run_s(settings.duration_s),
                 fewest, load::duration_for_s(load::requests_required(0.99, 1), likely_per_s)};
}

/// Each token takes one reading of the weights, and no device's memory is faster than this.
std::optional<std::string> slow_stream(const RankTest& test, int ranks) {
  constexpr double fastest_bytes_per_s = 8e12;
  const TestSettings& settings = test.settings;
  const models::Decoder& decoder = *test.model->decoder();
  const int shards = settings.tensor_parallel.value_or(1);
  const models::StepReads reads = decoder.step_reads(test.precision, models::layout_of(shards));
  // A token passes the stages in turn, but the ranks that share the experts read side by side.
  const int top_k = decoder.mixture().value_or(models::Mixture{}).top_k;
  const int experts_in_turn = (top_k - 1) / settings.expert_parallel.value_or(1) + 1;
  const double request_s =
      static_cast<double>(reads.weights + reads.expert * decoder.layers() * experts_in_turn) /
      fastest_bytes_per_s * decoder.typical_output_tokens();
  const int replicas = std::max(ranks / shards / settings.pipeline_parallel.value_or(1), 1);
  const int clients = settings.clients > 0 ? settings.clients : replicas;
  const std::int64_t required = load::requests_required(load::judged_percentile(settings.scenario), 1);
  if (settings.min_requests >= required ||
      clients * settings.duration_s / request_s >= static_cast<double>(required))
    return std::nullopt;
  return fmt::format(
      "On any device, {:g} s of {} gives fewer requests than the {} that early stopping needs: use "
      "--min-requests {}.",
      settings.duration_s, settings.model, required, required);
}

}  // namespace

std::optional<std::string> foresee_request_shortage(const ReadyTest& test, int ranks) {
  const TestSettings& settings = test->settings;
  if (settings.probe || settings.for_accuracy()) return std::nullopt;
  const auto* own = std::get_if<RankTest>(&test.kind);
  if (own != nullptr && std::holds_alternative<TokenServing>(own->serving) &&
      load::is_stream(settings.scenario))
    return slow_stream(*own, ranks);
  const std::optional<Outlook> outlook = outlook_of(settings, ranks);
  if (!outlook || settings.min_requests >= outlook->required ||
      outlook->rate_per_s * outlook->longest_s >= static_cast<double>(outlook->required)) {
    return std::nullopt;
  }
  if (settings.replays_trace()) {
    return fmt::format(
        "The replay has {:.0f} requests, and early stopping needs {}, so the test will be INVALID.",
        outlook->rate_per_s * outlook->longest_s, outlook->required);
  }
  return fmt::format(
      "{:.4g} requests/s for {:g} s is fewer than the {} that early stopping needs: use --duration {:.0f}.",
      outlook->rate_per_s, outlook->longest_s, outlook->required, outlook->duration_needed_s);
}

}  // namespace hpinfer::preflight
