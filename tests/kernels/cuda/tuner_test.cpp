#include "kernels/cuda/tuner.hpp"

#include <gmock/gmock.h>

#include <deque>

namespace hpinfer::kernels::cuda {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

/// A plan that is known by its name and never runs.
struct Named {
  std::string name;
  void operator()(const Arguments& /*arguments*/, Stream& /*stream*/) const {}
};

std::string name_of(const KernelPlan& plan) { return plan.target<Named>()->name; }

/// A plan's name tells how it fares: "wrong", "crashing" and so on.
class Tuning : public testing::Test, public PlanTimer {
 public:
  void verify(const KernelPlan& plan) override {
    verified.push_back(name_of(plan));
    if (name_of(plan) == "wrong") throw Unfit("gives 1 where 2 is right");
    if (name_of(plan) == "crashing") throw std::runtime_error("illegal address");
  }

  /// The plan's `timings` in turn, and then the last again.
  double seconds(const KernelPlan& plan) override {
    if (name_of(plan) == "uncapturable") throw Unfit("cannot be captured");
    auto& left = timings.at(name_of(plan));
    const double next = left.front();
    if (left.size() > 1) left.pop_front();
    return next;
  }

  Tier tier(const std::vector<std::string>& names) {
    Candidates candidates;
    for (const auto& name : names)
      candidates.push_back({name, [this, name]() -> KernelPlan {
                              built.push_back(name);
                              if (name == "unbuildable") throw Unfit("no compiler");
                              return Named{name};
                            }});
    return [candidates] { return candidates; };
  }

  std::string choose(const std::vector<Tier>& tiers) { return name_of(tuner.choose("op", tiers, *this)); }

  Tuner tuner{{.time = std::chrono::hours(1), .plans = 1}};
  std::map<std::string, std::deque<double>> timings{
      {"slow", {3}}, {"middling", {2}}, {"fast", {1}}, {"wrong", {0.1}}};
  std::vector<std::string> built;
  std::vector<std::string> verified;
};

TEST_F(Tuning, TakesTheFastestAndEntersIt) {
  EXPECT_EQ(choose({tier({"slow", "fast", "middling"})}), "fast");
  EXPECT_EQ(tuner.table(), (TuningTable{{"op", "fast"}}));
}

TEST_F(Tuning, DropsUnfitPlansAndSaysWhy) {
  EXPECT_EQ(choose({tier({"wrong", "unbuildable", "uncapturable", "slow"})}), "slow");
  EXPECT_EQ(tuner.table().at("op dropped"),
            "wrong: gives 1 where 2 is right; unbuildable: no compiler; uncapturable: cannot be captured");
}

TEST_F(Tuning, GivesALeaderThatWasTimedBadlyAnotherChance) {
  timings["fast"] = {2.5, 1};
  EXPECT_EQ(choose({tier({"fast", "middling", "slow"})}), "fast");
}

TEST_F(Tuning, AsksALaterTierOnlyWhenEarlierOnesHaveNoFitPlan) {
  const Tier refusing = []() -> Candidates { throw Unfit("not supported"); };
  EXPECT_EQ(choose({refusing, tier({}), tier({"wrong"}), tier({"slow"}), tier({"fast"})}), "slow");
  EXPECT_THAT(built, ElementsAre("wrong", "slow"));
}

TEST_F(Tuning, StopsAtItsBudgetOnceEnoughFitPlansAreTimed) {
  tuner = Tuner({.time = {}, .plans = 2});
  EXPECT_EQ(choose({tier({"wrong", "slow", "middling", "fast"})}), "middling");
  EXPECT_THAT(built, ElementsAre("wrong", "slow", "middling"));
}

TEST_F(Tuning, FollowsAnEntryWithoutTuning) {
  tuner.table()["op"] = "slow";
  EXPECT_EQ(choose({tier({"fast"}), tier({"middling", "slow"})}), "slow");
  EXPECT_THAT(built, ElementsAre("slow"));
  EXPECT_THAT(verified, IsEmpty());
}

TEST_F(Tuning, TunesWhereAnEntryCannotBeFollowed) {
  for (const char* entry : {"of another library", "unbuildable"}) {
    tuner.table()["op"] = entry;
    EXPECT_EQ(choose({tier({"slow", "unbuildable", "fast"})}), "fast");
    EXPECT_EQ(tuner.table().at("op"), "fast");
  }
}

TEST_F(Tuning, SharesAPlanUntilItsEntryChanges) {
  EXPECT_EQ(choose({tier({"slow", "fast"})}), "fast");
  EXPECT_EQ(choose({}), "fast");
  tuner.table()["op"] = "slow";
  EXPECT_EQ(choose({tier({"slow", "fast"})}), "slow");
}

TEST_F(Tuning, NamesTheOpAndEveryReasonWhenNoPlanIsFit) {
  const auto tune = [&] { choose({tier({"wrong"}), tier({"unbuildable"})}); };
  EXPECT_THAT(tune, ThrowsMessage<std::runtime_error>(
                        AllOf(HasSubstr("no plan for op"), HasSubstr("gives 1"), HasSubstr("no compiler"))));
  EXPECT_THAT(tuner.table(), IsEmpty());
}

TEST_F(Tuning, StopsAtABrokenDeviceAndNamesThePlan) {
  const auto tune = [&] { choose({tier({"crashing", "fast"})}); };
  EXPECT_THAT(tune, ThrowsMessage<std::runtime_error>(HasSubstr("op with crashing: illegal address")));
}

TEST_F(Tuning, AChallengeIsHeldOnceAndOnlyWithRivals) {
  const Candidate usual = tier({"middling"})().front();
  EXPECT_EQ(tuner.challenge("op", usual, {}, *this), "middling");
  EXPECT_THAT(tuner.table(), IsEmpty());
  EXPECT_EQ(tuner.challenge("op", usual, tier({"wrong", "slow"})(), *this), "middling");
  EXPECT_THAT(tuner.table()["op dropped"], HasSubstr("wrong: gives 1"));
  EXPECT_EQ(tuner.challenge("op", usual, tier({"fast"})(), *this), "middling");
  tuner.table()["op"] = "one that is not offered";
  EXPECT_EQ(tuner.challenge("op", usual, tier({"fast"})(), *this), "fast");
  EXPECT_THAT(verified, ElementsAre("middling", "wrong", "slow", "middling", "fast"));
}

TEST_F(Tuning, SharedCandidatesAreListedAndBuiltOnce) {
  for (const char* name : {"fast", "slow"})
    EXPECT_EQ(name_of(tuner.shared("op", tier({name})).at(0).build()), "fast");
  EXPECT_THAT(built, ElementsAre("fast"));
  EXPECT_THAT(tuner.shared("other", []() -> Candidates { throw Unfit("no engine"); }), IsEmpty());
}

}  // namespace
}  // namespace hpinfer::kernels::cuda
