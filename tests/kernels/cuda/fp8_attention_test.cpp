// Attention and the KV cache in fp8, on the emulator and against the reference.
#include <gmock/gmock.h>

#include "kernels/conformance/draws.hpp"
#include "tests/kernels/cuda/emulated_backend.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Keys that are neither normed nor turned round alike on both backends, so the case needs no leeway.
OpCase with_plain_keys(OpCase made) {
  auto& op = std::get<PagedAttention>(made.op);
  op.rotary = {};
  op.head_norm = {};
  made.leeway = 0;
  return made;
}

class Fp8Caches : public testing::TestWithParam<DataType> {};
INSTANTIATE_TEST_SUITE_P(Emulated, Fp8Caches,
                         testing::Values(DataType::fp16, DataType::bf16, DataType::fp32, DataType::fp8));

TEST_P(Fp8Caches, AgreeWithTheReference) {
  const auto backend = open_emulated();
  for (const OpCase& op_case : conformance::fp8_cache_cases(GetParam()))
    expect_conforms(*backend, is_8_bit(GetParam()) ? op_case : with_plain_keys(op_case), GetParam());
}

/// A prompt that ends inside the flash kernel's third stage, a chunk behind it, and a token behind that.
TEST(Emulated, AnFp8CacheHoldsALongContextOfWideHeads) {
  constexpr int pages = 13;
  const PagedAttention op{.heads = 2,
                          .kv_heads = 2,
                          .head_size = 128,
                          .scale = 0.2F,
                          .pages_per_sample = pages,
                          .cache_pages = pages};
  conformance::Draws draws(DataType::fp16);
  const auto step = [&](int past, int rows) {
    return OpCase{.name = "long context",
                  .op = op,
                  .shape = {1, rows, rows},
                  .starts = {0, rows},
                  .input = draws.values(rows * 6 * 128, 1),
                  .outputs_per_row = 2 * 128,
                  .past = {past},
                  .pages = {7, 2, 12, 0, 9, 4, 11, 1, 6, 3, 10, 5, 8}};
  };
  OpCase made = step(0, 137);
  made.later = {step(137, 58), step(195, 1)};
  made.cache = draws.values(pages * op.page_elements(), 100);
  // Some keys and values lie beyond these ranges.
  made.narrowed.fp8_cache = {1.5F / 448, 1.25F / 448};
  expect_conforms(*open_emulated(), made);
}

}  // namespace
}  // namespace hpinfer::kernels::cuda
