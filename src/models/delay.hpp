#pragma once

#include <memory>

#include "models/model.hpp"
#include "records/settings.hpp"

namespace hpinfer::models {

/// Holds each batch for `service_time_ms`, and answers with the checksum of a request's `payload_bytes`.
std::unique_ptr<Model> make_delay(const TestSettings& settings);

}  // namespace hpinfer::models
