#include <fmt/format.h>
#include <gmock/gmock.h>

#include "inputs/text_lines.hpp"
#include "tests/inputs/scratch_files.hpp"

namespace hpinfer::inputs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* says_a = R"([{"content":"a","role":"user"}])";
constexpr const char* says_b = R"([{"content":"b","role":"user"}])";

TextLines parse_chats(std::string_view text) { return parse_text_lines("in.jsonl", text); }

std::vector<std::string> messages_in(std::string_view text) {
  std::vector<std::string> all;
  for (const TextSample& sample : parse_chats(text).samples) all.push_back(sample.messages);
  return all;
}

TEST(Chats, EachFormGivesTheSameMessagesInEachKindOfFile) {
  for (
      const char* form :
      {R"({{"messages": [{{"role": "user", "content": "{}"}}, {{"role": "assistant", "content": "x"}}]}})",
       R"([{{"role": "User", "content": "{}"}}])", R"({{"prompt": [{{"role": "user", "content": "{}"}}]}})",
       R"({{"conversation": [{{"role": "user", "content": "{}"}}]}})",
       R"({{"id": "q", "conversations": [{{"from": "human", "value": "{}", "markdown": null}}]}})",
       R"({{"url": "/v1/chat/completions", "body": {{"messages": [{{"role": "user", "content": "{}"}}]}}}})"}) {
    const std::string a = fmt::format(fmt::runtime(form), "a");
    const std::string b = fmt::format(fmt::runtime(form), "b");
    for (const char* file : {"{}\n{}", "\ufeff{}\r\r{}\r", "[{},{}]", "[\r\n {},\r\n {}\r\n]\r\n"}) {
      const std::string text = fmt::format(fmt::runtime(file), a, b);
      EXPECT_THAT(messages_in(text), ElementsAre(says_a, says_b)) << text;
    }
    const TextLines lines = parse_chats(a);
    EXPECT_TRUE(lines.samples[0].text.empty() && lines.samples[0].tokens.empty()) << a;
    EXPECT_TRUE(lines.other_keys.empty() && lines.warnings.empty()) << a;
  }
}

TEST(Chats, AnIndentedListOfMessagesIsOneChat) {
  EXPECT_THAT(messages_in("[\n {\"role\": \"user\", \"content\": \"a\"},\n {\"role\": \"assistant\"}\n]"),
              ElementsAre(says_a));
}

TEST(Chats, PartsAndToolsAreKeptAndTheRecordedAnswerIsNot) {
  const std::string sent = R"({"content":"é\n","role":"system"},)"
                           R"({"content":[{"text":"a","type":"text"}],"name":"n","role":"user"},)"
                           R"({"content":null,"role":"assistant","tool_calls":[{"id":"c"}]},)"
                           R"({"content":"7","role":"tool","tool_call_id":"c"})";
  const std::string answer = R"({"role": "assistant", "content": "x"})";
  EXPECT_THAT(messages_in(fmt::format("[{0}, {1}, {1}]", sent, answer)), ElementsAre('[' + sent + ']'));
}

TEST(Chats, TheSpeakersOfShareGpt) {
  for (const auto& [speaker, role] : {std::pair{"human", "user"},
                                      {"user", "user"},
                                      {"gpt", "assistant"},
                                      {"chatgpt", "assistant"},
                                      {"bing", "assistant"},
                                      {"bard", "assistant"},
                                      {"system", "system"}}) {
    EXPECT_THAT(messages_in(fmt::format(R"([{1}, {{"from": "{0}", "value": "a"}}, {1}])", speaker,
                                        R"({"from": "human", "value": "b"})")),
                ElementsAre(fmt::format(R"([{1},{{"content":"a","role":"{0}"}},{1}])", role,
                                        R"({"content":"b","role":"user"})")));
  }
}

TEST(Chats, APartOfAShareGptChatStartsWithTheUser) {
  EXPECT_THAT(messages_in(R"([{"from": "gpt", "value": "a"}, {"from": "human", "value": "b"}])"),
              ElementsAre(R"([{"content":"b","role":"user"}])"));
}

TEST(Chats, ThoseWithoutAUserAreLeftOutAndCounted) {
  const TextLines lines = parse_chats(R"([
    {"conversations": []},
    {"conversations": [{"from": "human", "value": "a"}], "label": 1},
    {"conversations": [{"from": "gpt", "value": "x"}]}])");
  ASSERT_EQ(lines.samples.size(), 1U);
  EXPECT_EQ(lines.samples[0].line, 3U);
  EXPECT_THAT(
      lines.warnings,
      ElementsAre("in.jsonl: chats without a turn of the user are left out: 2 of 3, the first on line 2"));
  EXPECT_THAT([] { parse_chats(R"({"messages": []})"); }, refuses("in.jsonl: none of its chats has a turn"));
}

TEST(Chats, ABatchFileGivesItsBodies) {
  const TextLines lines = parse_chats(
      R"({"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": {"model": "m", )"
      R"("messages": [{"role": "user", "content": "a"}], "max_completion_tokens": 9, "top_p": 0.5}})"
      "\n"
      R"({"url": "/v1/completions", "body": {"prompt": "b", "max_tokens": 3}, "note": 1})");
  ASSERT_EQ(lines.samples.size(), 2U);
  EXPECT_EQ(lines.samples[0].messages, says_a);
  EXPECT_EQ(lines.samples[0].output_tokens, 9);
  EXPECT_EQ(lines.samples[1].text, "b");
  EXPECT_THAT(lines.samples[1].messages, IsEmpty());
  EXPECT_EQ(lines.samples[1].output_tokens, 3);
  EXPECT_THAT(lines.other_keys, ElementsAre("note", "top_p"));
}

TEST(Chats, APromptIsKeptWhateverStandsBesideIt) {
  const TextLines lines = parse_chats(R"([
    {"role": "cook", "text": "p", "conversation": 17, "conversations": [1], "body": {}},
    {"prompt": "q", "messages": [{"role": "user", "content": "a"}]}])");
  ASSERT_EQ(lines.samples.size(), 2U);
  EXPECT_EQ(lines.samples[0].text + lines.samples[1].text, "pq");
  EXPECT_THAT(lines.samples[0].messages, IsEmpty());
  EXPECT_EQ(lines.samples[1].messages, says_a);
  EXPECT_THAT(lines.other_keys, ElementsAre("body", "conversation", "conversations", "role"));
}

TEST(Chats, ABadChatIsNamed) {
  for (const auto& [line, cause] :
       {std::pair{R"({"messages": "a"})", "the chat is a JSON string, not a list"},
        {R"({"messages": ["a"]})", "message 1 is not an object"},
        {R"({"messages": [{"content": "a"}]})", "message 1 has no role"},
        {R"([{"role": "assistant"}, {"role": "cook", "content": "a"}])", R"(message 2 has the role "cook")"},
        {R"([{"role": "user"}])", "the content of message 1 is neither"},
        {R"([{"from": "human", "value": 5}])", "the content of message 1 is neither"},
        {R"({"messages": [], "conversation": []})", "it has both messages and conversation"},
        {R"({"role": "user", "content": "a"})", "this is one message"},
        {R"({"url": "/v1/embeddings", "body": {"input": "a"}})",
         R"(this is a batch request for "/v1/embeddings")"}})
    EXPECT_THAT([text = fmt::format("{}\n{}", says_a, line)] { parse_chats(text); },
                refuses(fmt::format("in.jsonl:2: {}", cause)));
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_THAT([&] { parse_chats(R"([{"role": "user", "content": )" + deep + "}]"); },
              refuses("100 levels deep"));
}

TEST(Chats, AModelThatTakesIdsRefusesThem) {
  EXPECT_THAT(([] { parse_chats(says_a).require_tokens(10, 10); }),
              refuses("in.jsonl:1: this is a chat, and the model takes token ids; a chat can be sent only to "
                      "a server, with --protocol openai-chat"));
}

}  // namespace
}  // namespace hpinfer::inputs
