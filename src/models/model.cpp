// From a model's name to the model: a built-in one, a folder, or an entry of the Hugging Face cache.
#include "models/model.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "inputs/environment.hpp"
#include "inputs/input_file.hpp"
#include "models/bert.hpp"
#include "models/delay.hpp"
#include "models/language_model.hpp"
#include "models/pretrained.hpp"
#include "models/resnet.hpp"
#include "records/errors.hpp"
#include "records/text.hpp"

namespace hpinfer::models {
namespace {

namespace fs = std::filesystem;

struct Builtin {
  const char* name;
  const char* description;
  std::unique_ptr<Model> (*make)(const TestSettings&);
  std::string_view mlperf_name;  ///< where that is another
};

template <const DecoderConfig* Config, const TextWorkload* Workload>
std::unique_ptr<Model> make_decoder(const TestSettings& settings) {
  return make_language_model(*Config, *Workload, settings);
}

constexpr BertConfig bert_mini{.layers = 4, .width = 256, .heads = 4, .inner_width = 1024};
constexpr BertConfig bert_large{.layers = 24, .width = 1024, .heads = 16, .inner_width = 4096};

constexpr std::array builtins{
    Builtin{"resnet50", "ResNet-50 v1.5: classifies 224 x 224 images",
            [](const TestSettings& settings) { return make_resnet({}, WeightSource(settings.seed)); }},
    Builtin{"bert-base", "BERT-base: answers questions on up to 384 tokens",
            [](const TestSettings& settings) { return make_bert({}, WeightSource(settings.seed)); }},
    Builtin{"bert-large", "BERT-large: answers questions on up to 384 tokens",
            [](const TestSettings& settings) { return make_bert(bert_large, WeightSource(settings.seed)); }},
    Builtin{"gptj-6b", "GPT-J 6B: 950 tokens in and 69 out, on average",
            make_decoder<&gptj_6b, &gptj_workload>, "gptj"},
    Builtin{"llama2-7b", "Llama 2 7B: 225 tokens in and 294 out, on average",
            make_decoder<&llama2_7b, &chat_workload>},
    Builtin{"llama2-70b", "Llama 2 70B: 225 tokens in and 294 out, on average",
            make_decoder<&llama2_70b, &chat_workload>},
    Builtin{"llama3.1-8b", "Llama 3.1 8B: 800 tokens in on average, 128 out",
            make_decoder<&llama31_8b, &news_workload>, "llama3_1-8b"},
    Builtin{"llama3.1-70b", "Llama 3.1 70B: 225 tokens in and 294 out, on average",
            make_decoder<&llama31_70b, &chat_workload>},
    Builtin{"llama3.1-405b", "Llama 3.1 405B: 9,400 tokens in and 685 out, on average",
            make_decoder<&llama31_405b, &long_workload>, "llama3_1-405b"},
    Builtin{"mixtral-8x7b", "Mixtral 8x7B, 2 of 8 experts: 225 tokens in and 294 out, on average",
            make_decoder<&mixtral_8x7b, &chat_workload>},
    Builtin{"qwen3-32b", "Qwen3 32B: 800 tokens in on average, 128 out",
            make_decoder<&qwen3_32b, &news_workload>},
    Builtin{"qwen3-30b-a3b", "Qwen3 30B, 8 of 128 experts: 800 tokens in on average, 128 out",
            make_decoder<&qwen3_30b_a3b, &news_workload>},
    Builtin{"qwen3-235b-a22b", "Qwen3 235B, 8 of 128 experts: 800 tokens in on average, 128 out",
            make_decoder<&qwen3_235b_a22b, &news_workload>},
    Builtin{"bert-mini", "a BERT of four layers for the small class: up to 384 tokens",
            [](const TestSettings& settings) { return make_bert(bert_mini, WeightSource(settings.seed)); }},
    Builtin{"llama-tiny", "a small Llama for trials: 64 tokens in on average, 16 out",
            make_decoder<&llama_tiny, &tiny_workload>},
    Builtin{"moe-tiny", "a small mixture, 4 of 16 experts, for trials: 64 tokens in on average, 16 out",
            make_decoder<&moe_tiny, &tiny_workload>},
    Builtin{"delay", "calibration: holds each batch for a fixed time", make_delay},
};

const Builtin* find_builtin(const std::string& model) {
  const auto spells = [&](std::string_view name) { return !name.empty() && records::folded(model) == name; };
  std::error_code ignored;
  const bool is_folder = fs::is_directory(model, ignored);
  for (const Builtin& builtin : builtins) {
    if (spells(builtin.name) || (!is_folder && spells(builtin.mlperf_name))) return &builtin;
  }
  return nullptr;
}

/// Where the huggingface_hub library keeps models.
fs::path hub_cache() {
  for (const auto& [name, below] : {std::pair{"HF_HUB_CACHE", ""}, std::pair{"HF_HOME", "/hub"},
                                    std::pair{"XDG_CACHE_HOME", "/huggingface/hub"}}) {
    if (const std::string value = inputs::variable(name).value_or(""); !value.empty()) return value + below;
  }
  return inputs::variable("HOME").value_or("") + "/.cache/huggingface/hub";
}

/// The snapshot of the main branch. Other programs leave ones that lack the weights, which count only for
/// seeded ones.
std::optional<fs::path> cached_snapshot(std::string id, records::WeightsKind weights) {
  if (const auto slash = id.find('/'); slash != std::string::npos) id.replace(slash, 1, "--");
  const fs::path entry = hub_cache() / ("models--" + id);
  fs::path snapshot = entry / "snapshots" / inputs::first_line(entry / "refs" / "main");
  std::error_code ignored;
  const bool pickled = fs::exists(snapshot / "pytorch_model.bin", ignored);
  if (!fs::exists(snapshot / "config.json", ignored)) return std::nullopt;
  if (has_safetensors(snapshot) || pickled || weights == records::WeightsKind::seeded) return snapshot;
  // Nobody should download weights that would then be refused.
  check_config(snapshot);
  return std::nullopt;
}

[[noreturn]] void reject_unknown(const std::string& name) {
  const auto slashes = std::ranges::count(name, '/');
  if (slashes == 0) {
    std::vector<std::string> names(builtins.size());
    std::ranges::transform(builtins, names.begin(), &Builtin::name);
    throw InputError(
        fmt::format("unknown model '{}'; did you mean '{}'? A model is one of {}, a Hugging Face "
                    "folder, or a cached ID such as microsoft/resnet-50",
                    name, records::nearest(name, names), fmt::join(names, ", ")));
  }
  if (slashes > 1 || name.find_first_of("./~") == 0 || name.ends_with('/'))
    throw InputError(fmt::format("the model folder '{}' does not exist", name));
  // One pattern for .json and .safetensors: huggingface_hub 0 keeps only the last --include, and 1 takes only
  // one pattern for each.
  throw InputError(
      fmt::format("model '{0}' is neither a folder nor in the Hugging Face cache ({1}). If its model_type is "
                  "one of {2}, download it with: hf download {0} --include '*.[js][sa]*'",
                  name, hub_cache().string(), fmt::join(model_types(), ", ")));
}

fs::path find_folder(const TestSettings& settings) {
  const std::string& name = settings.model;
  std::error_code error;
  if (fs::is_directory(name, error)) return name;
  if (error == std::errc::permission_denied) throw InputError(fmt::format("{}: {}", name, error.message()));
  if (fs::exists(name, error))
    throw InputError(
        fmt::format("{}: this is a file; give the folder that holds config.json and the weights", name));
  if (const auto snapshot = cached_snapshot(name, settings.weights)) return *snapshot;
  reject_unknown(name);
}

}  // namespace

std::vector<BuiltinModel> builtin_models() {
  std::vector<BuiltinModel> models;
  models.reserve(builtins.size());
  for (const Builtin& builtin : builtins) models.push_back({builtin.name, builtin.description});
  return models;
}

std::optional<load::Bounds> server_bounds(const Model& model, records::Bounds kind) {
  if (const Decoder* decoder = model.decoder()) return decoder->bounds(kind == records::Bounds::interactive);
  return kind == records::Bounds::server ? std::optional(load::Bounds{model.latency_bound_ms()})
                                         : std::nullopt;
}

bool is_builtin(const std::string& name) { return find_builtin(name) != nullptr; }

std::unique_ptr<Model> open_model(const TestSettings& settings) {
  if (const Builtin* builtin = find_builtin(settings.model)) return builtin->make(settings);
  return open_pretrained(find_folder(settings), settings);
}

std::vector<fs::path> model_files(const TestSettings& settings) {
  const fs::path folder = find_folder(settings);
  std::vector files{folder / "config.json"};
  if (settings.weights != records::WeightsKind::seeded)
    std::ranges::copy(checkpoint_files(folder), std::back_inserter(files));
  return files;
}

}  // namespace hpinfer::models
