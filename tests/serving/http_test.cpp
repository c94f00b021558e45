// The parts of the HTTP client that need no server. tests/system runs it against real ones.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "records/errors.hpp"
#include "serving/http/completion.hpp"
#include "serving/http/json_text.hpp"
#include "serving/http/server_shares.hpp"
#include "serving/http/server_timing.hpp"
#include "serving/http/tensor_codec.hpp"

namespace hpinfer::serving::http {
namespace {

using testing::ElementsAre;
using testing::Pair;
using Events = std::vector<std::pair<std::string, std::string>>;

template <class Action>
std::string failure_of(const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return failure.kind;
  }
  return "none";
}

Events events_of(const std::vector<std::string>& pieces) {
  Events events;
  const auto keep = [&](std::string_view type, std::string_view data) { events.emplace_back(type, data); };
  EventStream stream;
  for (const std::string& piece : pieces) stream.feed(piece, keep);
  stream.finish(keep);
  return events;
}

TEST(EventStream, GivesTheSameEventsWhereverTheBytesAreCut) {
  const std::string text =
      "\ufeffdata: é\r\ndata:  two\r\n\r\n: note\n\nevent: ping\rdata\r\rid: 4\nerror: bad\n\ndata:last";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    EXPECT_THAT(events_of({text.substr(0, cut), text.substr(cut)}),
                ElementsAre(Pair("", "é\n two"), Pair("ping", ""), Pair("error", "bad"), Pair("", "last")))
        << cut;
  }
}

TEST(EventStream, RefusesAnEndlessEvent) {
  const std::string line = "data: " + std::string(1000, 'x') + '\n';
  EXPECT_EQ(failure_of([&] { events_of(std::vector(1100, line)); }), "oversized");
  EXPECT_EQ(events_of(std::vector(1100, line + '\n')).size(), 1100);
}

TEST(Reply, TakesTheWordsThatJsonLacksButOnlyOutsideText) {
  const TensorReply reply = read_tf_serving(R"({"outputs": {"N\"aN": [NaN, Infinity, -Infinity, 2]}})");
  EXPECT_EQ(reply.outputs.at(0).name, "N\"aN");
  EXPECT_THAT(reply.outputs[0].values, ElementsAre(testing::IsNan(), INFINITY, -INFINITY, 2));
}

TEST(Reply, IsRefusedIfItWouldStallTheClient) {
  const std::string deep = R"({"outputs":)" + std::string(100'000, '[') + std::string(100'000, ']') + '}';
  std::string wide = R"({"outputs":[1])";
  for (int member = 0; member < 5000; ++member) wide += ",\"" + std::to_string(member) + "\":0";
  for (const std::string& body : {deep, wide + '}', std::string("]]:")})
    EXPECT_EQ(failure_of([&] { read_tf_serving(body); }), "malformed");
}

TEST(Completion, EventsThatDifferOnlyInTheirTextAreReadAsAnyOther) {
  const auto read = [](const std::vector<std::string>& deltas) {
    CompletionReader reader;
    for (const std::string& delta : deltas)
      reader.feed(R"(data: {"choices":[{"delta":{)" + delta + "}}]}\n\n", 0);
    reader.feed(R"(data: {"usage":{"completion_tokens":9}})"
                "\n\ndata: [DONE]\n\n",
                0);
    const CompletionReply reply = reader.finish("", 0);
    return std::pair(reply.text, reply.text_bytes);
  };
  EXPECT_EQ(read({R"("reasoning":"hm")", R"("reasoning":"well")", R"("content":"a")", R"("content":"b c")",
                  R"("content":"\"\n")", R"("content":"\u00e9")", R"("content":"é")",
                  R"("content":"content")", R"("content":"")"}),
            std::pair(std::string("ab c\"\néécontent"), std::size_t{23}));
  // It starts and ends like the first, and has another member between.
  EXPECT_EQ(read({R"("content":"a")", R"("content":"b","reasoning":"cd")"}),
            std::pair(std::string("ab"), std::size_t{4}));
  EXPECT_THROW(read({R"("content":"a")", R"("content":"b\")"}), Failure);
  EXPECT_THROW(read({R"("content":"a")", "\"content\":\"\xff\""}), Failure);
}

TEST(Completion, TimesRunFromTheFirstTextToTheLastChoice) {
  CompletionReader reader;
  reader.feed("data: {\"choices\":[]}\n\ndata: {\"choices\":[{\"te", 10);
  reader.feed("xt\":\"a\"}]}\n\n", 20);
  reader.feed("data: {\"choices\":[{\"text\":\"bc\",\"finish_reason\":\"length\"}]}\n\n", 30);
  reader.feed("data: {\"choices\":[],\"usage\":{\"completion_tokens\":5,\"prompt_tokens\":7}}\n\n", 40);
  const CompletionReply reply = reader.finish("", 50);
  EXPECT_EQ(std::tuple(reply.times.first_token_ns, reply.times.last_token_ns, *reply.input_tokens,
                       reply.output_tokens, reply.text),
            std::tuple(20, 30, 7, 5, "abc"));
}

TEST(Kserve, RepliesMustHoldWhatTheyDeclare) {
  const std::string json =
      R"({"outputs":[{"shape":[2],"datatype":"INT8","parameters":{"binary_data_size":2}}]})";
  const std::string length = std::to_string(json.size());
  EXPECT_THAT(read_kserve(json + "\x05\xff", length).outputs.at(0).values, ElementsAre(5, -1));
  EXPECT_EQ(failure_of([&] { read_kserve(json + "\x05", length); }), "malformed");
  EXPECT_EQ(failure_of([&] { read_kserve(json + "\x05\xff", "999"); }), "malformed");
  EXPECT_EQ(failure_of([&] { read_kserve(R"({"outputs":[{"shape":[3],"data":[1,2]}]})", {}); }), "malformed");
  EXPECT_EQ(failure_of([&] { read_kserve(R"({"outputs":[{"shape":[-1,-2],"data":[1]}]})", {}); }),
            "malformed");
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_EQ(failure_of([&] { read_kserve(R"({"outputs":[{"shape":[0],"data":)" + deep + "}]}", {}); }),
            "malformed");
}

TEST(TfServing, RowsJoinByNameAndMayHoldNan) {
  const TensorReply reply =
      read_tf_serving(R"({"predictions":[{"NaN":[1,-Infinity],"s":"a\"NaN"},{"NaN":[NaN,4],"s":"b"}]})");
  ASSERT_EQ(reply.outputs.size(), 2);
  EXPECT_EQ(reply.outputs[0].name, "NaN");
  EXPECT_THAT(reply.outputs[0].values, ElementsAre(1, -INFINITY, testing::IsNan(), 4));
  EXPECT_EQ(reply.outputs[1].elements, 2);
}

TEST(JsonText, Base64IsThatOfRfc4648) {
  std::string data;
  for (const char* text : {"", "f", "fo", "foo", "foobar", "\xff\xfe"}) append_string(data, text);
  std::string json;
  append_json(json, data, Element::bytes, Shape{2, 3}, Strings::base64);
  EXPECT_EQ(json, R"([["","Zg==","Zm8="],["Zm9v","Zm9vYmFy","//4="]])");
}

TEST(Tensors, SpecsReadBackAsTheyAreWritten) {
  EXPECT_EQ(describe(parse_specs("input:0:fp16:-1x3,b:BYTES:1")), "input:0:FP16:-1x3,b:BYTES:1");
  for (const char* bad :
       {"a", "a:FP32", ":FP32:1", "a:float:1", "a:FP32:", "a:FP32:0", "a:FP32:-2", "a:FP32:1x", "a:FP32:1,"})
    EXPECT_THROW(parse_specs(bad), records::InputError) << bad;
}

TEST(ServerTiming, OnlyInferenceCounts) {
  EXPECT_EQ(inference_ms(R"(db;dur=2, infer;desc="GPU 0";dur=12.5)"), 12.5);
  for (const char* other :
       {"", "db;dur=2", "infer;desc=x, db;dur=2", "infer;dur=", "infer;dur=-1", "infer;dur=nan"})
    EXPECT_EQ(inference_ms(other), std::nullopt) << other;
}

TEST(Access, HidesAnyTellingPartOfTheToken) {
  setenv(Access::token_variable, "sk-abcdefgh/ijklmnopq\r\n", 1);
  const Access access;
  unsetenv(Access::token_variable);
  EXPECT_EQ(access.authorization(), "Authorization: Bearer sk-abcdefgh/ijklmnopq");
  EXPECT_EQ(access.quote("bad\n key sk-abcdefgh/ijklmnopq."), "bad key [token].");
  EXPECT_EQ(access.quote("sk-abcdefgh\\/ijklmnopq or sk-abcde***"), "[token]\\[token] or [token]***");
}

TEST(Links, EveryServerGetsAnEqualShareAndEveryRankOneServerOrItsOwn) {
  for (int ranks = 1; ranks <= 7; ++ranks) {
    for (int servers = 1; servers <= 7; ++servers) {
      std::vector<double> shares(servers);
      std::vector<int> slots(servers);
      for (int rank = 0; rank < ranks; ++rank) {
        const std::vector<ServerShare> links = server_shares(rank, ranks, servers, 11);
        EXPECT_THAT(links.size(), testing::AllOf(testing::Ge(1), testing::Le((servers + ranks - 1) / ranks)));
        for (const ServerShare& link : links) {
          shares.at(link.server) += link.load_share;
          slots.at(link.server) += link.slots;
        }
      }
      EXPECT_THAT(shares, testing::Each(testing::DoubleNear(1.0 / servers, 1e-12)));
      EXPECT_EQ(std::reduce(slots.begin(), slots.end()), 11);
      EXPECT_LE(std::ranges::max(slots) - std::ranges::min(slots), 1);
    }
  }
}

}  // namespace
}  // namespace hpinfer::serving::http
