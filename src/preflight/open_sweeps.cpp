#include "preflight/open_sweeps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

#include "preflight/model_split.hpp"
#include "records/key_values.hpp"
#include "records/keys.hpp"
#include "serving/http/client.hpp"

namespace hpinfer::preflight {
namespace {

using RankTestMaker = std::function<RankTest(const plan::Test&)>;
using records::all_that_fit;

/// Users who think hold no place meanwhile, so only the throughput can show that there are enough of them.
constexpr int most_thinking_users_per_replica = 65536;

bool sweeps_layouts(const TestSettings& settings) {
  return settings.tensor_parallel == all_that_fit || settings.expert_parallel == all_that_fit ||
         settings.pipeline_parallel == all_that_fit;
}

bool is_curve(const TestSettings& settings) {
  return settings.scenario == Scenario::users && !settings.concurrency;
}

SweptValues with_layout_of(const TestSettings& settings, int written) {
  return {written, settings.tensor_parallel, settings.expert_parallel, settings.pipeline_parallel,
          settings.concurrency};
}

std::vector<SweptValues> each_layout(const Site& where, const plan::Test& test, int written,
                                     const RankTestMaker& check) {
  const SweptValues asked = with_layout_of(test.settings, written);
  if (!sweeps_layouts(test.settings)) return {asked};
  const auto in_place_of_all = [&](std::optional<int> tensor, std::optional<int> expert,
                                   std::optional<int> stages) {
    SweptValues values = asked;
    if (asked.tensor_parallel == all_that_fit) values.tensor_parallel = tensor;
    if (asked.expert_parallel == all_that_fit) values.expert_parallel = expert;
    if (asked.pipeline_parallel == all_that_fit) values.pipeline_parallel = stages;
    return values;
  };
  const SweptValues automatic = in_place_of_all({}, {}, {});
  const plan::Test smallest = automatic.applied_to(test);
  const RankTest ready = check(smallest);
  const bool has_experts = ready.model->decoder()->mixture().has_value();
  std::vector<SweptValues> all;
  std::set<std::tuple<std::optional<int>, std::optional<int>, std::optional<int>>> seen;
  for (const models::ParallelLayout& layout : layouts_to_sweep(where, smallest, ready)) {
    const SweptValues values =
        in_place_of_all(layout.tensor.count, has_experts ? std::optional(layout.expert.count) : std::nullopt,
                        layout.stage.count);
    if (seen.emplace(values.tensor_parallel, values.expert_parallel, values.pipeline_parallel).second)
      all.push_back(values);
  }
  if (all.empty()) all.push_back(automatic);
  return all;
}

/// Beyond these, users can only wait.
int users_per_replica(const RankTest& test) {
  const auto* tokens = std::get_if<TokenServing>(&test.serving);
  if (tokens == nullptr) return std::max(4 * test.largest_batch, 16);
  const unsigned held =
      std::min(test.largest_batch, typical_requests_in(*test.model->decoder(), tokens->limits.pages));
  // Rounded down, so that a resumed job finds the same count, though a little more or less memory is free.
  const unsigned step = std::max(std::bit_floor(held) / 8, 1U);
  return static_cast<int>(held / step * step);
}

/// Fewer users might all think throughout the window.
double fewest_users(const TestSettings& settings) {
  constexpr double requests_in_window = 25;
  return requests_in_window * settings.think_time_s.value_or(0) / settings.duration_s;
}

/// Doubling from one for each replica, without the counts below `fewest`. The last step may be shorter.
std::vector<int> rising_users(int replicas, double fewest, int most_each, int most_in_all) {
  most_each = std::max(std::min(most_each, most_in_all / replicas), 1);
  std::vector<int> users;
  for (int each = 1; each < most_each; each *= 2) {
    if (each * replicas >= fewest) users.push_back(each * replicas);
  }
  users.push_back(most_each * replicas);
  return users;
}

std::vector<SweptValues> points_of_curve(const Site& where, const plan::Test& test, SweptValues values,
                                         const RankTestMaker& check) {
  int replicas = 0;
  int most_each = serving::http::Client::most_per_server;
  std::int64_t most_in_all = records::most_concurrency;
  if (test.settings.protocol) {
    replicas = static_cast<int>(records::split_commas(test.settings.endpoint).size());
    most_in_all = std::min(most_in_all, std::int64_t{serving::http::Connections::most() / 2} * where.ranks());
  } else {
    const RankTest ready = check(values.applied_to(test));
    // All points have the layout that suits the most users.
    values = with_layout_of(ready.settings, values.written);
    replicas = ready.replicas;
    most_each = users_per_replica(ready);
  }
  if (test.settings.think_time_s) most_each = most_thinking_users_per_replica;
  std::vector<SweptValues> points;
  for (const int users :
       rising_users(replicas, fewest_users(test.settings), most_each, static_cast<int>(most_in_all)))
    points.emplace_back(values).concurrency = users;
  return points;
}

}  // namespace

plan::Test SweptValues::applied_to(plan::Test test) const {
  test.settings.tensor_parallel = tensor_parallel;
  test.settings.expert_parallel = expert_parallel;
  test.settings.pipeline_parallel = pipeline_parallel;
  test.settings.concurrency = concurrency;
  test.curve_start = curve_start;
  return test;
}

bool has_open_sweep(const plan::Test& test) {
  return sweeps_layouts(test.settings) || is_curve(test.settings);
}

std::vector<SweptValues> settle_open_sweeps(const Site& where, std::span<const plan::Test> tests,
                                            const RankTestMaker& check) {
  std::vector<SweptValues> all;
  std::int64_t runs = 0;
  for (int written = 0; written < std::ssize(tests); ++written) {
    const plan::Test& test = tests[written];
    const auto before = std::ssize(all);
    for (const SweptValues& layout : each_layout(where, test, written, check)) {
      if (!is_curve(test.settings)) {
        all.push_back(layout);
        continue;
      }
      const int start = static_cast<int>(all.size());
      for (const SweptValues& point : points_of_curve(where, test, layout, check))
        all.emplace_back(point).curve_start = start;
    }
    runs += (std::ssize(all) - before) * test.settings.repeat;
    if (runs > records::max_runs)
      test.refuse("repeat",
                  fmt::format("with its layouts and users, this makes more than {} runs; split the job",
                              records::max_runs));
  }
  return all;
}

}  // namespace hpinfer::preflight
