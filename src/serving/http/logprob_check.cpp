#include "serving/http/logprob_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "models/decoder.hpp"
#include "serving/http/text_asker.hpp"
#include "verdict/output_check.hpp"

namespace hpinfer::serving::http {
namespace {

constexpr std::size_t tokens_per_sample = 12;

std::vector<float> centred(std::vector<float> values) {
  const float mean = std::accumulate(values.begin(), values.end(), 0.0F) / static_cast<float>(values.size());
  for (float& value : values) value -= mean;
  return values;
}

/// Throws a Failure.
float logprob_of(TextAsker& asker, const ServerInfo& server, std::span<const std::int32_t> prompt,
                 std::int32_t token) {
  const std::optional<double> value =
      asker.ask(server, {.tokens = prompt, .exact_length = false, .forced = token}).first_logprob;
  if (!value) throw malformed("the reply has no logprobs");
  return static_cast<float>(*value);
}

}  // namespace

LogprobCheck check_logprobs(const ServerInfo& server, const Access& access, double timeout_s,
                            const models::Model& model, const std::vector<std::vector<float>>& expected,
                            const std::function<void()>& heartbeat) {
  const auto check_samples = model.check_samples();
  std::vector<std::vector<float>> ours;
  std::vector<std::vector<float>> theirs;
  try {
    TextAsker asker(access, timeout_s, heartbeat);
    // Only completions take token ids.
    const ServerInfo completing = server.for_completions();
    for (std::size_t check_sample = 0; check_sample < check_samples.size(); ++check_sample) {
      const models::TextRequest request(check_samples[check_sample]);
      const std::size_t known_logits = expected[check_sample].size() / request.forced.size();
      std::vector<float> logits;
      std::vector<float> logprobs;
      for (std::size_t index = 0; index < tokens_per_sample; ++index) {
        // Away from the ends of the vocabulary, where the special tokens are.
        const std::size_t place = (index + 1) * known_logits / (tokens_per_sample + 1);
        logits.push_back(expected[check_sample][place]);
        logprobs.push_back(logprob_of(asker, completing, request.prompt,
                                      static_cast<int>(place) * model.decoder()->checked_logit_stride()));
      }
      if (std::ranges::max(logprobs) - std::ranges::min(logprobs) < 1e-4F)
        return {.obstacle =
                    "all tokens get one log-probability, so logit_bias is ignored, or is counted in it"};
      ours.push_back(centred(logits));
      theirs.push_back(centred(logprobs));
    }
  } catch (const Failure& failure) {
    return {.obstacle = fmt::format("a request for a log-probability failed ({}: {})", failure.kind,
                                    access.quote(failure.what()))};
  }
  const verdict::OutputCheck check(ours);
  LogprobCheck result;
  for (std::size_t check_sample = 0; check_sample < theirs.size(); ++check_sample)
    result.output_errors.push_back(check.output_error(static_cast<int>(check_sample), theirs[check_sample]));
  return result;
}

}  // namespace hpinfer::serving::http
