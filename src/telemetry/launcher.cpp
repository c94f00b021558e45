#include "telemetry/launcher.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <memory>
#include <string_view>
#include <utility>

#include "inputs/environment.hpp"

namespace hpinfer::telemetry {
namespace {

std::optional<std::int64_t> number_in(std::string_view text) {
  std::int64_t number = 0;
  const bool parsed = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc{};
  return parsed ? std::optional(number) : std::nullopt;
}

std::optional<std::int64_t> number_of(const char* name) {
  return number_in(inputs::variable(name).value_or(""));
}

/// Slurm sets SLURM_JOB_END_TIME only from 23.02 on.
std::optional<std::int64_t> ask_for_end_time(const std::string& job) {
  // For the last task of an array, squeue lists the other tasks too.
  constexpr const char* command =
      R"(SLURM_TIME_FORMAT=%s timeout 10 squeue -h -j "$SLURM_JOB_ID" -o '%A %e' 2>/dev/null)";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command, "re"), pclose);
  for (std::array<char, 64> line{};
       output && std::fgets(line.data(), line.size(), output.get()) != nullptr;) {
    const std::string_view text = line.data();
    if (text.starts_with(job + ' ')) return number_in(text.substr(job.size() + 1));
  }
  return std::nullopt;
}

}  // namespace

Launch launch() {
  // Under Slurm, mpirun starts its daemons with srun, so its own variables come first.
  for (const auto& [size, rank] :
       {std::pair("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"), std::pair("PMI_SIZE", "PMI_RANK"),
        std::pair("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")}) {
    if (const auto ranks = number_of(size); ranks > 0)
      return {static_cast<int>(*ranks), static_cast<int>(number_of(rank).value_or(0))};
  }
  return {};
}

std::optional<double> job_time_left_s() {
  auto end = number_of("SLURM_JOB_END_TIME");
  if (const auto job = inputs::variable("SLURM_JOB_ID"); job && !end) end = ask_for_end_time(*job);
  if (end <= 0) return std::nullopt;
  return std::max<double>(0, *end - std::time(nullptr));
}

}  // namespace hpinfer::telemetry
