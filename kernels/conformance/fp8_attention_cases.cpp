// The cases of both attentions again, with Q, K and V or with the cache in fp8.
#include "kernels/conformance/cases.hpp"

namespace hpinfer::kernels::conformance {
namespace {

template <class Kind>
std::vector<OpCase> cases_of(DataType precision) {
  std::vector<OpCase> cases = op_cases(precision);
  std::erase_if(cases, [](const OpCase& each) { return !std::holds_alternative<Kind>(each.op); });
  return cases;
}

}  // namespace

std::vector<OpCase> fp8_attention_cases() {
  std::vector<OpCase> cases = cases_of<Attention>(DataType::bf16);
  for (OpCase& made : cases) {
    made.name += ", reading fp8";
    made.narrowed.input = {DataType::fp8, 0x1p-6F};
    made.narrowed.output = {DataType::fp8, 0x1p-7F};
    // Rounding to fp8 moves each of the softmax's weights by up to a sixteenth, and the worst of many
    // outputs collects several of those.
    made.leeway = 0.2;
  }
  return cases;
}

std::vector<OpCase> fp8_cache_cases(DataType precision) {
  std::vector<OpCase> cases = cases_of<PagedAttention>(precision);
  for (OpCase& made : cases) {
    made.name += ", fp8 cache";
    made.narrowed.fp8_cache = {.key_scale = 0x1p-6F, .value_scale = 0x1p-8F};
    // The slightest difference in a turned key can move it to the next element, which is an eighth away.
    made.leeway = 0.1;
  }
  return cases;
}

}  // namespace hpinfer::kernels::conformance
