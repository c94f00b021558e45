#include "plan/model_check.hpp"

#include "models/decoder.hpp"
#include "models/graph.hpp"
#include "models/model.hpp"
#include "records/errors.hpp"
#include "records/key_effects.hpp"

namespace hpinfer::plan {
namespace {

std::unique_ptr<models::Model> open_with(const Test& test, const TestSettings& settings,
                                         std::string_view blamed_key) {
  try {
    return models::open_model(settings);
  } catch (const InputError& error) {
    test.refuse(blamed_key, error.what());
  }
}

void check_lengths(const Test& test) {
  const TestSettings& settings = test.settings;
  TestSettings seeded = settings;
  seeded.inputs.clear();
  const auto input = std::max(settings.input_tokens, settings.most_input_tokens);
  const auto output = std::max(settings.output_tokens, settings.most_output_tokens);
  if (settings.replays_trace()) {
    open_with(test, settings, settings.inputs.empty() ? "arrivals" : "inputs");
    return;
  }
  // Where both are too long together, the longer is at fault.
  if (input || output) open_with(test, seeded, input >= output ? "input_tokens" : "output_tokens");
  if (!settings.inputs.empty()) open_with(test, settings, "inputs");
  if (!settings.has_users_lengths()) open_with(test, settings, "model");
}

records::ModelKind kind_of_model(const models::Model& model) {
  using enum records::ModelKind;
  if (model.decoder() == nullptr) return model.graph().find<kernels::Attention>() != nullptr ? encoder : any;
  return model.decoder()->mixture() ? mixture_of_experts : language;
}

}  // namespace

records::ModelKind ModelCheck::kind_of(const Test& test) {
  if (!test.settings.protocol) return facts_of(test).kind;
  return test.settings.asks_servers_for_text() ? records::ModelKind::language : records::ModelKind::any;
}

const ModelCheck::Facts& ModelCheck::facts_of(const Test& test) {
  const std::pair name(test.settings.model, test.settings.weights);
  if (const auto known = facts_.find(name); known != facts_.end()) return known->second;

  // The least lengths, which no model refuses. Those of the test are not all known yet.
  TestSettings shortest = test.settings;
  shortest.input_tokens = shortest.output_tokens = 1;
  shortest.most_input_tokens = shortest.most_output_tokens = std::nullopt;
  shortest.inputs = shortest.arrivals = "";
  const auto model = open_with(test, shortest, "model");
  return facts_[name] = {kind_of_model(*model),
                         server_bounds(*model, records::Bounds::interactive).has_value()};
}

void ModelCheck::check(const Test& test) {
  const TestSettings& settings = test.settings;
  const Facts& facts = facts_of(test);
  if (settings.bounds == records::Bounds::interactive && !facts.has_interactive_bounds)
    test.refuse("bounds", settings.model + " has no interactive bounds; give ttft_bound and tpot_bound");
  if (checked_.insert(identity_of(records::Reach::model, settings)).second) check_lengths(test);
}

}  // namespace hpinfer::plan
