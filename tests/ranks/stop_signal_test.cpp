#include <gmock/gmock.h>

#include <csignal>

#include "ranks/stop_signal.hpp"

namespace hpinfer::ranks {
namespace {

[[noreturn]] void raise_twice(int signal) {
  catch_stop_signals();
  const bool stopped_before = stop_requested();
  std::raise(signal);
  std::raise(signal);
  std::_Exit(!stopped_before && stop_requested() ? 0 : 1);
}

TEST(StopSignal, ALaunchersMayComeTwiceButASecondInterruptKills) {
  EXPECT_EXIT(raise_twice(SIGUSR1), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(raise_twice(SIGTERM), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(raise_twice(SIGINT), testing::KilledBySignal(SIGINT), "");
}

}  // namespace

}  // namespace hpinfer::ranks
