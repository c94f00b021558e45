// Preflight for a test of outside servers, which asks them what they serve.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "load/scenario.hpp"
#include "preflight/steps.hpp"
#include "records/key_values.hpp"
#include "serving/http/connections.hpp"
#include "serving/http/first_requests.hpp"
#include "serving/http/server_shares.hpp"
#include "serving/http/tensor_samples.hpp"

namespace hpinfer::preflight {
namespace {

namespace http = serving::http;
using records::Encoding;

/// Where nothing is tuned, and only the answers count.
constexpr int accuracy_requests_per_server = 4;
constexpr std::size_t max_request_bytes = 512U << 20U;
constexpr std::size_t tritons_default_bytes = 64U << 20U;

bool travels_in_the_clear(const std::string& url) {
  const auto is_at = [&](const char* host) { return url.starts_with(std::string("http://") + host); };
  return is_at("") && !is_at("127.") && !is_at("localhost:") && !is_at("[::1]");
}

class HttpPreflight {
 public:
  HttpPreflight(ranks::Team& team, const plan::Test& test, HttpTest& ready)
      : team_(team), test_(test), ready_(ready), settings_(ready.settings) {
    ready.urls = records::split_commas(settings_.endpoint);
  }

  void plan(int ranks) {
    const int servers = static_cast<int>(ready_.urls.size());
    if (settings_.for_accuracy() && !settings_.concurrency)
      settings_.concurrency = accuracy_requests_per_server * servers;
    if (settings_.concurrency.value_or(servers) < servers)
      test_.refuse("concurrency",
                   fmt::format("that leaves some of the {0} servers idle; give {0} or more", servers));
    const int rank = team_.world().rank();
    shares_ = http::server_shares(rank, ranks, servers, settings_.concurrency.value_or(0));
    ready_.cell = {.index = rank, .ranks = {rank}, .servers = {0}};
    int slots = 0;
    for (const http::ServerShare& share : shares_) {
      ready_.cell.load_share += share.load_share;
      slots += share.slots;
    }
    if (slots > http::Connections::most()) {
      test_.refuse(
          "concurrency",
          fmt::format("a rank would have {} connections, and may have {} (ulimit -Hn); start more ranks",
                      slots, http::Connections::most()));
    }
    if (!settings_.tensors.empty())
      ready_.inputs = blaming("tensors", [&] { return http::parse_specs(settings_.tensors); });
    if (ready_.access.has_token() && std::ranges::any_of(ready_.urls, travels_in_the_clear))
      ready_.notes.emplace_back("The token travels unencrypted, since the endpoint is http and not https.");
    ready_.unchecked = why_weights_are_no_reference();
  }

  void ask_servers(const TestSettings* decided) {
    for (const http::ServerShare& share : shares_)
      ready_.servers.push_back(discover(ready_.urls[share.server]));
    const http::ServerInfo& first = ready_.servers.front();
    settings_.served_model = decided != nullptr ? decided->served_model : ready_.access.quote(first.model);
    if (settings_.model.empty()) settings_.model = settings_.served_model;
    if (settings_.asks_servers_for_text()) {
      settings_.batch = 1;
      if (settings_.protocol == records::Protocol::openai_chat) learn_chat_dialects();
      return;
    }
    agree_on_inputs(decided);
    if (settings_.encoding == Encoding::automatic) {
      const bool binary = std::ranges::all_of(ready_.servers, &http::ServerInfo::offers_binary);
      settings_.encoding = binary ? Encoding::binary : Encoding::json;
      if (decided != nullptr) settings_.encoding = decided->encoding;
    }
    fit_samples();
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> blaming(std::string_view key, const Work& work) const {
    try {
      return work();
    } catch (const InputError& error) {
      test_.refuse(key, error.what());
    }
  }

  [[nodiscard]] std::string why_weights_are_no_reference() const {
    if (!ready_.model || ready_.model->weights_origin() == "synthetic")
      return "hpinfer does not have the servers' weights; give their Hugging Face folder as --model";
    if (const models::Decoder* decoder = ready_.model->decoder(); decoder != nullptr && decoder->mixture())
      return "rounding decides near-ties between experts, and the servers do not say which they picked";
    const std::string origin = ready_.model->weights_origin();
    return origin.ends_with("seeded)") ? "the weights given are not whole: " + origin : "";
  }

  [[nodiscard]] double patience_s() const {
    return std::min(settings_.request_timeout_s.value_or(settings_.timeout_s), 30.0);
  }

  void learn_chat_dialects() {
    const std::function<void()> heartbeat = team_.heartbeat();
    http::TextAsker asker(ready_.access, patience_s(), heartbeat);
    for (http::ServerInfo& server : ready_.servers) {
      auto dialect = learn_chat_dialect(asker, server, ready_.access);
      // The first request may have made it load its model.
      if (!dialect) dialect = learn_chat_dialect(asker, server, ready_.access);
      if (dialect) {
        server.chat = dialect;
        continue;
      }
      ready_.warnings.push_back(server.request_url +
                                " did not answer a first chat, so the fields that it takes and the length of "
                                "its template are not known");
    }
  }

  [[nodiscard]] http::ServerInfo discover(const std::string& url) const {
    const bool named = !test_.settings.served_model.empty();
    // A name that means nothing to hpinfer can only be meant as the servers'.
    const bool foreign = !ready_.model && !test_.settings.model.empty() && !settings_.asks_servers_for_text();
    return http::discover({.protocol = *settings_.protocol,
                           .url = url,
                           .model = named ? test_.settings.served_model : test_.settings.model,
                           .model_is_exact = named || foreign,
                           .wants_inputs = test_.settings.tensors.empty(),
                           .timeout_s = patience_s()},
                          ready_.access, team_.heartbeat());
  }

  void agree_on_inputs(const TestSettings* decided) {
    if (!ready_.inputs.empty()) return;
    ready_.inputs = ready_.servers.front().inputs;
    settings_.tensors = decided != nullptr ? decided->tensors : describe(ready_.inputs);
    for (std::size_t index = 0; index < shares_.size(); ++index) {
      const std::string own = describe(ready_.servers[index].inputs);
      if (own == settings_.tensors) continue;
      throw InputError(fmt::format("{}: its model takes {:.300}, and that of {} takes {:.300}",
                                   ready_.urls[shares_[index].server], own, ready_.urls.front(),
                                   settings_.tensors));
    }
  }

  void fit_samples() {
    const http::TensorSamples samples = blaming(test_.origins.contains("tensors") ? "tensors" : "model", [&] {
      return http::TensorSamples(ready_.inputs, settings_, ready_.model.get(), ready_.dataset.get());
    });
    if (settings_.batch > 1 && !samples.takes_batches())
      test_.refuse("batch", fmt::format("the servers' model takes {:.300}, which is one sample at a time",
                                        settings_.tensors));
    const int query = load::samples_per_request(settings_.scenario);
    int batch = settings_.batch.value_or(samples.takes_batches() ? query : 1);
    if (settings_.scenario == Scenario::multi_stream) batch = std::min(batch, query);
    for (const http::ServerInfo& server : ready_.servers) {
      const int largest = server.largest_batch.value_or(batch);
      if (settings_.batch && batch > largest)
        test_.refuse("batch", fmt::format("the servers' model has a max_batch_size of {}", largest));
      batch = std::min(batch, largest);
    }
    settings_.batch = batch;
    if (*settings_.batch * samples.sample_bytes() > max_request_bytes)
      test_.refuse("batch",
                   fmt::format("a request may have {} MiB of tensors at most", max_request_bytes >> 20U));
    const auto is_triton = [](const http::ServerInfo& server) {
      return server.software.starts_with("triton");
    };
    if (*settings_.batch * samples.sample_bytes() > tritons_default_bytes &&
        std::ranges::any_of(ready_.servers, is_triton)) {
      ready_.warnings.push_back(fmt::format(
          "Requests have over {} MiB of tensors, which Triton refuses unless it is started with a larger "
          "--http-max-input-size.",
          tritons_default_bytes >> 20U));
    }
    if (ready_.unchecked.empty()) ready_.unchecked = samples.obstacle_to_check(*settings_.batch);
  }

  ranks::Team& team_;
  const plan::Test& test_;
  HttpTest& ready_;
  TestSettings& settings_;
  std::vector<http::ServerShare> shares_;
};

}  // namespace

std::unique_ptr<models::Model> open_if_known(const plan::Test& test) {
  const std::string& name = test.settings.model;
  const bool completes = test.settings.asks_servers_for_text();
  if (name.empty() || (completes && name == "delay")) return nullptr;
  std::unique_ptr<models::Model> model;
  try {
    model = models::open_model(test.settings);
  } catch (const InputError& error) {
    std::error_code absent;
    const bool is_path = name.find_first_of("./~") == 0 || std::filesystem::is_directory(name, absent);
    const bool is_builtin =
        std::ranges::count(models::builtin_models(), name, &models::BuiltinModel::name) > 0;
    if (!is_path && !is_builtin) return nullptr;
    test.refuse("model",
                fmt::format("{}. To only name the servers' model, use --served-model", error.what()));
  }
  if (completes == (model->decoder() != nullptr)) return model;
  test.refuse("protocol", completes ? name + " is no language model; use kserve or tf-serving"
                                    : name + " is a language model; use openai or openai-chat");
}

void check_http_test(const Site& where, const plan::Test& test, const TestSettings* decided,
                     HttpTest& ready) {
  HttpPreflight preflight(where.team, test, ready);
  preflight.plan(where.ranks());
  if (!where.planning_only) preflight.ask_servers(decided);
}

void check_ranks_agree(const ranks::Team& team, const HttpTest& test) {
  const auto only_some = [&](bool has) {
    const std::int64_t ranks = team.world().sum(has ? 1 : 0);
    return ranks > 0 && ranks < team.world().size();
  };
  if (only_some(test.access.has_token())) {
    throw ranks::AgreedError(records::exit_bad_input,
                             fmt::format("only some ranks have {0}; pass it on, as with mpirun -x {0}",
                                         http::Access::token_variable));
  }
  if (only_some(test.model != nullptr)) {
    throw ranks::AgreedError(
        records::exit_bad_input,
        fmt::format("only some ranks find the weights of {}; put them on a shared file system",
                    test.settings.model));
  }
}

}  // namespace hpinfer::preflight
