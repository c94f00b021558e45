// The traces here are made up, in the published layouts.
#include "inputs/trace.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <tuple>

#include "inputs/line_stream.hpp"
#include "inputs/trace_summary.hpp"
#include "tests/inputs/scratch_files.hpp"

namespace hpinfer::inputs {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::FieldsAre;
using testing::IsEmpty;

constexpr const char* burstgpt_trace =
    "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
    "2,ChatGPT,0,0,0,API log\n"
    "10,GPT-4,100,30,130,Conversation log\n"
    "12,ChatGPT,50,0,50,API log\n"
    "14,ChatGPT,900,2,902,API log\n"
    "17,ChatGPT,20,40,60,API log\n";

class Traces : public ScratchFiles {
 protected:
  using Request = std::tuple<double, int, int>;

  std::vector<Request> read(const std::string& text) {
    TraceReader reader(write("trace", text));
    std::vector<Request> all;
    while (const auto line = reader.next())
      all.emplace_back(line->time_s, line->input_tokens, line->output_tokens);
    return all;
  }

  double second_time(const std::string& text) { return std::get<0>(read(text).at(1)); }

  /// Summaries are cached by their path, so each gets its own.
  const TraceSummary& summary(const std::string& text, const LengthLimits& limits = {}) {
    static int files = 0;
    return summary_of_trace(write(fmt::format("trace{}", ++files), text), limits);
  }

  void expect_refusal(const std::string& text, const std::string& cause) {
    EXPECT_THAT([&] { read(text); }, refuses(cause)) << text;
  }
};

TEST_F(Traces, AzureOfBothYears) {
  const std::string header = "TIMESTAMP,ContextTokens,GeneratedTokens\n";
  EXPECT_THAT(read(header + "2031-12-31 23:59:59.9999999,70,8\n2032-01-01 00:00:00.0000002,9,10\n"),
              ElementsAre(Request{0, 70, 8}, Request{3e-7, 9, 10}));
  EXPECT_THAT(read(header + "2032-02-28 00:00:00.250000+00:00,1,2\n2032-03-01 00:00:00+00:00,3,4\n"),
              ElementsAre(Request{0, 1, 2}, Request{172'799.75, 3, 4}));
}

TEST_F(Traces, BurstGptCountsSecondsFromItsFirstRequest) {
  TraceReader reader(write("trace", burstgpt_trace));
  EXPECT_TRUE(reader.has_lengths());
  for (const auto& [expected, is_request] : {std::pair{TraceLine{2, 0, 0, 0}, false},
                                             {{3, 0, 100, 30}, true},
                                             {{4, 2, 50, 0}, false},
                                             {{5, 4, 900, 2}, true}}) {
    EXPECT_EQ(reader.next(), expected);
    EXPECT_EQ(reader.is_request(expected), is_request);
  }
  EXPECT_THAT(
      read("Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
           "5000000.0,ab-12,9,GPT-4,5,6,11,Conversation log\n5000003.0,,1,ChatGPT,7,8,15,API log\n"),
      ElementsAre(Request{0, 5, 6}, Request{3, 7, 8}));
}

TEST_F(Traces, MooncakeCountsMilliseconds) {
  const std::string text = R"({"timestamp": 40, "input_length": 600, "output_length": 5, "hash_ids": [0, 1]})"
                           "\n"
                           R"({"timestamp": 1290, "input_length": 7, "output_length": 8, "hash_ids": [2]})";
  EXPECT_THAT(read(text), ElementsAre(Request{0, 600, 5}, Request{1.25, 7, 8}));
  EXPECT_THAT(summary(text).warnings,
              ElementsAre(EndsWith("prefixes that its requests share are not replayed")));
}

TEST_F(Traces, ReadAlikeHoweverTheyWereSaved) {
  const std::string clean = "time_s,input_tokens,output_tokens\n0,1000,7\n1.125,2,3\n";
  for (const char* text :
       {"\ufefftime_s,input_tokens,output_tokens\r\n0,1000,7\r\n\r\n1.125,2,3",
        "time_s,input_tokens,output_tokens\r0,1000,7\r1.125,2,3\r",
        "Site log, May\n,,,\n,Output Tokens, Time (ms) ,\"InputTokens\",\n0, 7.0,500 "
        ",\"1000\",\n,,,\n1,3,1625,2,\n",
        "sep=;\ntime_s;prompt_tokens;completion_tokens\n0,5;1000;7,0\n1,625;2;3\n",
        "time_s\tisl\tosl\n1.000\t1e3\t7\n# a pause\n2.125\t2\t3\n",
        "# time_us,input_len,output_len\n-1.0e+05,1000,7\n1.025e+06,2,3\n",
        "time_s,note,input_tokens,output_tokens\n0,\"a, \"\"b\"\"\n\n5,c\",1000,7\n1.125,# 5\" disk,2,3\n",
        "time_s,isl,osl\n0,1000,7\n\ufefftime_s,isl,osl\n1.125,2,3\n",
        "time,isl,osl\n2031/1/2 3:04:05 UTC,1000,7\n2031-01-02T08:34:06.125+05:30,2,3\n",
        "\ufeff{\"time_s\": 0, \"isl\": 1000, \"osl\": 7.0}\r\n\r\n{\"osl\": \"3\", \"isl\": 2, \"x\": "
        "{\"isl\": 9}, \"time_s\": 1.125}",
        "{\"time\": \"2031-01-02T00:00:00Z\", \"isl\": 1000, \"osl\": 7}\n{\"time\": "
        "\"2031-01-01T23:00:01.125-0100\", \"isl\": 2, \"osl\": 3}"}) {
    EXPECT_THAT(read(text), ElementsAre(Request{0, 1000, 7}, Request{1.125, 2, 3})) << text;
    EXPECT_EQ(summary(text).digest, summary(clean).digest) << text;
  }
}

TEST_F(Traces, TimesSince1970KeepTheirLastDigits) {
  EXPECT_EQ(second_time("time_s\n1900000000.000001\n1900000000.000003"), 2e-6);
  EXPECT_EQ(second_time("time_ms\n1900000000000.001\n1900000000000.003"), 2e-6);
  EXPECT_EQ(second_time("{\"time_s\": 1900000000.000001}\n{\"time_s\": 1900000000.000003}"), 2e-6);
  EXPECT_EQ(second_time("{\"time_ns\": 1900000000000000001}\n{\"time_ns\": 1900000000000000003}"), 2e-9);
  EXPECT_EQ(second_time("time_s\n0\n0.29999999999999993"), 0.3);
}

TEST_F(Traces, WhatIsAmbiguousIsRefused) {
  for (const char* text : {"timestamp\n5", "Timestamps\n5", "timestamp,request_tokens,response_tokens\n5,1,1",
                           "\n{\"timestamp\": 5, \"input_length\": 1, \"output_length\": 1}"})
    expect_refusal(
        text, "\"5\" is no date, and has no known unit; rename the column time_s for seconds or time_ms");
  expect_refusal("time_s,isl,osl\n0,\"1,000\",1", R"(trace:2: isl "1,000" is ambiguous)");
  expect_refusal("time_s;isl;osl\n0,5;1.000;1", R"(trace:2: isl "1.000" is ambiguous)");
  expect_refusal("time_ms;isl;osl\n0;1;1\n1.500;1;1", R"(trace:3: time_ms "1.500" is ambiguous)");
  expect_refusal("time\n01/02/2031 10:00:00", "the order of day and month is not certain");
  expect_refusal("time_s,time_ms\n1,1", "trace:1: it has both time_s and time_ms");
}

TEST_F(Traces, ABadRowIsNamed) {
  for (const auto& [row, cause] : {std::pair{"1,2", "it has 2 cells, and the header on line 1 has 3"},
                                   {"1,2,000,3", "it has 4 cells"},
                                   {"1,,3", "it has no value for isl"},
                                   {"#N/A,2,3", R"(time_s "#N/A" is not a plain number)"},
                                   {"nan,2,3", R"(time_s "nan" is not a plain number)"},
                                   {"1900000000000,2,3", R"(time_s "1900000000000" is more than 145 years)"},
                                   {"1,2.5,3", R"(isl "2.5" is not a whole number)"},
                                   {"1,2,-1", R"(osl "-1" is not a whole number)"},
                                   {"1,2,4294967297", R"(osl "4294967297" is not a whole number)"},
                                   {"1,\"2,3\n4,5,6", "a quote opens here and is not closed"}})
    expect_refusal(fmt::format("time_s,isl,osl\n0,1,1\n{}", row), fmt::format("trace:3: {}", cause));
  for (const auto& [line, cause] : {std::pair{R"({"time_s": 1)", "not valid JSON at column 13"},
                                    {R"({"time_s": null})", "it has no value for time_s"},
                                    {R"({"time_s": [1]})", R"(time_s "[...]" is not a plain number)"},
                                    {R"({"time_s": 1, "time_s": 2})", R"(it has "time_s" twice)"},
                                    {R"({"time_s": 1, "isl": 2})", "it has isl, unlike line 1"},
                                    {"5", "expected a JSON object"}})
    expect_refusal(fmt::format("{{\"time_s\": 0}}\n{}", line), fmt::format("trace:2: {}", cause));
  for (const auto& [time, cause] : {std::pair{"2031-02-29 00:00:00", "is not a date and time"},
                                    {"2031-01-02 01:00:00 PM", "is not a date and time"},
                                    {"2031-01-02 10:00", "has no seconds"},
                                    {"2031-01-02", "has no time of day"},
                                    {"10:00:00", "has no date"}})
    expect_refusal(fmt::format("time\n{}", time), fmt::format("trace:2: time \"{}\" {}", time, cause));
  expect_refusal("time_ms\n1.90001E+12", "has lost its last digits");
}

TEST_F(Traces, TimesThatGoBackwardsAreRefusedWithACommandThatSorts) {
  expect_refusal("id;time_s\na;1\nb;3\nc;3\nd;2,5",
                 "trace:5: its time is 0.5 s before that of line 4; sort the file by time, as with: "
                 "(head -n 1 FILE; tail -n +2 FILE | LC_ALL=C sort -s -t ';' -k 2,2g)");
  expect_refusal("{\"time_s\": 2}\n{\"time_s\": 1}", R"(jq -sc 'sort_by(."time_s")[]' FILE)");
}

TEST_F(Traces, WhatIsNoTraceIsRefused) {
  using namespace std::string_literals;
  expect_refusal("", "trace: it is empty");
  expect_refusal(",,\n", "trace: it has only empty rows");
  expect_refusal("time_s\n", "it has a header and no requests");
  expect_refusal("time_s,isl,osl\n1,0,5\n", "every line has 0 tokens");
  expect_refusal("\n0.5,1,1\n", "trace:2: expected a JSON object, or a header with a column of times");
  expect_refusal("time_s,input_tokens\n0,1", "trace:1: it has input_tokens but no output_tokens");
  expect_refusal(R"({"text": "a"})", "trace:1: it has no time_s");
  expect_refusal(R"([{"time_s": 0}])", "convert it with: jq -c '.[]' FILE");
  expect_refusal("\x1F\x8B\x08\0"s, "compressed with gzip");
  expect_refusal("\xFF\xFEt\0i\0"s, "this is UTF-16");
  expect_refusal("time_s\n0\n" + std::string(70'000, '\n') + '\0', "trace:70003: it has a zero byte");
  EXPECT_THAT([&] { read("time_s\r0\r" + std::string(max_streamed_line_bytes + 1, '1')); },
              refuses("trace:3: a line may hold 16 MiB at most"));

  ASSERT_EQ(mkfifo((root_ / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { return TraceReader(root_ / "pipe"); }, refuses("pipe: this is a pipe"));
  EXPECT_THAT([&] { return TraceReader(root_); }, refuses("this is a folder"));
  EXPECT_THAT([&] { return TraceReader(root_ / "absent"); }, refuses("absent: cannot read it: No such file"));
}

TEST_F(Traces, LinesKeepTheirNumbersWhereverABlockEnds) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    for (std::size_t padding = 0; padding < 3; ++padding) {
      std::string text = std::string(padding, ' ') + "time_s" + end;
      for (int row = 0; row < 40'000; ++row) text += '0' + end;
      TraceReader reader(write("trace", text + '9'));
      for (int row = 0; row < 40'000; ++row) reader.pass();
      EXPECT_EQ(reader.next(), (TraceLine{.line = 40'002, .time_s = 9}));
    }
  }
}

TEST_F(Traces, PassingSkipsWhatReadingWouldGive) {
  for (const char* text : {"time_s,note\n5,\"a\nb\"\n,\n6,c\n8,d\n",
                           "\n{\"time_s\": 5}\n\n# a pause\n{\"time_s\": 6}\n{\"time_s\": 8}"}) {
    TraceReader reader(write("trace", text));
    EXPECT_TRUE(reader.pass());
    EXPECT_EQ(reader.next(), (TraceLine{.line = 5, .time_s = 1})) << text;
    EXPECT_TRUE(reader.pass());
    EXPECT_FALSE(reader.pass());
    EXPECT_FALSE(reader.next());
  }
}

TEST_F(Traces, TheSummaryIsOfTheClampedRequests) {
  const std::string path = write("limits", burstgpt_trace);
  const TraceSummary& whole = summary_of_trace(path, {});
  const auto warnings = ElementsAre(
      path + R"(: these columns are not used: "Model, Total tokens, Log Type")",
      path + ": failed requests, with 0 tokens in or out, are left out: 2 of 5, the first on line 2");
  EXPECT_THAT(whole, FieldsAre(3, 7, true, 340, 24, 900, 40, 902, 5U, 0, testing::_, warnings));
  EXPECT_THAT(summary_of_trace(path, {.input = {.most = 105}, .output = {.least = 5}}),
              FieldsAre(3, 7, true, 75, 25, 105, 40, 130, 3U, 1, whole.digest, warnings));
  EXPECT_EQ(&summary_of_trace(path, {}), &whole);
}

TEST_F(Traces, TheSummaryOfTimesAlone) {
  EXPECT_THAT(summary("time_ms\n100\n100\n600"),
              FieldsAre(3, 0.5, false, 0, 0, 0, 0, 0, 0U, 0, testing::_, IsEmpty()));
  EXPECT_THAT(summary("{\"time_s\": 0}\n{\"time_s\": 1, \"user\": 2}").warnings,
              ElementsAre(EndsWith(R"(these columns are not used: "user")")));
}

TEST_F(Traces, EachValueChangesTheDigest) {
  const std::string start = "time_s,isl,osl\n0,1,1\n";
  for (const char* row : {"1.000001,2,3", "1,3,3", "1,2,2", "1,3,2"})
    EXPECT_NE(summary(start + row).digest, summary(start + "1,2,3").digest) << row;
}

TEST_F(Traces, CountingReadsOnlyAsFarAsItMust) {
  const std::string path = write("trace", std::string(burstgpt_trace) + "broken\n");
  EXPECT_EQ(requests_before(path, 0), 0);
  EXPECT_EQ(requests_before(path, 4), 1);
  EXPECT_EQ(requests_before(path, 4.5), 2);
  EXPECT_THAT([&] { requests_before(path, 8); }, refuses("trace:7: it has 1 cell"));
}

}  // namespace
}  // namespace hpinfer::inputs
