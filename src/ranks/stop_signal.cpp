#include "ranks/stop_signal.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace hpinfer::ranks {
namespace {

std::atomic<bool> requested = false;

extern "C" void note_stop(int /*signal*/) { requested = true; }

}  // namespace

void catch_stop_signals() {
  for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) {
    struct sigaction action{};
    action.sa_handler = note_stop;
    // Slurm and mpirun may each pass on the same SIGUSR1, so only an impatient user's second signal kills.
    action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
    if (sigaction(signal, &action, nullptr) != 0) throw std::system_error(errno, std::system_category());
  }
}

void request_stop() { requested = true; }

bool stop_requested() { return requested; }

}  // namespace hpinfer::ranks
