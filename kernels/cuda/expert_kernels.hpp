// Our own kernels for `Experts`.
#pragma once

#include "kernels/cuda/experts_problem.hpp"
#include "kernels/cuda/plan.hpp"

namespace hpinfer::kernels::cuda {

/// What sets a rank apart from the others.
struct ExpertShare {
  int first_expert = 0;
  int first_own_row = 0;
  int own_rows = 0;
};

/// Gives the picks their positions, lists the tiles, and adds to the tally. The order of one expert's picks
/// may differ from run to run, but no value depends on it.
void sort_picks(const ExpertsProblem& problem, const ExpertShare& share, const Operands& operands,
                Stream& stream);

// The plans of a product. Each list is empty where the GPU lacks its instructions for the type.

/// They read the weights at the speed of memory, once for every eight picks.
Candidates grouped_few_rows_plans(const GroupedProblem& problem);
Candidates grouped_warp_tile_plans(const GroupedProblem& problem);
Candidates grouped_warpgroup_tile_plans(const GroupedProblem& problem);
/// Without tensor cores, for any GPU and type.
Candidate grouped_plain_plan(const GroupedProblem& problem);

/// Before a library's product: copies the input's rows to their positions.
void gather_picks(const GroupedProduct& product, void* to, Stream& stream);
/// After it: from its bare sums to the output. In down they may lie in the output itself.
void finish_bare_sums(const GroupedProduct& product, const void* sums, Stream& stream);

/// Between the products in 8 bits: rounds each row by a scale of its own.
void round_inner_rows(const ExpertsProblem& problem, void* scratch, Stream& stream);

/// Writes the return rows. `marks` has the `mark_of` each expert.
void combine_results(const ExpertsProblem& problem, const std::uint32_t* marks, const Operands& operands,
                     Stream& stream);

// For checking and timing plans.

/// Random dispatch rows, for a rank whose first expert is 0. The last expert always has a pick. Where there
/// are enough of them, one expert has none and one row is unused.
void draw_trial_rows(const ExpertsProblem& problem, void* rows, Stream& stream);
/// The right values at the `Spots` of the output's first `picks` rows. It does not use the lists of tiles.
void multiply_at_spots(const GroupedProduct& product, int picks, float* values, Stream& stream);

}  // namespace hpinfer::kernels::cuda
