#include "plan/model_check.hpp"

#include "models/decoder.hpp"
#include "models/model.hpp"
#include "records/errors.hpp"
#include "records/key_effects.hpp"

namespace hpinfer::plan {
namespace {

std::unique_ptr<models::Model> open_with(const Test& test, std::optional<int> input_tokens,
                                         std::optional<int> output_tokens, std::string_view blamed_key) {
  TestSettings settings = test.settings;
  settings.input_tokens = input_tokens;
  settings.output_tokens = output_tokens;
  if (blamed_key != "inputs") settings.inputs.clear();
  try {
    return models::open_model(settings);
  } catch (const InputError& error) {
    test.refuse(blamed_key, error.what());
  }
}

void check_lengths(const Test& test) {
  const auto input = test.settings.input_tokens;
  const auto output = test.settings.output_tokens;
  // Where both are too long together, the longer is at fault.
  if (input || output) open_with(test, input, output, input >= output ? "input_tokens" : "output_tokens");
  if (!test.settings.inputs.empty()) open_with(test, input, output, "inputs");
  if (!test.settings.has_users_lengths()) open_with(test, input, output, "model");
}

records::ModelKind kind_of_model(const models::Model& model) {
  using enum records::ModelKind;
  if (model.decoder() == nullptr) return any;
  return model.decoder()->mixture() ? mixture_of_experts : language;
}

}  // namespace

records::ModelKind ModelCheck::kind_of(const Test& test) {
  if (!test.settings.protocol) return facts_of(test).kind;
  return test.settings.protocol == records::Protocol::openai ? records::ModelKind::language
                                                             : records::ModelKind::any;
}

const ModelCheck::Facts& ModelCheck::facts_of(const Test& test) {
  const std::pair name(test.settings.model, test.settings.weights);
  if (const auto known = facts_.find(name); known != facts_.end()) return known->second;

  // The least lengths, which no model refuses. Those of the test are not all known yet.
  const auto model = open_with(test, 1, 1, "model");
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
