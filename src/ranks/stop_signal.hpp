#pragma once

#include <exception>

namespace hpinfer::ranks {

/// From now on, SIGUSR1, SIGTERM and SIGINT ask for a stop. A second SIGINT ends the process.
void catch_stop_signals();

bool stop_requested();
/// As if a signal had come.
void request_stop();

/// Thrown on every rank at once, after any rank was asked to stop.
struct Stopped : std::exception {};

}  // namespace hpinfer::ranks
