// The output check of a language model behind an OpenAI-style server, which gives no logits. But it can be
// made to choose any token, and gives that token's log-probability, which is its logit less a constant.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "models/model.hpp"
#include "serving/http/access.hpp"
#include "serving/http/discovery.hpp"

namespace hpinfer::serving::http {

struct LogprobCheck {
  std::vector<double> output_errors;  ///< by check sample
  std::string obstacle;               ///< why there are none
};

/// `expected` are the host's answers to the model's check samples.
LogprobCheck check_logprobs(const ServerInfo& server, const Access& access, double timeout_s,
                            const models::Model& model, const std::vector<std::vector<float>>& expected,
                            const std::function<void()>& heartbeat);

}  // namespace hpinfer::serving::http
