// Finding Hugging Face folders, and refusing bad ones. pytorch_test.py checks the values that they give.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "kernels/host/precision.hpp"
#include "models/checkpoint.hpp"
#include "models/decoder.hpp"
#include "models/model.hpp"
#include "records/errors.hpp"

namespace hpinfer::models {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using Tensors = std::map<std::string, Dimensions>;

void write(const fs::path& file, const std::string& bytes) {
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
}

std::string safetensors(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

/// Of zeros, with 4 bytes to an element.
std::string safetensors(const Tensors& tensors, std::string_view type = "F32") {
  std::vector<std::string> entries;
  std::int64_t end = 0;
  for (const auto& [name, shape] : tensors) {
    const std::int64_t begin = std::exchange(end, end + 4 * element_count(shape));
    entries.push_back(fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name, type,
                                  shape, begin, end));
  }
  return safetensors(fmt::format("{{{}}}", fmt::join(entries, ",")), std::string(end, '\0'));
}

Tensors tiny_bert() {
  Tensors tensors{{"embeddings.word_embeddings.weight", {10, 8}},
                  {"embeddings.position_embeddings.weight", {16, 8}},
                  {"embeddings.token_type_embeddings.weight", {2, 8}}};
  const auto add = [&](const std::string& name, const Dimensions& shape) {
    tensors[name + ".weight"] = shape;
    tensors[name + ".bias"] = {8};
  };
  add("embeddings.LayerNorm", {8});
  const std::string layer = "encoder.layer.0.";
  for (const char* norm : {"attention.output.LayerNorm", "output.LayerNorm"}) add(layer + norm, {8});
  for (const char* linear : {"attention.self.query", "attention.self.key", "attention.self.value",
                             "attention.output.dense", "intermediate.dense", "output.dense"})
    add(layer + linear, {8, 8});
  return tensors;
}

/// Of keys that are repeated, the last counts.
std::string tiny_config(std::string_view changes = R"("hidden_act": "gelu")") {
  return fmt::format(
      R"({{"model_type": "bert", "num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 2,
      "intermediate_size": 8, "vocab_size": 10, "max_position_embeddings": 16, {}}})",
      changes);
}

std::string error_of(const std::string& name) {
  try {
    open_model({.model = name});
  } catch (const records::InputError& error) {
    return error.what();
  }
  return "it opened";
}

class Pretrained : public testing::Test {
 protected:
  void SetUp() override {
    save(root_);
    for (const char* variable : {"HF_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME"}) unsetenv(variable);
    setenv("HOME", root_.c_str(), 1);
  }
  void TearDown() override { fs::remove_all(root_); }

  static void save(const fs::path& folder) {
    write(folder / "config.json", tiny_config());
    write(folder / "model.safetensors", safetensors(tiny_bert()));
  }
  static fs::path save_in_cache(const fs::path& cache) {
    write(cache / "models--org--tiny/refs/main", "abc123\n");
    save(cache / "models--org--tiny/snapshots/abc123");
    return cache / "models--org--tiny/snapshots/abc123";
  }
  void expect_refusal(const std::string& file, const std::string& bytes, const std::string& cause) {
    write(root_ / file, bytes);
    EXPECT_THAT(error_of(root_), AllOf(HasSubstr((root_ / file).string()), HasSubstr(cause)));
  }

  const fs::path root_ = fs::temp_directory_path() / fmt::format("hpinfer-pretrained-{}", getpid());
  const std::string weights_ = "model.safetensors";
};

TEST_F(Pretrained, SaysWhenTheHeadIsSeeded) {
  EXPECT_THAT(open_model({.model = root_})->weights_origin(),
              AllOf(HasSubstr(root_.string()), HasSubstr("seeded")));
  Tensors tensors = tiny_bert();
  tensors.insert({{"qa_outputs.weight", {2, 8}}, {"qa_outputs.bias", {2}}});
  write(root_ / weights_, safetensors(tensors));
  EXPECT_EQ(open_model({.model = root_})->weights_origin(), root_);
}

TEST_F(Pretrained, SamplesFitTheModelsPositions) {
  const auto model = open_model({.model = root_});
  EXPECT_EQ(model->max_input_bytes(), 4U * 16);
  EXPECT_EQ(model->check_samples().front().size(), 4U * 16);
  for (int index = 0; index < 100; ++index)
    EXPECT_THAT(model->sample(index).size(), AllOf(testing::Ge(4), testing::Le(4 * 16)));
}

TEST_F(Pretrained, ALlamasRequestsFitItsContext) {
  Tensors tensors{{"lm_head.weight", {10, 8}}, {"model.norm.weight", {8}}};
  const std::string layer = "model.layers.0.";
  for (const char* norm : {"input_layernorm", "post_attention_layernorm"})
    tensors[layer + norm + ".weight"] = {8};
  for (const char* linear :
       {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
    tensors[layer + linear + "_proj.weight"] = {8, 8};
  write(root_ / weights_, safetensors(tensors));
  write(root_ / "config.json", tiny_config(R"("model_type": "llama")"));
  EXPECT_THAT(error_of(root_), HasSubstr("embed_tokens.weight is missing"));
  write(root_ / "config.json",
        tiny_config(R"("model_type": "llama", "tie_word_embeddings": true, "rope_scaling": null)"));
  const auto model = open_model({.model = root_});
  EXPECT_EQ(model->decoder()->longest_request_tokens(), 16);
  EXPECT_THAT(model->decoder()->splits(), testing::ElementsAre(1));
  auto requests = model->check_samples();
  for (int index = 0; index < 100; ++index) requests.push_back(model->sample(index));
  for (const auto& bytes : requests) {
    const TextRequest request(bytes);
    EXPECT_GE(request.output_tokens, 2);
    EXPECT_LE(request.prompt.size() + request.output_tokens, 16U);
  }
}

TEST_F(Pretrained, ReadsEachTypeFromAnUnalignedPlace) {
  const std::string header = R"({"bert.a.gamma":{"dtype":"F32","shape":[1],"data_offsets":[1,5]},
    "b.beta":{"dtype":"F16","shape":[2],"data_offsets":[5,9]}, "__metadata__":{"format":"pt"},
    "c":{"dtype":"BF16","shape":[1],"data_offsets":[9,11]}})";
  const std::string padded = header + std::string(8 - header.size() % 8, ' ');
  write(root_ / weights_, safetensors(padded, {"?\x00\x00\xC0\x3F\x00\x3C\x00\xC1\x40\x40", 11}));
  const Checkpoint checkpoint(root_, "bert.");
  EXPECT_THAT(kernels::read_weights(checkpoint.read("a.weight", {1})), testing::ElementsAre(1.5));
  EXPECT_THAT(kernels::read_weights(checkpoint.read("b.bias", {2})), testing::ElementsAre(1, -2.5));
  EXPECT_THAT(kernels::read_weights(checkpoint.read("c", {1})), testing::ElementsAre(3));
}

TEST_F(Pretrained, RefusesAFileCutAnywhere) {
  const std::string whole = safetensors(tiny_bert());
  for (std::size_t size = 1; size < whole.size(); size += size < 12 ? 1 : 97)
    expect_refusal(weights_, whole.substr(0, size), "truncated");
  expect_refusal(weights_, whole.substr(0, whole.size() - 1), "truncated");
  expect_refusal(weights_, "", "empty");
}

TEST_F(Pretrained, RefusesABadHeader) {
  expect_refusal(weights_, "<html>404: not found</html>", "not a safetensors file");
  expect_refusal(weights_, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
                 "git lfs pull");
  for (const char* header :
       {"{oops", R"({"a":1})", R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[4,0]}})",
        R"({"a":{"dtype":"F32","shape":"x","data_offsets":[0,4]}})"})
    expect_refusal(weights_, safetensors(header, "1234"), "bad header");
  expect_refusal(weights_, safetensors(tiny_bert(), "F16"), "its shape needs");
}

TEST_F(Pretrained, RefusesWrongTensors) {
  expect_refusal(weights_, safetensors(tiny_bert(), "I32"), "is I32");
  Tensors tensors = tiny_bert();
  const std::string name = "encoder.layer.0.output.dense.weight";
  tensors[name] = {4, 16};
  expect_refusal(weights_, safetensors(tensors), name + " has shape [4, 16], but config.json implies [8, 8]");
  tensors.erase(name);
  expect_refusal(weights_, safetensors(tensors), name + " is missing");
}

TEST_F(Pretrained, RefusesAFolderWithoutAllItsFiles) {
  fs::rename(root_ / weights_, root_ / "one.safetensors");
  EXPECT_THAT(error_of(root_), HasSubstr("no model.safetensors"));
  write(root_ / "pytorch_model.bin", "PK");
  EXPECT_THAT(error_of(root_), HasSubstr("save_pretrained"));
  const std::string index = "model.safetensors.index.json";
  expect_refusal(index, "[]", "not an index");
  expect_refusal(index, R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})",
                 "two.safetensors is missing");
  fs::remove(root_ / "config.json");
  EXPECT_THAT(error_of(root_), HasSubstr("config.json: No such file"));
}

TEST_F(Pretrained, RefusesABadConfig) {
  expect_refusal("config.json", "{", "not valid JSON");
  expect_refusal("config.json", "[]", "model_type is missing");
  for (const auto& [change, cause] : std::map<std::string, std::string>{
           {R"("model_type": "deepseek_v3")", R"(model_type "deepseek_v3" is not supported)"},
           {R"("model_type": "qwen3_moe", "num_key_value_heads": null, "mlp_only_layers": [0])",
            "mlp_only_layers [0] is not supported"},
           {R"("model_type": "qwen3_moe", "num_key_value_heads": null, "decoder_sparse_step": 2)",
            "decoder_sparse_step 2"},
           {R"("model_type": "mixtral", "num_key_value_heads": null, "num_experts_per_tok": 9)",
            "num_experts_per_tok 9"},
           {R"("model_type": "mixtral", "num_key_value_heads": null, "num_local_experts": 1024)",
            "num_local_experts 1024"},
           {R"("model_type": "granitemoe")", "hidden_size 8 is not supported"},
           {R"("hidden_act": "silu")", R"(hidden_act "silu" is not supported)"},
           {R"("position_embedding_type": "relative_key")", "position_embedding_type"},
           {R"("is_decoder": true)", "is_decoder"},
           {R"("num_hidden_layers": 513)", "num_hidden_layers 513 is not supported; the most is 512"},
           {R"("model_type": "qwen3", "num_hidden_layers": 9400)", "num_hidden_layers 9400"},
           {R"("num_attention_heads": 0)", "num_attention_heads has 0"},
           {R"("num_attention_heads": 3)", "not a multiple"},
           {R"("layer_norm_eps": "small")", "layer_norm_eps has the wrong type"},
           {R"("model_type": "resnet", "layer_type": "basic")", R"(layer_type "basic")"},
           {R"("model_type": "resnet", "depths": [1])", "differ in length"},
           {R"("quantization_config": {"quant_method": "gptq"})", "quantised weights"},
           {R"("model_type": "llama", "hidden_act": "gelu")", R"(hidden_act "gelu" is not supported)"},
           {R"("model_type": "llama", "rope_scaling": {"type": "dynamic"})",
            R"(type "dynamic" is not supported)"},
           {R"("model_type": "llama", "rope_parameters": {"rope_type": "yarn"})",
            R"(rope_type "yarn" is not)"},
           {R"("model_type": "llama", "rope_scaling": {"type": "linear"})", "factor is missing"},
           {R"("model_type": "llama", "rope_scaling": "llama3")", "rope_scaling has the wrong type"},
           {R"("model_type": "llama", "rope_theta": 0)", "rope_theta has 0"},
           {R"("model_type": "llama", "partial_rotary_factor": 0.5)", "partial_rotary_factor 0.5"},
           {R"("model_type": "llama", "num_key_value_heads": 3)", "multiple of num_key_value_heads"},
           {R"("model_type": "llama", "head_dim": 5)", "heads of size 5"},
           {R"("model_type": "gptj", "activation_function": "relu")", "activation_function"},
           {R"("model_type": "gptj", "rotary_dim": null)", "rotary_dim must be"}})
    expect_refusal("config.json", tiny_config(change), cause);
}

TEST_F(Pretrained, SeededWeightsNeedOnlyTheConfig) {
  fs::remove(root_ / weights_);
  EXPECT_THAT(error_of(root_), HasSubstr("--weights seeded"));
  EXPECT_EQ(open_model({.model = root_, .weights = records::WeightsKind::seeded})->weights_origin(),
            "synthetic");
}

TEST_F(Pretrained, ASlidingWindowIsRefusedOnlyWhereRequestsOutgrowIt) {
  const auto opens = [&](const std::string& keys, int input_tokens) {
    write(root_ / "config.json", tiny_config(keys + R"(, "num_key_value_heads": null, "sliding_window": 8)"));
    try {
      open_model({.model = root_,
                  .input_tokens = input_tokens,
                  .output_tokens = 2,
                  .weights = records::WeightsKind::seeded});
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("sliding_window of 8 tokens"));
      return false;
    }
    return true;
  };
  EXPECT_TRUE(opens(R"("model_type": "mistral")", 6));
  EXPECT_FALSE(opens(R"("model_type": "mistral")", 7));
  EXPECT_TRUE(opens(R"("model_type": "qwen2")", 7));
  EXPECT_FALSE(opens(R"("model_type": "qwen2", "use_sliding_window": true)", 7));
}

TEST_F(Pretrained, TakesAConfigWithAByteOrderMark) {
  write(root_ / "config.json", "\xEF\xBB\xBF" + tiny_config() + "\r\n");
  EXPECT_EQ(error_of(root_), "it opened");
}

TEST_F(Pretrained, EachCacheVariableOverridesTheLast) {
  const auto expect_cache = [&](const std::string& cache) {
    EXPECT_THAT(error_of("org/tiny"),
                AllOf(HasSubstr("hf download org/tiny"), HasSubstr((root_ / cache).string())));
    const fs::path snapshot = save_in_cache(root_ / cache);
    EXPECT_THAT(open_model({.model = "org/tiny"})->weights_origin(), HasSubstr(snapshot.string()));
  };
  expect_cache(".cache/huggingface/hub");
  setenv("XDG_CACHE_HOME", (root_ / "xdg").c_str(), 1);
  expect_cache("xdg/huggingface/hub");
  setenv("HF_HOME", (root_ / "home").c_str(), 1);
  expect_cache("home/hub");
  setenv("HF_HUB_CACHE", (root_ / "cache").c_str(), 1);
  expect_cache("cache");
}

TEST_F(Pretrained, ASnapshotWithoutWeightsIsNotCached) {
  fs::remove(save_in_cache(root_ / ".cache/huggingface/hub") / weights_);
  EXPECT_THAT(error_of("org/tiny"), HasSubstr("hf download org/tiny"));
}

TEST_F(Pretrained, ExplainsOtherNames) {
  EXPECT_THAT(error_of("resnet-50"), HasSubstr("did you mean 'resnet50'"));
  EXPECT_THAT(error_of("BERT_larg"), HasSubstr("did you mean 'bert-large'"));
  EXPECT_THAT(error_of("./absent"), HasSubstr("does not exist"));
  EXPECT_THAT(error_of(root_ / weights_), HasSubstr("give the folder"));
}

}  // namespace
}  // namespace hpinfer::models
