// Seeded fleets of GPUs whose speeds scatter by 2%, put to the real acceptance test.
#pragma once

#include <algorithm>
#include <numbers>
#include <random>
#include <vector>

#include "acceptance/acceptance.hpp"
#include "tests/acceptance/made_up_job.hpp"

struct SimulatedFleet {
  int gpus = 8;
  bool heavy_tailed = false;  ///< Student's t with 3 degrees of freedom, of the same variance
  int figures = 1;            ///< each drawn anew

  struct Shares {
    double healthy_failed = 0;
    double healthy_warned = 0;
    double slow_found = 0;  ///< of fleets with one GPU 15% slow
  };

  [[nodiscard]] Shares try_fleets(int count) const {
    using hpinfer::records::Verdict;
    std::mt19937_64 random(gpus);
    Shares shares;
    for (int fleet = 0; fleet < count; ++fleet) {
      const Verdict healthy = judge(random, -1).verdict;
      shares.healthy_failed += healthy == Verdict::fail ? 1.0 / count : 0;
      shares.healthy_warned += healthy == Verdict::warn ? 1.0 / count : 0;
      const int slow = fleet % gpus;
      const auto named =
          std::ranges::count(judge(random, slow).suspects, slow, &hpinfer::records::Suspect::rank);
      shares.slow_found += static_cast<double>(named) / count;
    }
    return shares;
  }

  [[nodiscard]] hpinfer::records::Acceptance judge(std::mt19937_64& random, int slow_rank) const {
    std::normal_distribution<double> gaussian;
    std::student_t_distribution<double> student(3);
    hpinfer::records::JobResult job = made_up::job(gpus / 8, 8);
    for (int figure = 0; figure < figures; ++figure) {
      made_up::add_rates(
          job, hpinfer::records::Probe::gemm, hpinfer::records::ProbeFigure::gemm_fp16, [&](int rank) {
            const double deviation = heavy_tailed ? student(random) / std::numbers::sqrt3 : gaussian(random);
            return 600 * (1 + 0.02 * deviation) * (rank == slow_rank ? 0.85 : 1);
          });
    }
    return hpinfer::acceptance::judge_acceptance(job, {}, std::nullopt);
  }
};
