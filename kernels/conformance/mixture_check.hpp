// Compares the rows of a mixture of experts with the reference's. Picks, receipts and tallies must be exact,
// and these functions throw where they are not. They return the error of the values.
#pragma once

#include "kernels/conformance/case_run.hpp"

namespace hpinfer::kernels::conformance {

void require_same_tally(const ExpertTally& actual, const ExpertTally& expected);

/// Of a `Route`. `expected` is in fp32.
double dispatch_error(const OpCase& given, const Outcome& actual, const Outcome& expected,
                      DataType precision);

/// Of an `Experts`. `expected` is in fp32.
double return_error(const OpCase& given, const Outcome& actual, const Outcome& expected, DataType precision);

}  // namespace hpinfer::kernels::conformance
