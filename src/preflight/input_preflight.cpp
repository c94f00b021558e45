#include "preflight/input_preflight.hpp"

namespace hpinfer::preflight {

void InputPreflight::add_dataset(const plan::Test& test, const models::Model* model, ServedTest& ready) {
  const TestSettings& settings = test.settings;
  if (settings.inputs.empty()) return;
  auto& dataset = known_[model][settings.inputs + '\0' + settings.labels];
  std::string_view key = "inputs";
  try {
    if (!dataset) {
      auto fresh = std::make_shared<models::Dataset>(settings, model);
      key = "labels";
      if (!settings.labels.empty()) fresh->read_labels(settings.labels);
      dataset = fresh;
    }
  } catch (const InputError& error) {
    test.refuse(key, error.what());
  }
  const inputs::ImageFolder* const images = dataset->images();
  if (images != nullptr && settings.protocol == records::Protocol::openai)
    test.refuse("inputs", "completions take a file of JSON Lines, not a folder");
  if (images != nullptr && !images->left_out.empty()) ready.notes.push_back(images->left_out);
  if (images != nullptr && settings.for_accuracy()) images_for_accuracy_.emplace(settings.inputs, dataset);
  ready.dataset = dataset;
}

void InputPreflight::check_images(ranks::Team& team) const {
  for (const auto& entry : images_for_accuracy_) {
    const models::Dataset& images = *entry.second;
    team.agree("reading " + entry.first, [&] {
      models::InputTimes untimed;
      for (int sample = team.world().rank(); sample < images.size(); sample += team.world().size()) {
        std::ignore = images.request(sample, untimed);
        team.beat();
      }
    });
  }
}

}  // namespace hpinfer::preflight
