#include "job/dry_run.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "kernels/op_costs.hpp"
#include "measure/expected_time.hpp"
#include "preflight/model_split.hpp"
#include "records/text.hpp"
#include "results/report.hpp"

namespace hpinfer::job {
namespace {

std::string format_range(const measure::TimeRange& time) {
  const std::string least = records::format_duration(time.least_s);
  const std::string most = records::format_duration(time.most_s);
  return least == most ? least : fmt::format("{} to {}", least, most);
}

std::string format_memory(const preflight::RankTest& test) {
  std::string host = records::format_bytes(test.host_bytes) + " on the host";
  if (test.device_bytes == 0) return host;
  return fmt::format("{} on the GPU and {}", records::format_gpu_bytes(test.device_bytes), host);
}

std::string format_layout(const preflight::RankTest& test) {
  const TestSettings& settings = test.settings;
  const int experts = settings.expert_parallel.value_or(1);
  if (!settings.splits_model()) return fmt::format("the whole model on each of {} rank(s)", test.replicas);
  return fmt::format("{} copies of {} ranks each (tensor {}, expert {}, pipeline {})",
                     test.replicas / experts, settings.ranks_per_copy(), settings.tensor_parallel.value_or(1),
                     experts, settings.pipeline_parallel.value_or(1));
}

std::string format_sequences(const preflight::RankTest& test, const preflight::TokenServing& tokens) {
  const models::Decoder& decoder = *test.model->decoder();
  const std::int64_t each =
      std::min(preflight::typical_requests_in(decoder, tokens.limits.pages), test.largest_batch);
  return fmt::format(
      "{} of {} tokens in each replica{}, and {} in all", each, decoder.typical_request_tokens(),
      each == test.largest_batch ? " (as many as the batch allows)" : "", each * test.replicas);
}

/// Then the time depends on how fast the system turns out to be.
bool is_open_ended(const TestSettings& settings) { return settings.min_requests > 0 && !settings.rate_per_s; }

std::string format_time(std::span<const preflight::ReadyTest> tests) {
  const preflight::ReadyTest& test = tests.front();
  const kernels::Overloaded samples{
      [](const preflight::ServedTest& served) { return served.dataset->size(); },
      [](const preflight::ProbeTest&) { return 0; }};
  if (test->settings.for_accuracy())
    return fmt::format("as long as {} samples take", std::visit(samples, test.kind));
  return format_range(measure::expected_time(tests)) +
         (is_open_ended(test->settings) ? ", or as long as min_requests takes" : "");
}

/// One test, or the points of one curve, which share the engine of the last.
std::string describe_tests(std::span<const preflight::ReadyTest> tests) {
  const preflight::ReadyTest& last = tests.back();
  TestSettings shared = last->settings;
  if (last->curve_start) shared.concurrency.reset();
  const std::string numbers = tests.size() > 1
                                  ? fmt::format("{}-{}", tests.front()->index + 1, last->index + 1)
                                  : std::to_string(last->index + 1);
  std::string text = fmt::format("\n{:>3}  {}\n", numbers, results::describe(shared));
  if (last->curve_start) {
    std::vector<int> users;
    for (const preflight::ReadyTest& point : tests) users.push_back(*point->settings.concurrency);
    text += fmt::format("     users: {}, unless it saturates sooner\n", fmt::join(users, ", "));
  }
  if (const auto* own = std::get_if<preflight::RankTest>(&last.kind)) {
    text += fmt::format("     layout: {}\n     memory per rank: up to {}\n", format_layout(*own),
                        format_memory(*own));
    if (const auto* tokens = std::get_if<preflight::TokenServing>(&own->serving))
      text += fmt::format("     sequences that fit: {}\n", format_sequences(*own, *tokens));
  }
  return text + fmt::format("     time: {}\n", format_time(tests));
}

std::string time_to_ask_for(const std::vector<preflight::ReadyTest>& tests) {
  const std::int64_t minutes = measure::job_minutes(tests);
  const std::string option = fmt::format("--time={:02}:{:02}:00", minutes / 60, minutes % 60);
  const auto has_no_end = [](const preflight::ReadyTest& test) {
    return test->settings.for_accuracy() || is_open_ended(test->settings);
  };
  if (std::ranges::any_of(tests, has_no_end))
    return fmt::format(
        "Ask for more than {} if accuracy mode or min_requests will take longer than is shown.\n", option);
  return fmt::format(
      "Ask for {}, which covers that and an allowance for the rest. With --resume, shorter jobs add up.\n",
      option);
}

std::string describe_ranks(const JobResult& job, const std::optional<preflight::JobShape>& imagined) {
  if (!imagined) return fmt::format("{} rank(s) on {} node(s)", job.rank_count, job.node_count);
  return fmt::format("{} rank(s) on {} node(s), each rank with a GPU of {:g} GB",
                     imagined->nodes * imagined->gpus_per_node, imagined->nodes, imagined->gpu_gb);
}

}  // namespace

std::string describe_plan(const JobResult& job, const std::vector<preflight::ReadyTest>& tests,
                          const std::optional<preflight::JobShape>& imagined) {
  std::string text = fmt::format("Plan for {}: {} test(s), {} run(s)\n", describe_ranks(job, imagined),
                                 job.plan.size(), job.runs_planned);
  std::set<std::string> notes;
  // They are about this machine.
  if (!imagined) notes.insert(job.notes.begin(), job.notes.end());
  for (auto first = tests.begin(); first != tests.end();) {
    const auto end = std::find_if(first + 1, tests.end(), [&](const preflight::ReadyTest& test) {
      return !test->curve_start || test->curve_start != (*first)->curve_start;
    });
    text += describe_tests({first, end});
    first = end;
  }
  if (const auto finished = job.tests.size() + job.probes.size(); finished > 0)
    notes.insert(fmt::format("{} run(s) are finished already, and left out above.", finished));
  if (job.acceptance) notes.insert("A test that finds a suspect runs once more, which takes as long again.");
  for (const preflight::ReadyTest& test : tests) {
    if (test->settings.protocol) notes.insert("No server was contacted.");
    notes.insert(test->notes.begin(), test->notes.end());
  }
  text += fmt::format("\nExpected time: {}, plus loading, tuning and finishing the last requests.\n",
                      format_range(measure::expected_time(tests)));
  text += time_to_ask_for(tests);
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", note);
  return text + "Nothing was run.\n";
}

}  // namespace hpinfer::job
