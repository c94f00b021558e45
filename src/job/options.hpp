#pragma once

#include <optional>
#include <string>

#include "plan/plan.hpp"
#include "results/report.hpp"

namespace hpinfer::job {

struct JobOptions {
  plan::Request request;    ///< without the text of its files, which rank 0 reads
  std::string output;       ///< empty: a name that carries the time
  std::string junit;        ///< empty: none
  std::string predictions;  ///< likewise
  std::string mlperf_logs;  ///< likewise
  bool overwrite = false;
  bool resume = false;
  bool force = false;
  bool dry_run = false;
  std::optional<std::string> plan_for;  ///< as typed
  results::ReportLength length = results::ReportLength::full;
  std::string command;
};

}  // namespace hpinfer::job
