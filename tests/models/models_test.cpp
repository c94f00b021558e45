// The built-in models, their random numbers, and the sample pool.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "kernels/checksum.hpp"
#include "kernels/host/host_device.hpp"
#include "kernels/host/precision.hpp"
#include "kernels/random.hpp"
#include "kernels/routing.hpp"
#include "models/decoder.hpp"
#include "models/graph.hpp"
#include "models/language_model.hpp"
#include "models/sample_pool.hpp"
#include "records/errors.hpp"

namespace hpinfer::models {
namespace {

using kernels::random_key;

std::unique_ptr<Model> open(const std::string& name, std::int64_t seed = 1) {
  return open_model({.model = name, .seed = seed});
}

// The counts of torchvision's resnet50 and of transformers' BertForQuestionAnswering.
TEST(Models, HaveThePublishedParameterCounts) {
  EXPECT_EQ(open("resnet50")->parameters(), 25'557'032);
  EXPECT_EQ(open("bert-mini")->parameters(), 11'105'282);
  EXPECT_EQ(open("bert-base")->parameters(), 108'893'186);
  EXPECT_EQ(open("bert-large")->parameters(), 334'094'338);
  EXPECT_EQ(open("delay")->parameters(), 0);
}

TEST(Models, ResNetHasThePublishedOperationCount) {
  const auto model = open("resnet50");
  EXPECT_EQ(model->max_input_bytes(), 150'528U);
  EXPECT_EQ(model->output_floats(150'528), 1000U);
  EXPECT_NEAR(model->flops(150'528), 2 * 4.089e9, 1e6);
}

TEST(Models, BertFollowsTheTransformerFormula) {
  const auto model = open("bert-large");
  constexpr double width = 1024;
  for (const int tokens : {1, 170, 384}) {
    const double per_token = 24 * (24 * width * width + 4 * tokens * width) + 4 * width;
    EXPECT_EQ(model->flops(4 * tokens), tokens * per_token);
    EXPECT_EQ(model->output_floats(4 * tokens), 2U * tokens);
  }
}

struct PublicShape {
  const char* name;
  std::int64_t parameters;  ///< of the checkpoint on the Hugging Face hub
  double layers, width, kv_width, inner_matrices, inner_width, vocabulary;
  std::vector<int> splits;
};

TEST(LanguageModels, HaveThePublicCounts) {
  const std::vector<int> eight{1, 2, 4, 8};
  for (const PublicShape& shape :
       {PublicShape{"gptj-6b", 6'050'882'784, 28, 4096, 4096, 2, 16384, 50400, {1, 2, 4, 8, 16}},
        PublicShape{"llama2-7b", 6'738'415'616, 32, 4096, 4096, 3, 11008, 32000, {1, 2, 4, 8, 16, 32}},
        PublicShape{"llama2-70b", 68'976'648'192, 80, 8192, 1024, 3, 28672, 32000, eight},
        PublicShape{"llama3.1-8b", 8'030'261'248, 32, 4096, 1024, 3, 14336, 128256, eight},
        PublicShape{"llama3.1-70b", 70'553'706'496, 80, 8192, 1024, 3, 28672, 128256, eight},
        PublicShape{"llama3.1-405b", 405'853'388'800, 126, 16384, 1024, 3, 53248, 128256, eight}}) {
    SCOPED_TRACE(shape.name);
    const auto model = open(shape.name);
    const Decoder& decoder = *model->decoder();
    EXPECT_EQ(model->parameters(), shape.parameters);
    EXPECT_EQ(decoder.splits(), shape.splits);
    const double body = 2 * shape.layers * shape.width *
                        (2 * shape.width + 2 * shape.kv_width + shape.inner_matrices * shape.inner_width);
    const double per_pair = 4 * shape.layers * shape.width;
    const double table = shape.width * shape.vocabulary;
    EXPECT_EQ(decoder.flops(0, 3, false), 3 * body + (1 + 2 + 3) * per_pair);
    EXPECT_EQ(decoder.flops(999, 1, true), body + 1000 * per_pair + 2 * table);
    EXPECT_EQ(decoder.request_flops(9, 3),
              decoder.flops(0, 9, true) + decoder.flops(9, 1, true) + decoder.flops(10, 1, true));
    const double read = 2 * (static_cast<double>(shape.parameters) - table);
    EXPECT_EQ(decoder.step_reads(kernels::DataType::bf16, {}).weights, read);
    const StepReads quarter = decoder.step_reads(kernels::DataType::bf16, layout_of(4));
    EXPECT_NEAR(quarter.weights / read, 0.25, 1e-4);
    EXPECT_EQ(quarter.cached_token, shape.layers * shape.kv_width);
  }
  EXPECT_NEAR(open("llama-tiny")->parameters(), 20e6, 1e6);
}

struct PublicMixture {
  const char* name;
  std::int64_t parameters;  ///< of the checkpoint on the Hugging Face hub
  double active_billions;   ///< as its makers give them, with both embeddings
  double width, vocabulary;
};

TEST(LanguageModels, CountOnlyTheExpertsThatATokenUses) {
  for (const PublicMixture& shape : {PublicMixture{"mixtral-8x7b", 46'702'792'704, 12.88, 4096, 32000},
                                     PublicMixture{"qwen3-30b-a3b", 30'532'122'624, 3.35, 2048, 151'936},
                                     PublicMixture{"qwen3-235b-a22b", 235'093'634'560, 22.19, 4096, 151'936},
                                     PublicMixture{"qwen3-32b", 32'762'123'264, 32.76, 5120, 151'936}}) {
    SCOPED_TRACE(shape.name);
    const auto model = open(shape.name);
    EXPECT_EQ(model->parameters(), shape.parameters);
    // The first token attends to itself alone, and the embedding is read and not multiplied.
    const double multiplied = model->decoder()->flops(0, 1, true) / 2;
    EXPECT_NEAR((multiplied + shape.width * shape.vocabulary) / 1e9, shape.active_billions, 0.007);
  }
}

TEST(LanguageModels, HoldEachLayersWeightsOnceOverTheRanksOfALayout) {
  const auto model = open("moe-tiny");
  const auto products = [&](const ParallelLayout& layout) {
    std::array<std::size_t, 2> dense_and_experts{};
    for (const Graph graph = model->decoder()->shard_graph(layout, 1); const Node& node : graph.nodes) {
      if (node.name.ends_with("qkv") && layout.expert.is_first())
        dense_and_experts[0] += weight_count(node.op);
      if (node.name.ends_with("experts")) dense_and_experts[1] += weight_count(node.op);
    }
    return dense_and_experts;
  };
  std::array<std::size_t, 2> all{};
  const ParallelLayout layout = layout_of(2, 4, 3);
  for (int place = 0; place < layout.ranks(); ++place)
    std::ranges::transform(all, products(layout.at(place)), all.begin(), std::plus());
  EXPECT_THAT(all, testing::ElementsAre(4 * 512 * (16 + 2 * 8) * 32, 4 * 16 * 3 * 512 * 256));
  for (const ParallelLayout& bad : {layout_of(3), layout_of(1, 3), layout_of(1, 1, 5)})
    EXPECT_THROW(std::ignore = model->decoder()->shard_graph(bad, 1), std::invalid_argument);
}

/// The share of 4,096 tokens that pick each expert of the first layer, the most popular first.
std::vector<double> popularity(records::Routing routing) {
  const Graph graph = open_model({.model = "qwen3-30b-a3b", .routing = routing})->graph();
  const auto& route = graph.first<kernels::Route>();
  std::vector<double> shares(route.experts);
  std::vector<int> experts(route.experts);
  std::iota(experts.begin(), experts.end(), 0);
  for (int position = 0; position < 4096; ++position) {
    const kernels::RandomKey token = kernels::token_draws(route.draw_key, 7, position);
    std::ranges::nth_element(experts, experts.begin() + route.top_k, {}, [&](int expert) {
      return kernels::draw_ticket(token, expert, route.draw_costs[expert]);
    });
    for (const int expert : std::span(experts).first(route.top_k)) shares[expert] += 1.0 / 4096;
  }
  std::ranges::sort(shares, std::greater());
  return shares;
}

TEST(Routing, IsEvenWhenBalancedAndAPowerLawWhenSkewed) {
  EXPECT_THAT(popularity(records::Routing::balanced), testing::Each(testing::DoubleNear(8.0 / 128, 0.015)));
  const std::vector<double> skewed = popularity(records::Routing::skewed);
  EXPECT_NEAR(std::log(skewed[7] / skewed[63]) / std::log(8), 1.2, 0.1);
}

TEST(LanguageModels, HaveMlperfsNamesAndBounds) {
  const auto bounds = [](const char* name, bool interactive) {
    const load::Bounds found = open(name)->decoder()->bounds(interactive).value();
    return std::array{found.latency_ms.value_or(0), found.ttft_ms.value_or(0), found.tpot_ms.value_or(0)};
  };
  using testing::ElementsAre;
  EXPECT_THAT(bounds("gptj", false), ElementsAre(20'000, 0, 0));
  EXPECT_FALSE(open("gptj-6b")->decoder()->bounds(true));
  EXPECT_THAT(bounds("llama3_1-8b", false), ElementsAre(0, 2000, 100));
  EXPECT_THAT(bounds("llama3.1-8b", true), ElementsAre(0, 500, 30));
  for (const char* name : {"llama2-7b", "llama2-70b", "llama3.1-70b", "llama-tiny"}) {
    EXPECT_THAT(bounds(name, false), ElementsAre(0, 2000, 200));
    EXPECT_THAT(bounds(name, true), ElementsAre(0, 450, 40));
  }
}

TEST(LanguageModels, TakeFixedLengthsWithinTheirContext) {
  const auto with = [](std::optional<int> input, std::optional<int> output) {
    return open_model({.model = "llama-tiny", .input_tokens = input, .output_tokens = output});
  };
  const auto lengths = [](const std::vector<std::byte>& bytes) {
    const TextRequest request(bytes);
    return std::tuple<int, int, int>(request.prompt.size(), request.output_tokens, request.forced.size());
  };
  EXPECT_EQ(lengths(with(2048, 2048)->sample(5)), std::tuple(2048, 2048, 0));
  EXPECT_EQ(lengths(with(2048, 2048)->check_samples()[1]), std::tuple(62, 4, 4));
  EXPECT_EQ(lengths(with(7, 3)->check_samples()[1]), std::tuple(7, 3, 3));
  EXPECT_EQ(with(7, 3)->check_samples()[1].size(), with(7, 3)->max_input_bytes());
  EXPECT_EQ(lengths(with(4094, {})->sample(0)), std::tuple(4094, 2, 0));
  EXPECT_EQ(with({}, 4090)->decoder()->longest_request_tokens(), 4096);
  EXPECT_THROW(with(2048, 2049), records::InputError);
  EXPECT_THROW(with(4095, {}), records::InputError);
  EXPECT_THROW(with({}, 4096), records::InputError);
  EXPECT_THROW(with(INT32_MAX, INT32_MAX), records::InputError);
}

TEST(LanguageModels, OtherBytesAreNoRequest) {
  using Words = std::vector<std::int32_t>;
  const auto prompt = [](const Words& words) {
    return TextRequest(std::as_bytes(std::span(words))).prompt.size();
  };
  EXPECT_EQ(prompt({2, 1, 8, 9}), 1U);
  for (const Words& words :
       {Words{}, Words{2, 0}, Words{0, 0, 9}, Words{2, -1, 9}, Words{2, 1, 9}, Words{1, 2, 7, 8, 9}})
    EXPECT_THROW(prompt(words), std::runtime_error);
}

TEST(Models, EveryOneChecksumsWhatItReads) {
  for (const BuiltinModel& builtin : builtin_models()) {
    const Graph graph = open(builtin.name)->graph();
    EXPECT_EQ(4U * std::get<kernels::Checksum>(graph[checksum_tensor].op).words_per_row, graph.row_bytes);
    EXPECT_EQ(graph[checksum_tensor].input, request_tensor);
    EXPECT_EQ(graph[1].input, builtin.name == "delay" ? no_tensor : request_tensor);
  }
}

TEST(Models, NamesTakeAnyLetterCase) {
  EXPECT_EQ(open("BERT-Large")->parameters(), open("bert-large")->parameters());
}

std::vector<kernels::Weights> some_weights(std::int64_t seed) {
  const Graph bert = open("bert-base", seed)->graph();
  const Graph resnet = open("resnet50", seed)->graph();
  const auto& stem = std::get<kernels::ImageConv>(resnet[1].op).conv;
  return {std::get<kernels::Embed>(bert[1].op).positions, std::get<kernels::Linear>(bert[2].op).bias,
          stem.weight, stem.bias};
}

TEST(Weights, AreTheSameHoweverTheyAreRead) {
  for (const kernels::Weights& weights : some_weights(1)) {
    std::vector<float> pieces(weights.count);
    for (std::int64_t first = 0; first < weights.count; first += 37)
      weights.read(first,
                   std::span(pieces).subspan(first, std::min<std::int64_t>(37, weights.count - first)));
    EXPECT_TRUE(pieces == kernels::read_weights(weights));
  }
}

/// The first and last element of each block, made as a device would, against `read`.
void expect_seeded_as_read(const kernels::Weights& weights) {
  std::int64_t first = 0;
  for (const kernels::SeededBlock& block : weights.seeded) {
    for (const std::int64_t place :
         {std::int64_t{0}, block.rows * block.columns / 3, block.rows * block.columns - 1}) {
      float value = 0;
      weights.read(first + place, {&value, 1});
      const std::uint32_t index =
          block.first_index + place / block.columns * block.row_stride + place % block.columns;
      EXPECT_NEAR(value, block.mean + block.deviation * kernels::random_bell(block.key, index),
                  1e-4 * block.deviation);
    }
    first += block.rows * block.columns;
  }
  EXPECT_EQ(first, weights.count);
}

TEST(Weights, ADeviceCanMakeAllOfALanguageModelsShard) {
  for (const char* name : {"gptj-6b", "llama3.1-70b"}) {
    const Graph graph = open(name)->decoder()->shard_graph({.tensor = {3, 4}}, 1);
    expect_seeded_as_read(graph.first<kernels::TokenEmbed>().words);
    for (const Node& node : graph.nodes) {
      const auto* linear = std::get_if<kernels::Linear>(&node.op);
      if (linear == nullptr) continue;
      expect_seeded_as_read(linear->weight);
      expect_seeded_as_read(linear->bias);
    }
  }
}

TEST(Weights, ADeviceCanMakeItsExpertsHoweverTheyAreStored) {
  for (const Family family : {Family::qwen3_moe, Family::granitemoe}) {
    DecoderConfig config = moe_tiny;
    config.family = family;
    config.multipliers = {.embedding = 12, .branch = 0.22F};
    const Graph graph =
        make_language_model(config, tiny_workload, {})->decoder()->shard_graph({{1, 2}, {3, 4}}, 1);
    expect_seeded_as_read(graph.first<kernels::TokenEmbed>().words);
    for (const kernels::Expert& expert : graph.first<kernels::Experts>().experts) {
      expect_seeded_as_read(expert.gate_up);
      expect_seeded_as_read(expert.down);
    }
  }
}

TEST(Weights, FollowTheSeed) {
  const auto values = [](std::int64_t seed) { return kernels::read_weights(some_weights(seed)[2]); };
  EXPECT_TRUE(values(1) == values(1));
  EXPECT_FALSE(values(1) == values(2));
}

TEST(Random, IsBellShapedAndUncorrelated) {
  constexpr int count = 200'000;
  const auto mean_of = [](const auto& term) {
    double sum = 0;
    for (std::uint32_t index = 0; index < count; ++index) sum += term(index);
    return sum / count;
  };
  const auto a = [key = random_key(1, "a")](std::uint32_t index) { return kernels::random_bell(key, index); };
  const auto b = [key = random_key(1, "b")](std::uint32_t index) { return kernels::random_bell(key, index); };
  const double noise = 4 / std::sqrt(count);
  EXPECT_NEAR(mean_of(a), 0, noise);
  EXPECT_NEAR(mean_of([&](auto i) { return a(i) * a(i); }), 1, 2 * noise);
  // The kurtosis of a sum of n uniform variables is 3 - 1.2 / n.
  EXPECT_NEAR(mean_of([&](auto i) { return std::pow(a(i), 4); }), 2.7, 10 * noise);
  EXPECT_NEAR(mean_of([&](auto i) { return a(i) * b(i); }), 0, noise);
  for (const int lag : {1, 2, 1024, 65536})
    EXPECT_NEAR(mean_of([&](auto i) { return a(i) * a(i + lag); }), 0, noise);
}

class Pool : public testing::Test {
 protected:
  std::unique_ptr<kernels::Device> device_ = kernels::open_host(1);
};

TEST_F(Pool, TextAverages170TokensOverAnyRun) {
  for (const int seed : {1, 2, 3}) {
    const SamplePool pool(*open("bert-large", seed), *device_);
    const auto mean_tokens = [&](int first, int count) {
      return pool.run(first, count).size() / (4.0 * count);
    };
    EXPECT_NEAR(mean_tokens(0, pool.size()), 170, 1);
    for (int first = 0; first + 32 <= pool.size(); ++first) ASSERT_NEAR(mean_tokens(first, 32), 170, 20);
    std::uint32_t longest = 0;
    for (int index = 0; index < pool.size(); ++index) longest = std::max(longest, pool[index].bytes / 4);
    EXPECT_THAT(longest, testing::AllOf(testing::Gt(370), testing::Le(384)));
  }
}

TEST_F(Pool, PromptsAndOutputsHaveTheirMeansOverAnyRun) {
  struct Lengths {
    const char* name;
    double prompt, longest_prompt, output, longest_output;
  };
  for (const Lengths& wanted :
       {Lengths{"llama3.1-8b", 800, 2048, 128, 128}, Lengths{"llama2-70b", 225, 1024, 294, 1024},
        Lengths{"gptj-6b", 950, 1919, 69, 128}, Lengths{"llama-tiny", 64, 160, 16, 16}}) {
    SCOPED_TRACE(wanted.name);
    const auto model = open(wanted.name);
    const SamplePool pool(*model, *device_);
    std::vector<double> prompts;
    std::vector<double> outputs;
    for (int index = 0; index < pool.size(); ++index) {
      const TextRequest request(pool.run(index, 1));
      prompts.push_back(static_cast<double>(request.prompt.size()));
      outputs.push_back(request.output_tokens);
      ASSERT_EQ(request.forced.size(), pool[index].check_sample < 0 ? 0U : 4U);
      ASSERT_EQ(pool[index].flops,
                model->decoder()->request_flops(request.prompt.size(), request.output_tokens));
    }
    const auto expect_lengths = [](const std::vector<double>& lengths, double mean, double longest) {
      EXPECT_NEAR(std::reduce(lengths.begin(), lengths.end()) / lengths.size(), mean, 0.01 * mean);
      for (auto first = lengths.begin(); lengths.end() - first >= 32; ++first)
        ASSERT_NEAR(std::reduce(first, first + 32) / 32, mean, 0.3 * mean);
      EXPECT_THAT(std::ranges::max(lengths),
                  testing::AllOf(testing::Gt(0.97 * longest), testing::Le(longest)));
      EXPECT_GE(std::ranges::min(lengths), 2);
    };
    expect_lengths(prompts, wanted.prompt, wanted.longest_prompt);
    expect_lengths(outputs, wanted.output, wanted.longest_output);
    EXPECT_NEAR(model->decoder()->typical_request_tokens(), wanted.prompt + wanted.output, 1);
    EXPECT_EQ(model->decoder()->longest_request_tokens(), wanted.longest_prompt + wanted.longest_output);
  }
}

TEST_F(Pool, DescribesItsBytesAndMixesInEveryProbe) {
  const auto model = open("bert-base");
  const auto check_samples = model->check_samples();
  const SamplePool pool(*model, *device_);
  EXPECT_EQ(pool[0].check_sample, 0);
  std::set<int> seen;
  std::set<int> places;
  for (int index = 0; index < pool.size(); ++index) {
    const SamplePool::Entry& entry = pool[index];
    const auto expected =
        entry.check_sample < 0 ? model->sample(index) : check_samples.at(entry.check_sample);
    ASSERT_TRUE(std::ranges::equal(pool.run(index, 1), expected));
    EXPECT_EQ(entry.checksum, kernels::checksum(expected));
    EXPECT_EQ(entry.flops, model->flops(expected.size()));
    if (entry.check_sample < 0) continue;
    EXPECT_EQ(entry.output_floats, 2U * 64);
    seen.insert(entry.check_sample);
    places.insert(index % 32);
  }
  EXPECT_EQ(seen.size(), 4U);
  EXPECT_EQ(places.size(), 32U);
}

TEST_F(Pool, ImagesAllDiffer) {
  const SamplePool pool(*open("resnet50"), *device_);
  std::set<std::uint64_t> checksums;
  std::size_t ordinary = 0;
  for (int index = 0; index < pool.size(); ++index) {
    checksums.insert(pool[index].checksum);
    ordinary += pool[index].check_sample < 0 ? 1 : 0;
  }
  EXPECT_EQ(checksums.size(), ordinary + 4);
}

TEST_F(Pool, ShrinksForLargePayloadsButKeepsOne) {
  const auto needed = [](std::int64_t payload) {
    return SamplePool::bytes_needed(*open_model({.model = "delay", .payload_bytes = payload}));
  };
  EXPECT_EQ(needed(1024), 1024U * 1024);
  EXPECT_EQ(needed(100'000'000), 200'000'000U);
  EXPECT_EQ(needed(300'000'000), 300'000'000U);
}

}  // namespace
}  // namespace hpinfer::models
