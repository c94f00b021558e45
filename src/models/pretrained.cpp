#include "models/pretrained.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <variant>

#include "models/bert.hpp"
#include "models/language_model.hpp"
#include "models/read_decoder_config.hpp"
#include "models/resnet.hpp"

namespace hpinfer::models {
namespace {

ResNetConfig resnet_config(const ConfigFile& config) {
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
  config.require_layers("the sum of depths",
                        std::reduce(resnet.depths.begin(), resnet.depths.end(), std::int64_t{0}));
  if (resnet.classes == 0) config.reject("id2label is empty");
  return resnet;
}

BertConfig bert_config(const ConfigFile& config) {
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
  config.require_layers("num_hidden_layers", bert.layers);
  if (bert.width % bert.heads != 0) config.reject("hidden_size is not a multiple of num_attention_heads");
  return bert;
}

std::string supported_type(const ConfigFile& config) {
  const std::vector<std::string> types = model_types();
  if (!config.has("model_type"))
    config.reject(fmt::format(R"(model_type is missing; it must be "{}")", fmt::join(types, R"(" or ")")));
  config.require("model_type", {types.begin(), types.end()});
  if (config.has("quantization_config"))
    config.reject(
        "it has a quantization_config, and quantised weights cannot be read; use the model's 16-bit weights");
  return config.get<std::string>("model_type", "");
}

using AnyConfig = std::variant<ResNetConfig, BertConfig, DecoderConfig>;

AnyConfig read_config(const std::filesystem::path& folder) {
  const ConfigFile config(folder);
  const std::string type = supported_type(config);
  if (type == "resnet") return resnet_config(config);
  if (type == "bert") return bert_config(config);
  const auto family = std::ranges::find(families, type, &FamilyTraits::model_type) - families.begin();
  return read_decoder_config(config, static_cast<Family>(family));
}

}  // namespace

std::vector<std::string> model_types() {
  std::vector<std::string> types{"resnet", "bert"};
  for (const FamilyTraits& family : families) types.emplace_back(family.model_type);
  return types;
}

void check_config(const std::filesystem::path& folder) { read_config(folder); }

std::unique_ptr<Model> open_pretrained(const std::filesystem::path& folder, const TestSettings& settings) {
  const auto checkpoint = [&](std::string_view prefix) {
    return settings.weights == records::WeightsKind::seeded ? std::nullopt
                                                            : std::optional(Checkpoint(folder, prefix));
  };
  const AnyConfig config = read_config(folder);
  if (const auto* resnet = std::get_if<ResNetConfig>(&config))
    return make_resnet(*resnet, WeightSource(settings.seed, checkpoint("resnet.")));
  if (const auto* bert = std::get_if<BertConfig>(&config))
    return make_bert(*bert, WeightSource(settings.seed, checkpoint("bert.")));
  const auto& decoder = std::get<DecoderConfig>(config);
  return make_language_model(decoder, decoder.family == Family::gptj ? gptj_workload : chat_workload,
                             settings, checkpoint(decoder.traits().names.prefix));
}

}  // namespace hpinfer::models
