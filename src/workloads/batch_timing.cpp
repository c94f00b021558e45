#include "workloads/batch_timing.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <limits>
#include <thread>

namespace hpinfer::workloads {
namespace {

/// 1, 2, 4, 8, 16, 24, 32, 48, 64, 96, ...
int next_size(int batch) {
  const int octave = static_cast<int>(std::bit_floor(static_cast<unsigned>(batch)));
  const int step = octave < 16 ? octave : octave / 2;
  return (batch / step + 1) * step;
}

/// Text varies in length, so a batch's time is scaled to what samples of mean cost would take.
double share_of_mean_cost(const models::SamplePool& pool, double batch_flops, int samples) {
  double pool_flops = 0;
  for (int index = 0; index < pool.size(); ++index) pool_flops += pool[index].flops;
  return pool_flops > 0 ? batch_flops / samples / (pool_flops / pool.size()) : 1;
}

double time_once(engine::Engine& engine, const models::SamplePool& pool, int samples, int& cursor) {
  engine::Batch batch;
  double flops = 0;
  for (int count = 0; count < samples; ++count) {
    cursor = (cursor + 1) % pool.size();
    batch.pieces.push_back(pool.run(cursor, 1));
    batch.sample_bytes.push_back(pool[cursor].bytes);
    flops += pool[cursor].flops;
  }
  engine.submit(batch);
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(500))) {
    // No heartbeat here: a batch that never ends is for the watchdog to find.
    if (const auto answers = engine.poll())
      return std::max(answers->compute_s, 1e-7) / share_of_mean_cost(pool, flops, samples);
  }
}

/// Noise only adds time, so the fastest of a few is the best estimate.
double time_batch(engine::Engine& engine, const models::SamplePool& pool, int samples,
                  const engine::Heartbeat& heartbeat) {
  double fastest = std::numeric_limits<double>::infinity();
  double spent = 0;
  int cursor = 0;
  for (int round = 0; round < 8 && spent < 0.15; ++round) {
    const double seconds = time_once(engine, pool, samples, cursor);
    fastest = std::min(fastest, seconds);
    spent += seconds;
    heartbeat();
  }
  return fastest;
}

}  // namespace

void extend_curve(serving::ServiceCurve& curve, engine::Engine& engine, const models::SamplePool& pool,
                  int largest, double limit_s, bool while_gaining, const engine::Heartbeat& heartbeat) {
  const auto worth_more = [&] {
    const serving::ServiceCurve::Point last = curve.points.back();
    const bool gaining = last.batch < 4 * curve.most_productive(last.batch);
    return last.batch < largest && curve.largest_within(limit_s) == last.batch &&
           (last.batch > 1 || last.seconds < limit_s || !while_gaining) && (gaining || !while_gaining);
  };
  while (curve.points.empty() || worth_more()) {
    const int batch = curve.points.empty() ? 1 : std::min(next_size(curve.points.back().batch), largest);
    engine.prepare(batch);
    curve.points.push_back({batch, time_batch(engine, pool, batch, heartbeat)});
  }
}

}  // namespace hpinfer::workloads
