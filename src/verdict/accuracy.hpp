#pragma once

#include "records/accuracy.hpp"

namespace hpinfer::verdict {

/// Sets `top1` and `top5`, if every sample has one prediction and a label. A label is compared with a
/// prediction's first number: the best class, the start of a span, or the first token.
void score_predictions(records::Accuracy& accuracy);

/// Whether the predictions, in order, are one for each sample.
bool is_complete(const records::Accuracy& accuracy);

}  // namespace hpinfer::verdict
