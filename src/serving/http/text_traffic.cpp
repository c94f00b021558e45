// Requests for streaming completions and chats.
#include <fmt/format.h>

#include <random>
#include <ranges>
#include <utility>

#include "collectives/mpi/communicator.hpp"
#include "models/input_kind.hpp"
#include "models/text_requests.hpp"
#include "serving/http/reply_audit.hpp"

namespace hpinfer::serving::http {
namespace {

using collectives::now_ns;

// For a model that hpinfer does not know.
constexpr models::TextWorkload plain_workload{.prompt = models::fixed_length(128),
                                              .output = models::fixed_length(128)};
constexpr int safe_vocabulary = 1000;
constexpr int fresh_tokens = 16;
constexpr int endless_context = 1U << 22U;

class TextTraffic final : public Traffic {
 public:
  TextTraffic(Setup given, std::optional<int> server_vocabulary)
      : setup(std::move(given)),
        vocabulary_(server_vocabulary.value_or(setup.model != nullptr ? vocabulary_of(*setup.model)
                                                                      : safe_vocabulary)),
        plain_(plain_workload, setup.settings, vocabulary_, endless_context, false),
        first_index_(kernels::random_bits(
            kernels::random_key(setup.settings.seed, "prompts").with(setup.test_index), setup.rank)) {}

  std::unique_ptr<Request> make_request() override;
  void open(Ledger& of_run) override {
    ledger = &of_run;
    ledger->expect_tokens();
  }
  [[nodiscard]] int check_samples() const override { return 0; }
  [[nodiscard]] std::string_view prediction_kind() const override { return "text"; }

  /// A seeded prompt, which `tokens` holds, starts differently in every job, so that no cache knows it.
  Prompt prompt_for(const Pick& pick, std::vector<std::int32_t>& tokens) {
    const std::int64_t sample = pick.sample;
    const bool for_accuracy = setup.settings.for_accuracy();
    const auto index = static_cast<int>((for_accuracy ? sample : first_index_ + sample) % 0x7fff'ffff);
    const std::vector<std::byte> bytes = seeded_request(index, pick.due.lengths);
    const models::TextRequest seeded(bytes);
    if (setup.dataset == nullptr) {
      tokens.clear();
      for (const std::int32_t token : seeded.prompt) tokens.push_back(token % vocabulary_);
      for (std::int32_t& token : tokens | std::views::take(fresh_tokens))
        token = static_cast<std::int32_t>(salts() % vocabulary_);
      return {.tokens = tokens, .output_tokens = seeded.output_tokens};
    }
    const std::int64_t size = setup.dataset->size();
    const inputs::TextSample& line =
        setup.dataset->lines()
            ->samples[for_accuracy ? sample : (sample + size * setup.rank / setup.ranks) % size];
    const bool chats = setup.settings.protocol == records::Protocol::openai_chat;
    return {.tokens = line.tokens,
            .text = chats || line.tokens.empty() ? std::string_view(line.text) : "",
            .messages = chats ? std::string_view(line.messages) : "",
            .output_tokens = setup.settings.output_tokens ? seeded.output_tokens
                                                          : line.output_tokens.value_or(seeded.output_tokens),
            .exact_length = !for_accuracy,
            .length_was_given = setup.settings.output_tokens || line.output_tokens};
  }

  Setup setup;
  std::mt19937_64 salts{std::random_device()()};
  Ledger* ledger = nullptr;

 private:
  [[nodiscard]] std::vector<std::byte> seeded_request(int index, load::Lengths lengths) const {
    if (lengths.given()) return plain_.sample(index, lengths);
    return setup.model != nullptr ? setup.model->sample(index) : plain_.sample(index);
  }

  int vocabulary_;
  models::TextRequests plain_;
  std::int64_t first_index_;
};

class TextCall final : public Request {
 public:
  explicit TextCall(TextTraffic& traffic) : Request(traffic.setup.access), traffic_(traffic) {
    call.reader = [this](std::string_view bytes) {
      const std::int64_t arrived_ns = now_ns();
      reader_.feed(bytes, arrived_ns);
      add_new_pieces(arrived_ns);
      reading_ns_ += now_ns() - arrived_ns;
    };
  }

  void prepare(std::span<const Pick> picks, models::InputTimes& /*times*/) override {
    prompt_ = traffic_.prompt_for(picks.front(), tokens_);
    due_ns_ = picks.front().due.due_ns;
  }

  void pack(const ServerInfo& server, std::int64_t /*id*/) override {
    reader_ = {};
    pieces_ = {};
    reading_ns_ = 0;
    write_completion(server, prompt_, traffic_.salts(), call.body);
    call.post(server);
    server_ = &server;
    sent_ns_ = now_ns();
  }

  Reply unpack() override {
    const CompletionReply completion = reader_.finish(call.reply(), now_ns());
    const int tokens = completion.output_tokens;
    const bool ended_early = prompt_.exact_length && tokens < prompt_.output_tokens;
    // Many chat servers have no way to fill a length, and some let reasoning go beyond it.
    const bool must_obey =
        !server_->chat && (tokens > prompt_.output_tokens || (ended_early && prompt_.length_was_given));
    if (must_obey || (ended_early && tokens == 0)) {
      throw Failure(
          "wrong-length",
          fmt::format(
              "{} tokens were asked for, and the server made {}; it must honour "
              "ignore_eos, and have the context for them. --protocol openai-chat takes the lengths that come",
              prompt_.output_tokens, tokens));
    }
    Reply reply{.server_ms = completion.server_ms, .reading_ns = reading_ns_};
    if (ended_early || tokens > prompt_.output_tokens) {
      reply.doubts.push_back({ended_early ? records::Doubt::ended_early : records::Doubt::ran_over,
                              fmt::format("{} of {} tokens", tokens, prompt_.output_tokens)});
    }
    const Traffic::Setup& setup = traffic_.setup;
    audit_completion(completion, prompt_, *server_, sent_ns_, reply);
    reply.tokens->pieces = pieces_;
    audit_model(completion.model, *server_, reply);
    if (setup.dataset != nullptr && !completion.cached_tokens && !can_bypass_cache(*server_))
      reply.doubts.push_back(
          {records::Doubt::cacheable, fmt::format("{} different prompts", setup.dataset->size())});
    if (setup.model != nullptr)
      reply.flops = setup.model->decoder()->request_flops(reply.tokens->input_tokens, tokens);
    if (setup.settings.for_accuracy())
      reply.predictions.push_back(setup.access.without_token(completion.text));
    return reply;
  }

 private:
  void add_new_pieces(std::int64_t arrived_ns) {
    if (const int count = reader_.text_events() - pieces_.count; count > 0)
      traffic_.ledger->add_pieces(pieces_, count, due_ns_, prompt_.output_tokens, arrived_ns);
  }

  TextTraffic& traffic_;
  std::vector<std::int32_t> tokens_;
  Prompt prompt_;
  CompletionReader reader_;
  const ServerInfo* server_ = nullptr;
  AnswerPieces pieces_;
  std::int64_t due_ns_ = 0;
  std::int64_t sent_ns_ = 0;
  std::int64_t reading_ns_ = 0;
};

std::unique_ptr<Request> TextTraffic::make_request() { return std::make_unique<TextCall>(*this); }

}  // namespace

std::unique_ptr<Traffic> make_text_traffic(Traffic::Setup setup, std::optional<int> server_vocabulary) {
  return std::make_unique<TextTraffic>(std::move(setup), server_vocabulary);
}

}  // namespace hpinfer::serving::http
