// A language model's answers come a token at a time, and end in any order.
#include <algorithm>
#include <unordered_map>

#include "kernels/checksum.hpp"
#include "models/decoder.hpp"
#include "serving/answer_reader.hpp"

namespace hpinfer::serving {
namespace {

class TokenReader final : public AnswerReader {
 public:
  explicit TokenReader(const Setup& setup) : setup_(setup) { setup.ledger.expect_tokens(); }

  void expect(int server, const SentSample& sample) override {
    const models::TextRequest request(sample.traced ? sample.traced->bytes
                                                    : setup_.pool.run(sample.pool_index, 1));
    open_.emplace(sample.id,
                  Stream{server, sample, request, kernels::checksum(std::as_bytes(request.prompt))});
  }

  int read(int server, std::span<const std::byte> message) override {
    const std::int64_t now = collectives::now_ns();
    const auto answer = records::decode<TokenAnswer>(message);
    for (const TokenAnswer::Token& token : answer.tokens) {
      if (Stream* stream = find(server, token.id)) add_token(*stream, token.token, now);
    }
    int ended = 0;
    for (const TokenAnswer::End& end : answer.ends) {
      const Stream* stream = find(server, end.id);
      if (stream == nullptr) continue;
      check(*stream, end);
      if (!stream->sent.apart) record(*stream, end, answer.batch, now);
      open_.erase(end.id);
      ++ended;
    }
    return ended;
  }

 private:
  struct Stream {
    int server;
    SentSample sent;
    models::TextRequest request;
    std::uint64_t checksum;  ///< of all that the model should have read so far
    std::vector<std::int32_t> tokens;
    std::int64_t first_token_ns = 0;
    AnswerPieces pieces;
  };

  Stream* find(int server, std::int64_t id) {
    const auto found = open_.find(id);
    if (found != open_.end() && found->second.server == server) return &found->second;
    ++setup_.ledger.servers[server].wrong_ids;
    return nullptr;
  }

  void add_token(Stream& stream, std::int32_t token, std::int64_t now) const {
    if (!stream.sent.apart)
      setup_.ledger.add_pieces(stream.pieces, 1, stream.sent.scheduled_ns, stream.request.output_tokens, now);
    if (stream.tokens.empty()) stream.first_token_ns = now;
    const auto place = static_cast<std::uint32_t>(stream.request.prompt.size() + stream.tokens.size());
    stream.tokens.push_back(token);
    if (std::ssize(stream.tokens) < stream.request.output_tokens)
      stream.checksum += kernels::checksum_term(token, place);
  }

  void check(const Stream& stream, const TokenAnswer::End& end) {
    ServerAccount& account = setup_.ledger.servers[stream.server];
    const bool whole = std::ssize(stream.tokens) == stream.request.output_tokens;
    if (!whole || end.checksum != stream.checksum) ++account.wrong_checksums;
    if (stream.sent.traced) {
      account.flops += stream.sent.traced->flops;
      return;
    }
    const models::SamplePool::Entry& sample = setup_.pool[stream.sent.pool_index];
    if (sample.check_sample >= 0) check_logits(stream.server, sample.check_sample, end);
    if (setup_.feed != nullptr) setup_.feed->keep_tokens(stream.sent.pool_index, stream.tokens);
    if (!stream.sent.apart && setup_.ledger.counting()) account.flops += sample.flops;
  }

  void check_logits(int server, int check_sample, const TokenAnswer::End& end) {
    const double error = setup_.check.output_error(check_sample, end.logits);
    // Other picks than the host's explain any error, but for logits that are missing or not finite.
    if (end.picks.empty() || error == verdict::worst_output_error)
      setup_.ledger.servers[server].add_check(error);
    if (!end.picks.empty()) setup_.ledger.keep({server, check_sample, end.logits, end.picks});
  }

  void record(const Stream& stream, const TokenAnswer::End& end, int batch, std::int64_t now) {
    const TokenTimes times{
        .input_tokens = static_cast<int>(stream.request.prompt.size()),
        .output_tokens = static_cast<int>(stream.tokens.size()),
        .ttft_ns = stream.first_token_ns - stream.sent.scheduled_ns,
        .tpot_ns = (now - stream.first_token_ns) / std::max<std::int64_t>(std::ssize(stream.tokens) - 1, 1),
        .pieces = stream.pieces};
    const bool late = setup_.ledger.record_tokens(times);
    // Only a stream has requests of several samples, and it has one request out at a time.
    if (++samples_ended_ % setup_.request_samples != 0) return;
    setup_.ledger.record({.server = stream.server,
                          .request = stream.sent.id / setup_.request_samples,
                          .batch = batch,
                          .scheduled_ns = stream.sent.scheduled_ns,
                          .picked_ns = stream.sent.picked_ns,
                          .answered_ns = now,
                          .timing = end.timing,
                          .tokens = times,
                          .tokens_late = late});
  }

  Setup setup_;
  std::unordered_map<std::int64_t, Stream> open_;
  std::int64_t samples_ended_ = 0;
};

}  // namespace

std::unique_ptr<AnswerReader> make_token_reader(const AnswerReader::Setup& setup) {
  return std::make_unique<TokenReader>(setup);
}

}  // namespace hpinfer::serving
