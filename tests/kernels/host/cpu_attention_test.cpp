// The edges of the cpu backend's attention, which the conformance cases of all backends do not reach.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "kernels/conformance/conformance.hpp"
#include "kernels/conformance/draws.hpp"

namespace hpinfer::kernels {
namespace {

using conformance::Draws;
using conformance::OpCase;

class CpuAttention : public testing::Test {
 protected:
  void SetUp() override {
    if (!built_with_cpu()) GTEST_SKIP() << "built without oneDNN";
  }

  static void expect_right(const OpCase& op_case) {
    const auto backend = open_cpu(1);
    for (const DataType precision : backend->precisions()) {
      if (precision != DataType::bf16 && precision != DataType::fp32) continue;
      const OpCheck check = check_op(*backend, op_case, precision);
      EXPECT_TRUE(check.passed()) << op_case.name << " in " << name_of(precision) << ": " << check.error
                                  << " of " << check.limit << " " << check.failure;
    }
  }

  OpCase sequences(int head_size, const std::vector<int>& lengths) {
    OpCase made{.name = "head size " + std::to_string(head_size),
                .op = Attention{2, head_size, 1.5F / std::sqrt(static_cast<float>(head_size))},
                .starts = {0},
                .outputs_per_row = static_cast<std::size_t>(2 * head_size)};
    for (const int length : lengths) made.starts.push_back(made.starts.back() + length);
    made.shape = {static_cast<int>(lengths.size()), made.starts.back() + 3, std::ranges::max(lengths)};
    made.input = draws.rows(made, 3 * made.outputs_per_row);
    return made;
  }

  /// One sequence, which gets `steps` rows at a time. Its pages run backwards, and hold large stale values.
  OpCase growing(PagedAttention op, const std::vector<int>& steps) {
    op.scale = 1.5F / std::sqrt(static_cast<float>(op.head_size));
    op.pages_per_sample = op.cache_pages = std::reduce(steps.begin(), steps.end()) / page_tokens + 1;
    std::vector<std::int32_t> pages(op.cache_pages);
    std::iota(pages.rbegin(), pages.rend(), 0);
    std::vector<OpCase> all;
    all.reserve(steps.size());
    for (int past = 0; const int rows : steps) {
      OpCase& step = all.emplace_back(
          OpCase{.name = std::to_string(op.heads) + " heads of size " + std::to_string(op.head_size),
                 .op = op,
                 .shape = {1, rows, rows},
                 .starts = {0, rows},
                 .outputs_per_row = static_cast<std::size_t>(op.heads * op.head_size),
                 .past = {past},
                 .pages = pages});
      step.input = draws.rows(step, (op.heads + 2 * op.kv_heads) * op.head_size);
      past += rows;
    }
    OpCase made = all.front();
    made.later.assign(all.begin() + 1, all.end());
    made.cache = draws.values(op.cache_pages * op.page_elements(), 1e30F);
    return made;
  }

  Draws draws{DataType::bf16};
};

TEST_F(CpuAttention, TakesEveryShortLengthAndHeadSize) {
  std::vector<int> lengths(19);
  std::iota(lengths.begin(), lengths.end(), 0);
  lengths.insert(lengths.end(), {33, 49, 65, 81});
  expect_right(sequences(48, lengths));
  for (const int head_size : {24, 32, 80, 112, 256}) expect_right(sequences(head_size, {3, 21}));
}

TEST_F(CpuAttention, CarriesTheSoftmaxThroughLongSequences) { expect_right(sequences(16, {384, 385, 771})); }

TEST_F(CpuAttention, AppendsAtAnyPlaceInAPageForAnyGroup) {
  const std::vector steps{1, 1, 1, 2, 3, 7, 1, 17, 1, 30};
  const Rotary rotary{.frequencies = {1, 0.3F, 0.01F}};
  for (const int group : {1, 2, 3, 5, 12, 71}) expect_right(growing({2 * group, 2, 16, 0, rotary}, steps));
  for (const int head_size : {24, 48, 80}) expect_right(growing({3, 1, head_size, 0, rotary}, steps));
}

// Within one tile of queries, some rows see a stretch of tokens that the others do not reach.
TEST_F(CpuAttention, CarriesTheSoftmaxThroughLongContexts) {
  for (const int group : {1, 3})
    expect_right(growing({group, 1, 16, 0, {.frequencies = {1}}}, {381, 8, 1, 377, 1, 1}));
}

// These frequencies give the angles of a context of a million tokens.
TEST_F(CpuAttention, TurnsByLargeAngles) {
  const Rotary rotary{.frequencies = {25013.7F, 9973.1F, 1021.3F, 97.7F, 11.1F, 1.5707964F, -3.3F, 0}};
  expect_right(growing({2, 1, 16, 0, rotary}, {40}));
}

}  // namespace
}  // namespace hpinfer::kernels
