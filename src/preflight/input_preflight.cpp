#include "preflight/input_preflight.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "preflight/input_digests.hpp"

namespace hpinfer::preflight {
namespace {

std::vector<std::string> unused_keys(const inputs::TextLines& lines, const TestSettings& settings,
                                     const models::Model* model) {
  std::vector<std::string> warnings;
  if (!lines.other_keys.empty()) {
    warnings.push_back(fmt::format("{}: these keys are not used, whatever they would change: {:?}",
                                   lines.path, fmt::to_string(fmt::join(lines.other_keys, ", "))));
  }
  ranks::append(warnings, lines.warnings);
  const auto has_length = [](const inputs::TextSample& sample) { return sample.output_tokens.has_value(); };
  if (std::ranges::none_of(lines.samples, has_length)) return warnings;
  const bool generates = settings.asks_servers_for_text() || (model && model->decoder());
  if (!generates || settings.output_tokens) {
    warnings.push_back(fmt::format("{}: the lengths of answers that it gives are not used, since {}",
                                   lines.path,
                                   generates ? "output_tokens is set" : "the model writes no text"));
  }
  return warnings;
}

void check_lines_suit_protocol(const plan::Test& test, const inputs::TextLines& lines) {
  const bool chats = test.settings.protocol == records::Protocol::openai_chat;
  for (const inputs::TextSample& sample : lines.samples) {
    if (!sample.text.empty() || (chats ? !sample.messages.empty() : !sample.tokens.empty())) continue;
    test.refuse(
        "inputs",
        fmt::format("{}:{}: {}", lines.path, sample.line,
                    chats
                        ? "a chat takes text or messages, and this has only token ids; use --protocol openai"
                        : "this is a chat; send it with --protocol openai-chat"));
  }
}

}  // namespace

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
  if (images != nullptr && settings.asks_servers_for_text())
    test.refuse("inputs", "completions take a file of JSON Lines, not a folder");
  if (images == nullptr && settings.protocol) check_lines_suit_protocol(test, *dataset->lines());
  if (images != nullptr && !images->left_out.empty()) ready.notes.push_back(images->left_out);
  if (images != nullptr && settings.for_accuracy()) images_for_accuracy_.emplace(settings.inputs, dataset);
  if (images == nullptr) ready.warnings = unused_keys(*dataset->lines(), settings, model);
  ready.dataset = dataset;
}

void InputPreflight::add_digests(const models::Model* model, ServedTest& ready,
                                 const std::function<void()>& heartbeat) {
  const TestSettings& settings = ready.settings;
  const auto add = [&](const std::string& kind, const std::string& name, const auto& digest) {
    const auto [known, is_new] = digests_.try_emplace(kind + '\0' + name);
    if (is_new) known->second = digest();
    ready.digests.push_back({kind, name, known->second});
  };
  if (model != nullptr && !models::is_builtin(settings.model)) {
    add(settings.weights == records::WeightsKind::seeded ? "config" : "weights", settings.model,
        [&] { return digest_files(models::model_files(settings), heartbeat); });
  }
  if (ready.dataset)
    add("inputs", settings.inputs, [&] { return digest_samples(*ready.dataset, heartbeat); });
  if (!settings.labels.empty()) add("labels", settings.labels, [&] { return digest_labels(*ready.dataset); });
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
