// What a test takes from its trace.
#include <fmt/format.h>

#include <cmath>

#include "models/text_requests.hpp"
#include "preflight/steps.hpp"
#include "records/text.hpp"

namespace hpinfer::preflight {
namespace {

void take_lengths(const inputs::TraceSummary& summary, bool makes_text, ServedTest& ready) {
  const TestSettings& settings = ready.settings;
  if (!makes_text || !settings.inputs.empty()) {
    ready.warnings.push_back(
        fmt::format("{}: only its times are used, and not its lengths, since {}", settings.arrivals,
                    makes_text ? "the inputs have their own" : "the model writes no text"));
    return;
  }
  ready.trace->lengths = models::length_limits(settings);
  if (summary.clamped == 0) return;
  ready.notes.push_back(
      fmt::format("input_tokens and output_tokens changed the lengths of {} of the {} requests of {}.",
                  summary.clamped, summary.requests, settings.arrivals));
}

}  // namespace

void add_trace(const plan::Test& test, const models::Model* model, ServedTest& ready) {
  constexpr double long_replay_s = 3600;
  TestSettings& settings = ready.settings;
  if (!settings.replays_trace()) return;
  const inputs::TraceSummary& summary =
      inputs::summary_of_trace(settings.arrivals, models::length_limits(settings));
  const double speed = settings.trace_speed.value_or(1);
  ready.trace = Trace{settings.arrivals, speed};
  ready.digests.push_back({"trace", settings.arrivals, fmt::format("{:016x}", summary.digest)});
  ranks::append(ready.warnings, summary.warnings);
  if (summary.has_lengths)
    take_lengths(summary,
                 settings.asks_servers_for_text() || (model != nullptr && model->decoder() != nullptr),
                 ready);

  // In whole milliseconds, and past the last arrival.
  const double whole_s = (std::floor(summary.last_time_s / speed * 1e3) + 2) / 1e3;
  const bool duration_given = test.origins.contains("duration");
  std::int64_t requests = summary.requests;
  if (duration_given && settings.duration_s < whole_s) {
    requests = inputs::requests_before(settings.arrivals, settings.duration_s * speed);
    if (requests == 0) test.refuse("duration", "the trace has no request in that time");
    ready.notes.push_back(fmt::format("The duration covers the first {} of the {} requests of {}.", requests,
                                      summary.requests, settings.arrivals));
  } else {
    if (duration_given && settings.duration_s > whole_s + 1)
      ready.notes.push_back(
          fmt::format("{} ends after {:g} s, and so does the test.", settings.arrivals, whole_s));
    settings.duration_s = whole_s;
  }
  if (!duration_given && whole_s > long_replay_s) {
    ready.warnings.push_back(
        fmt::format("{}: replaying all of it takes {}; --duration and --trace-speed shorten that",
                    settings.arrivals, records::format_duration(whole_s)));
  }
  settings.rate_per_s = static_cast<double>(requests) / settings.duration_s;
}

}  // namespace hpinfer::preflight
