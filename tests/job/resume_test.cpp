#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <string>

#include "job/resume.hpp"
#include "ranks/stop_signal.hpp"
#include "records/errors.hpp"
#include "results/file.hpp"
#include "results/report.hpp"

namespace hpinfer::job {
namespace {

using testing::HasSubstr;

records::JobResult job_of(const records::TestSettings& test) {
  return {.rank_count = 2,
          .build = {{"commit", "a"}},
          .ranks = {{.host = "n01.example.org"}, {.rank = 1, .host = "n02"}},
          .plan = {results::describe(test)}};
}

std::string refusal(const records::JobResult& now) {
  try {
    check_resumable(job_of({}), now, "old.h5");
    return "";
  } catch (const records::InputError& error) {
    return error.what();
  }
}

TEST(Resume, TakesAnotherTimeoutButNoOtherChangeOfPlan) {
  EXPECT_EQ(refusal(job_of({.timeout_s = 900})), "");
  EXPECT_THAT(refusal(job_of({.seed = 2})), HasSubstr("another plan"));
  EXPECT_THAT(refusal(job_of({.request_timeout_s = 900})), HasSubstr("another plan"));
  records::JobResult judged = job_of({});
  judged.acceptance.emplace();
  EXPECT_THAT(refusal(judged), HasSubstr("[accept]"));
}

TEST(Resume, NamesTheNodesToAskForAndRefusesAnotherBuild) {
  records::JobResult now = job_of({});
  now.build = {{"commit", "b"}};
  EXPECT_THAT(refusal(now), HasSubstr("another build"));
  now.ranks[1].host = "n03";
  EXPECT_THAT(refusal(now), HasSubstr("--ntasks=2 --nodelist=n[01-02]"));
}

TEST(Resume, NotesAChangeInWhatSteersTheLibraries) {
  const records::JobResult saved{.environment = {{"NCCL_ALGO", "Ring"}, {"SLURM_JOB_ID", "1"}}};
  EXPECT_FALSE(changed_environment(saved, {.environment = {{"NCCL_ALGO", "Ring"}, {"SLURM_JOB_ID", "2"}}}));
  EXPECT_THAT(changed_environment(saved, {}), testing::Optional(HasSubstr("NCCL_ALGO Ring")));
}

TEST(Resume, AStopWhileTheFileIsReadIsNoDamageToIt) {
  const std::string file = testing::TempDir() + "hpinfer-stopped-" + std::to_string(getpid()) + ".h5";
  results::save({.tests = {{}}}, file);
  EXPECT_THROW(results::load(file, [] { throw ranks::Stopped{}; }), ranks::Stopped);
  std::filesystem::remove(file);
}

TEST(Resume, CountsTheRunsOfEachTest) {
  const records::JobResult saved{.tests = {{.test_index = 1}, {.test_index = 1}},
                                 .plan = {"a", "b", "c"},
                                 .probes = {{.test_index = 0}}};
  EXPECT_THAT(finished_runs(saved), testing::ElementsAre(1, 2, 0));
}

}  // namespace

}  // namespace hpinfer::job
