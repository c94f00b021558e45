#include "verdict/doubts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string_view>

namespace hpinfer::verdict {
namespace {

using records::Doubt;

std::string_view what_replies_did(Doubt doubt) {
  switch (doubt) {
    case Doubt::one_piece:
      return "came in one piece, as through a gateway that buffers the stream. Their TPOT cannot be "
             "measured, "
             "and their TTFT is the time of the whole answer";
    case Doubt::no_text:
      return "had no text, so nothing marks their tokens. Their TPOT cannot be measured, and their TTFT is "
             "the "
             "time of the whole answer";
    case Doubt::bunched:
      return "brought many tokens at once. TPOT leaves out those that came with the first, and TTFT includes "
             "them";
    case Doubt::token_count:
      return "claimed a count of tokens that does not fit their stream, so tokens/s and TPOT may be wrong";
    case Doubt::prompt_count:
      return "counted other prompt tokens than were sent. If the server cuts prompts, it did less work than "
             "the "
             "test's label says";
    case Doubt::server_time:
      return "claimed more time than the whole request took on our clock, so the servers' own time is not "
             "reported";
    case Doubt::other_model:
      return "came from another model than was asked for, by their own account";
    case Doubt::cacheable:
      return "may have come from a prompt cache, which would flatter TTFT and throughput. The server cannot "
             "be told "
             "not to cache, and a file's prompts repeat from one run or job to the next. Turn its cache off";
    case Doubt::ended_early:
      return "ended before max_tokens, as they do on a server without ignore_eos. Only the tokens that came "
             "are counted, so the work is the server's choice and not that of other servers";
    case Doubt::ran_over:
      return "went on past max_tokens, as they do where reasoning has no limit. All their tokens are "
             "counted, so the work is the server's choice and not that of other servers";
  }
  return {};
}

}  // namespace

std::int64_t untimed_streams(const TestResult& test) {
  if (!test.endpoint) return 0;
  std::int64_t count = 0;
  for (const records::ErrorRow& row : test.endpoint->doubts)
    count += row.kind == name_of(Doubt::one_piece) || row.kind == name_of(Doubt::no_text) ? row.count : 0;
  return count;
}

std::optional<std::string> note_on_lengths(const TestResult& test) {
  const auto is_of_length = [](const records::ErrorRow& row) {
    return row.kind == name_of(Doubt::ended_early) || row.kind == name_of(Doubt::ran_over);
  };
  if (std::ranges::none_of(test.endpoint->doubts, is_of_length)) return std::nullopt;
  const std::optional<double> input = test.tokens->mean_input_tokens;
  return fmt::format(
      "The answers did not have the lengths that were asked for. This test is measured at those that the "
      "servers gave: "
      "{} tokens in and {:.0f} out, on average.",
      input ? fmt::format("{:.0f}", *input) : "uncounted", *test.tokens->mean_output_tokens);
}

std::vector<std::string> doubt_notes(const records::EndpointFigures& endpoint) {
  std::map<Doubt, records::ErrorRow> kinds;
  for (const records::ErrorRow& row : endpoint.doubts) {
    const auto [known, is_new] = kinds.try_emplace(records::from_name<Doubt>(row.kind).value(), row);
    if (!is_new) known->second.count += row.count;
  }
  std::vector<std::string> notes;
  notes.reserve(kinds.size());
  for (const auto& [doubt, row] : kinds) {
    notes.push_back(fmt::format("{} of the replies {} (as at {}: {}).", row.count, what_replies_did(doubt),
                                row.url, row.example));
  }
  return notes;
}

}  // namespace hpinfer::verdict
