#include "kernels/host/word_sums.hpp"

namespace hpinfer::kernels::host {
namespace {

[[gnu::target("avx512f,avx512dq")]] std::uint64_t pair_sum_avx512(const Words& words, const std::byte* from,
                                                                  std::byte* to) {
  return any_pair_sum(words, from, to);
}

[[gnu::target("avx2")]] std::uint64_t pair_sum_avx2(const Words& words, const std::byte* from,
                                                    std::byte* to) {
  return any_pair_sum(words, from, to);
}

}  // namespace

PairSum find_pair_sum() {
  if (__builtin_cpu_supports("avx512dq")) return pair_sum_avx512;
  return __builtin_cpu_supports("avx2") ? pair_sum_avx2 : any_pair_sum;
}

}  // namespace hpinfer::kernels::host
