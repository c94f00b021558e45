// Saves result files again with the score, the repeats and the acceptance verdict that their counts earn. So
// a synthetic file has the layout and the verdicts of hpinfer's own code, for the analysis to be held
// against.
#include <fmt/format.h>

#include <exception>
#include <span>

#include "acceptance/acceptance.hpp"
#include "results/file.hpp"
#include "verdict/repeats.hpp"
#include "verdict/score.hpp"

int main(int count, char** arguments) try {
  using namespace hpinfer;
  for (const char* file : std::span(arguments, count).subspan(1)) {
    records::JobResult job = results::load(file);
    job.repeats = verdict::summarise_repeats(job.tests);
    verdict::add_score(job);
    if (job.acceptance)
      job.acceptance = acceptance::judge_acceptance(job, job.acceptance->settings, std::nullopt);
    results::save(job, file);
  }
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
