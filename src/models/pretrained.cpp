#include "models/pretrained.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "models/bert.hpp"
#include "models/language_model.hpp"
#include "models/mapped_file.hpp"
#include "models/resnet.hpp"

namespace hpinfer::models {
namespace {

using nlohmann::json;

constexpr int max_size = 1024 * 1024;

/// A config.json. A key that is left out has the default that transformers gives it.
class Config {
 public:
  explicit Config(const std::filesystem::path& folder) : file_(folder / "config.json") {
    try {
      values_ = json::parse(file_.bytes());
    } catch (const json::exception& error) {
      reject(fmt::format("not valid JSON ({})", error.what()));
    }
  }

  [[nodiscard]] bool has(const char* key) const { return values_.contains(key) && !values_[key].is_null(); }
  [[nodiscard]] bool is_null(const char* key) const { return values_.contains(key) && !has(key); }
  [[nodiscard]] int entries(const char* key) const { return static_cast<int>(values_[key].size()); }

  template <class T>
  [[nodiscard]] T get(const char* key, const T& fallback) const {
    try {
      return has(key) ? values_[key].get<T>() : fallback;
    } catch (const json::exception&) {
      reject(fmt::format("{} has the wrong type; a value such as {} is needed", key, json(fallback).dump()));
    }
  }

  [[nodiscard]] int size(const char* key, int fallback) const {
    return has(key) ? checked_size(key, values_[key]) : fallback;
  }

  [[nodiscard]] double positive(const char* key, std::optional<double> fallback = std::nullopt) const {
    if (!has(key) && !fallback) reject(fmt::format("{} is missing", key));
    const double value = get(key, fallback.value_or(1));
    if (value <= 0) reject(fmt::format("{} has {}, where a number above 0 is needed", key, value));
    return value;
  }

  /// The settings within `key`; none if it is left out.
  [[nodiscard]] Config section(const char* key) const {
    if (has(key) && !values_[key].is_object())
      reject(fmt::format("{} has the wrong type; an object is needed", key));
    Config inner = *this;
    inner.values_ = has(key) ? values_[key] : json::object();
    return inner;
  }

  [[nodiscard]] std::vector<int> sizes(const char* key, const std::vector<int>& fallback) const {
    if (!has(key)) return fallback;
    std::vector<int> list;
    for (const json& value : values_[key]) list.push_back(checked_size(key, value));
    return list;
  }

  void require(const char* key, const std::vector<json>& supported) const {
    if (!has(key) || std::ranges::find(supported, values_[key]) != supported.end()) return;
    std::vector<std::string> choices(supported.size());
    std::ranges::transform(supported, choices.begin(), [](const json& value) { return value.dump(); });
    reject(fmt::format("{} {} is not supported; it must be {}", key, values_[key].dump(),
                       fmt::join(choices, " or ")));
  }

  [[noreturn]] void reject(std::string_view cause) const { file_.reject(cause); }

 private:
  [[nodiscard]] int checked_size(const char* key, const json& value) const {
    if (!value.is_number_integer() || value < 1 || value > max_size)
      reject(
          fmt::format("{} has {}, where a whole number from 1 to {} is needed", key, value.dump(), max_size));
    return value.get<int>();
  }

  MappedFile file_;
  json values_;
};

ResNetConfig resnet_config(const Config& config) {
  config.require("layer_type", {"bottleneck"});
  config.require("hidden_act", {"relu"});
  config.require("num_channels", {3});
  const ResNetConfig usual;
  ResNetConfig resnet{
      .stem_channels = config.size("embedding_size", usual.stem_channels),
      .depths = config.sizes("depths", usual.depths),
      .channels = config.sizes("hidden_sizes", usual.channels),
      .classes = config.has("id2label") ? config.entries("id2label") : config.size("num_labels", 2),
      .stride_in_first_stage = config.get("downsample_in_first_stage", false),
      .stride_in_first_conv = config.get("downsample_in_bottleneck", false)};
  if (resnet.depths.size() != resnet.channels.size())
    config.reject("depths and hidden_sizes differ in length");
  if (resnet.classes == 0) config.reject("id2label is empty");
  return resnet;
}

BertConfig bert_config(const Config& config) {
  config.require("hidden_act", {"gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu"});
  config.require("position_embedding_type", {"absolute"});
  config.require("is_decoder", {false});
  const bool relu = config.get<std::string>("hidden_act", "gelu") == "relu";
  const BertConfig usual;
  const BertConfig bert{.layers = config.size("num_hidden_layers", usual.layers),
                        .width = config.size("hidden_size", usual.width),
                        .heads = config.size("num_attention_heads", usual.heads),
                        .inner_width = config.size("intermediate_size", usual.inner_width),
                        .vocabulary = config.size("vocab_size", usual.vocabulary),
                        .max_positions = config.size("max_position_embeddings", usual.max_positions),
                        .token_types = config.size("type_vocab_size", usual.token_types),
                        .epsilon = config.get("layer_norm_eps", usual.epsilon),
                        .activation = relu ? kernels::Activation::relu : kernels::Activation::gelu};
  if (bert.width % bert.heads != 0) config.reject("hidden_size is not a multiple of num_attention_heads");
  return bert;
}

RopeScaling rope_scaling(const Config& rope, int context) {
  const char* const key = rope.has("rope_type") ? "rope_type" : "type";
  rope.require(key, {"default", "linear", "llama3"});
  const auto type = rope.get<std::string>(key, "default");
  if (type == "default") return {};
  if (type == "linear") return {.factor = rope.positive("factor")};
  const RopeScaling scaling{rope.positive("factor"), rope.size("original_max_position_embeddings", context),
                            rope.positive("low_freq_factor"), rope.positive("high_freq_factor")};
  if (scaling.low_turns >= scaling.high_turns) rope.reject("low_freq_factor is not below high_freq_factor");
  return scaling;
}

DecoderConfig llama_config(const Config& config) {
  // Before version 5, transformers had rope_theta and rope_scaling in place of rope_parameters.
  const Config rope = config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  config.require("hidden_act", {"silu", "swish"});
  for (const Config* place : {&config, &rope}) place->require("partial_rotary_factor", {1});
  const int width = config.size("hidden_size", llama2_7b.width);
  const int heads = config.size("num_attention_heads", llama2_7b.heads);
  const int head_size = config.size("head_dim", width / heads);
  const int context = config.size("max_position_embeddings", 2048);
  const DecoderConfig llama{
      .layers = config.size("num_hidden_layers", llama2_7b.layers),
      .width = width,
      .heads = heads,
      .kv_heads = config.size("num_key_value_heads", heads),
      .head_size = head_size,
      .rotary_size = head_size,
      .inner_width = config.size("intermediate_size", llama2_7b.inner_width),
      .vocabulary = config.size("vocab_size", llama2_7b.vocabulary),
      .context = context,
      .epsilon = config.get("rms_norm_eps", 1e-6F),
      .rope_base = rope.positive("rope_theta", config.positive("rope_theta", llama2_7b.rope_base)),
      .rope_scaling = rope_scaling(rope, context),
      .attention_bias = config.get("attention_bias", false),
      .feed_forward_bias = config.get("mlp_bias", false),
      .tied_embeddings = config.get("tie_word_embeddings", false)};
  if (heads % llama.kv_heads != 0)
    config.reject("num_attention_heads is not a multiple of num_key_value_heads");
  if (head_size == 0 || head_size % 2 != 0 || head_size > max_size / heads)
    config.reject(fmt::format("{} heads of size {} are not supported", heads, head_size));
  return llama;
}

DecoderConfig gptj_config(const Config& config) {
  config.require("activation_function", {"gelu_new", "gelu", "gelu_fast", "gelu_pytorch_tanh"});
  DecoderConfig gptj = gptj_6b;
  gptj.layers = config.size("n_layer", gptj.layers);
  gptj.width = config.size("n_embd", gptj.width);
  gptj.heads = gptj.kv_heads = config.size("n_head", gptj.heads);
  gptj.head_size = gptj.width / gptj.heads;
  gptj.rotary_size = config.is_null("rotary_dim") ? gptj.width : config.size("rotary_dim", gptj.rotary_size);
  gptj.inner_width = config.size("n_inner", 4 * gptj.width);
  gptj.vocabulary = config.size("vocab_size", gptj.vocabulary);
  gptj.context = config.size("n_positions", gptj.context);
  gptj.epsilon = config.get("layer_norm_epsilon", gptj.epsilon);
  gptj.tied_embeddings = config.get("tie_word_embeddings", false);
  if (gptj.width % gptj.heads != 0) config.reject("n_embd is not a multiple of n_head");
  if (gptj.rotary_size % 2 != 0 || gptj.rotary_size > gptj.head_size)
    config.reject(
        fmt::format("rotary_dim must be even, and no more than a head's {} elements", gptj.head_size));
  return gptj;
}

std::string supported_type(const Config& config) {
  if (!config.has("model_type"))
    config.reject(R"(model_type is missing; it must be "resnet", "bert", "llama" or "gptj")");
  config.require("model_type", {"resnet", "bert", "llama", "gptj"});
  if (config.has("quantization_config"))
    config.reject(
        "it has a quantization_config, and quantised weights cannot be read; use the model's 16-bit weights");
  return config.get<std::string>("model_type", "");
}

}  // namespace

void check_config(const std::filesystem::path& folder) {
  const Config config(folder);
  const std::string type = supported_type(config);
  if (type == "resnet") resnet_config(config);
  if (type == "bert") bert_config(config);
  if (type == "llama") llama_config(config);
  if (type == "gptj") gptj_config(config);
}

std::unique_ptr<Model> open_pretrained(const std::filesystem::path& folder, const TestSettings& settings) {
  const Config config(folder);
  const std::string type = supported_type(config);
  if (type == "resnet") {
    const ResNetConfig resnet = resnet_config(config);
    return make_resnet(resnet, WeightSource(settings.seed, Checkpoint(folder, "resnet.")));
  }
  if (type == "bert") {
    const BertConfig bert = bert_config(config);
    return make_bert(bert, WeightSource(settings.seed, Checkpoint(folder, "bert.")));
  }
  const bool llama = type == "llama";
  const DecoderConfig decoder = llama ? llama_config(config) : gptj_config(config);
  return make_language_model(decoder, llama ? chat_workload : gptj_workload, settings,
                             Checkpoint(folder, llama ? "model." : "transformer."));
}

}  // namespace hpinfer::models
