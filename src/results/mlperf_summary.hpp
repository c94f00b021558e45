// One run in the layout of LoadGen's summary, for scripts that parse it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "records/result.hpp"

namespace hpinfer::results {

inline constexpr std::string_view mlperf_summary_file = "mlperf_log_summary.txt";

/// `test` has been judged. `failed_requests` join its wrong answers on the line of errors. A line whose
/// figure was not measured is left out.
std::string mlperf_summary(const TestResult& test, std::int64_t failed_requests = 0);

}  // namespace hpinfer::results
