#include "kernels/host/word_sums.hpp"

namespace hpinfer::kernels::host {

PairSum find_pair_sum() { return any_pair_sum; }

}  // namespace hpinfer::kernels::host
