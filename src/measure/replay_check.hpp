#pragma once

#include "engine/engine.hpp"
#include "serving/ledger.hpp"
#include "verdict/output_check.hpp"

namespace hpinfer::measure {

/// Works out on this rank's host the answers that its client has kept, with the picks that the device made,
/// and enters the errors in the ledger.
void replay_kept_answers(const models::Model& model, const verdict::OutputCheck& check, bool fp8_weights,
                         int threads, const engine::Heartbeat& heartbeat, serving::Ledger& ledger);

std::string coverage_of(const records::Replay& replay);

}  // namespace hpinfer::measure
