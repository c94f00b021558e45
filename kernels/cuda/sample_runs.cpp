#include "kernels/cuda/sample_runs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>

namespace hpinfer::kernels::cuda {
namespace {

template <class SizeFor>
std::vector<SampleRun> runs_over(int samples, const SizeFor& size_for_those_left) {
  std::vector<SampleRun> runs;
  for (int done = 0; done < samples; done += runs.back().samples) {
    const int size = size_for_those_left(samples - done);
    runs.push_back({std::min(done, samples - size), size});
  }
  return runs;
}

Arguments from_sample(std::size_t first, const ConvProblem& p, std::size_t output_bytes,
                      Arguments arguments) {
  Operands& operands = arguments.operands;
  operands.input = static_cast<const std::byte*>(operands.input) +
                   first * p.in_size * p.in_size * p.in_channels * size_of(p.type);
  operands.output = static_cast<std::byte*>(operands.output) + first * output_bytes;
  if (p.residual) {
    operands.residual = static_cast<const std::byte*>(operands.residual) +
                        first * (p.outputs() / p.samples) * size_of(p.residual_type);
  }
  return arguments;
}

/// `by_size` has a candidate for each size of run.
Candidate joined(const std::map<int, Candidate>& by_size, const std::vector<SampleRun>& runs,
                 const ConvProblem& problem, std::size_t output_bytes) {
  std::vector<std::string> names;
  for (const auto& [size, candidate] : by_size)
    names.insert(names.begin(), fmt::format("{} on {}", candidate.name, size));
  return {fmt::to_string(fmt::join(names, ", ")), [=]() -> KernelPlan {
            std::map<int, KernelPlan> plans;
            for (const auto& [size, candidate] : by_size) plans[size] = candidate.build();
            return [=](const Arguments& arguments, Stream& stream) {
              for (const SampleRun& run : runs)
                plans.at(run.samples)(from_sample(run.first, problem, output_bytes, arguments), stream);
            };
          }};
}

}  // namespace

std::vector<SampleRun> equal_runs(int samples, int most) {
  if (most == 0) return {};
  const int count = (samples - 1) / most + 1;
  return runs_over(samples, [&](int /*left*/) { return (samples - 1) / count + 1; });
}

std::vector<SampleRun> runs_in_powers_of_two(int samples, int least, int most) {
  if (std::min(samples, most) < least) return {};
  return runs_over(samples, [&](int left) {
    return static_cast<int>(std::bit_floor<unsigned>(std::clamp(left, least, most)));
  });
}

Candidates in_runs(const ConvProblem& problem, std::size_t output_bytes, const std::vector<SampleRun>& runs,
                   const PlansFor& plans_for) {
  if (runs.empty()) return {};
  if (runs.size() == 1) return plans_for(problem);
  std::map<int, Candidates> offered;
  for (const SampleRun& run : runs) {
    ConvProblem part = problem;
    part.samples = run.samples;
    if (!offered.contains(run.samples)) offered[run.samples] = plans_for(part);
  }
  Candidates result;
  for (std::size_t rank = 0;; ++rank) {
    std::map<int, Candidate> by_size;
    for (const auto& [size, candidates] : offered) {
      if (rank == candidates.size()) return result;
      by_size[size] = candidates[rank];
    }
    result.push_back(joined(by_size, runs, problem, output_bytes));
  }
}

}  // namespace hpinfer::kernels::cuda
