#pragma once

#include <string>

#include "records/result.hpp"

namespace hpinfer::results {

/// Indented JSON, ending in a newline. It has no histograms, time series, traces or predictions.
std::string to_json(const JobResult& result);

/// A line for each sample of each run in accuracy mode.
std::string predictions_as_json_lines(const JobResult& result);

/// Each term that has a value, with that value in JSON. The baseline is left out, since its path says little.
std::vector<Property> terms_of(const AcceptSettings& accept);

/// The key table, as the analysis package needs it.
std::string keys_as_json();

/// Each byte that is not UTF-8 becomes U+FFFD.
std::string valid_utf8(const std::string& text);

}  // namespace hpinfer::results
