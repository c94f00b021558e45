// Times the bare engine, to choose a batch size and to tell the batcher how long a batch takes.
#pragma once

#include "engine/engine.hpp"
#include "serving/batching.hpp"

namespace hpinfer::workloads {

/// Measures ever larger batches, up to `largest`, where `curve` does not have them yet. It stops at one that
/// takes over `limit_s` and, if `while_gaining`, once throughput has stopped rising.
void extend_curve(serving::ServiceCurve& curve, engine::Engine& engine, const models::SamplePool& pool,
                  int largest, double limit_s, bool while_gaining, const engine::Heartbeat& heartbeat);

}  // namespace hpinfer::workloads
