#include "records/keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/pfr.hpp>
#include <limits>
#include <optional>
#include <vector>

#include "records/key_scopes.hpp"
#include "records/key_values.hpp"

namespace hpinfer::records {
namespace {

using Settings = TestSettings;
using Text = std::string_view;

constexpr double least = 0.001;  // of any quantity that must be positive
constexpr double most = 1e6;     // of any time, in seconds or in milliseconds
constexpr auto largest_seed = std::numeric_limits<std::int64_t>::max();

template <class Enum>
Enum choose(Text text, Text what) {
  const auto all = spellings(Enum{});
  std::vector<std::string> names(all.begin(), all.end());
  // Those of outside servers, each the last of its kind, follow from a protocol.
  std::erase_if(names, [](const std::string& name) {
    return name == "remote" || name == "http" || name == "endpoint";
  });
  return static_cast<Enum>(parse_choice(text, names, what));
}

void set_protocol(Settings& test, Text text) {
  test.protocol = choose<Protocol>(text, "protocol");
  test.model.clear();
  test.backend = BackendKind::remote;
  test.transport = TransportKind::http;
  test.placement = Placement::endpoint;
}

void set_endpoint(Settings& test, Text text) {
  for (const std::string& url : split_commas(text))
    test.endpoint.append(test.endpoint.empty() ? "" : ",").append(checked_url(url));
}

void set_placement(Settings& test, Text text) {
  const auto colon = text.find(':');
  test.placement = choose<Placement>(text.substr(0, colon), "placement");
  const bool counted = colon != Text::npos;
  if (counted != (test.placement == Placement::clients))
    throw BadValue("expected spread, local or clients:N, where N ranks only send, as in clients:2");
  if (counted) test.clients = parse_integer(trim(text.substr(colon + 1)), 1, 1'000'000, "a count of clients");
}

void set_devices(Settings& test, Text text) {
  for (const std::string& device : split_commas(text)) {
    if (!test.devices.empty()) test.devices += ',';
    const bool uuid = device.starts_with("GPU-") || device.starts_with("MIG-");
    test.devices +=
        uuid ? device
             : std::to_string(parse_integer(device, 0, 1023, "UUIDs (GPU-..., MIG-...) or ordinals"));
  }
}

void set_rate(Settings& test, Text text) {
  if (!same_word(text, "auto")) test.rate_per_s = parse_real(text, least, 1e9, "'auto' or requests/s");
}

void set_arrivals(Settings& test, Text text) {
  const std::size_t colon = text.find(':');
  if (!same_word(text.substr(0, colon), "bursty")) {
    test.arrivals = same_word(text, "poisson") ? "" : text;
    return;
  }
  if (colon == Text::npos)
    throw BadValue("give the coefficient of variation of the gaps too, as in bursty:2; that of poisson is 1");
  test.arrivals = fmt::format(
      "{}{}", bursty_prefix, parse_real(trim(text.substr(colon + 1)), 0.1, 10, "a coefficient of variation"));
}

void set_think_time(Settings& test, Text text) {
  if (const double time_s = parse_real(text, 0, most, "seconds"); time_s > 0) test.think_time_s = time_s;
}

void set_trace_speed(Settings& test, Text text) {
  test.trace_speed = parse_real(text, least, most, "a factor (2 is twice as fast)");
}

void set_precision(Settings& test, Text text) { test.precision = choose<Precision>(text, "precision"); }
void set_load(Settings& test, Text text) { test.load = parse_real(text, least, 4, "a share (0.5 is half)"); }

void set_service_time(Settings& test, Text text) {
  test.service_time_ms = parse_real(text, 0, most, "milliseconds");
}

void set_payload(Settings& test, Text text) {
  test.payload_bytes = parse_integer(text, 1, 64U << 20U, "a whole number of bytes");
}

template <class Value>
std::string spelled(const Value& value) {
  if constexpr (requires { value.has_value(); }) {
    return value ? spelled(*value) : "";
  } else if constexpr (std::is_enum_v<Value>) {
    return std::string(name_of(value));
  } else if constexpr (std::is_floating_point_v<Value>) {
    return fmt::format("{:.8g}", value);
  } else {
    return fmt::to_string(value);
  }
}

template <auto Member>
std::string member_name() {
  const Settings settings;
  std::string name;
  boost::pfr::for_each_field(settings, [&](const auto& each, std::size_t index) {
    const void* const address = &each;
    if (address == &(settings.*Member)) name = boost::pfr::names_as_array<Settings>().at(index);
  });
  return name;
}

template <auto Member>
using ValueOf = decltype(std::optional(Settings().*Member))::value_type;

// The kinds of value.
template <auto Member>
constexpr Field custom(
    Field::Read read, Field::Spell spell = [](auto& test) { return spelled(test.*Member); }) {
  return {member_name<Member>, read, spell, std::is_arithmetic_v<ValueOf<Member>>};
}
template <auto Member>
constexpr Field any_text = custom<Member>([](Settings& test, Text text) { test.*Member = text; });
template <auto Member>
constexpr Field choice = custom<Member>(
    [](Settings& test, Text text) { test.*Member = choose<ValueOf<Member>>(text, member_name<Member>()); });
template <auto Member>
constexpr Field seconds = custom<Member>(
    [](Settings& test, Text text) { test.*Member = parse_real(text, least, most, "seconds"); });
template <auto Member>
constexpr Field milliseconds = custom<Member>(
    [](Settings& test, Text text) { test.*Member = parse_real(text, least, most, "milliseconds"); });
template <auto Member, std::int64_t Low, std::int64_t High>
constexpr Field whole = custom<Member>(
    [](Settings& test, Text text) { test.*Member = parse_integer(text, Low, High, "a whole number"); });
template <auto Member, int High>
constexpr Field count_or_auto = custom<Member>([](Settings& test, Text text) {
  if (!same_word(text, "auto")) test.*Member = parse_integer(text, 1, High, "'auto' or a whole number");
});

template <auto Member>
constexpr Field layout_count = custom<Member>(
    [](Settings& test, Text text) {
      if (same_word(text, "auto")) return;
      test.*Member = same_word(text, "all") ? all_that_fit
                                            : parse_integer(text, 1, 1024, "'auto', 'all' or a whole number");
    },
    [](const Settings& test) { return test.*Member == all_that_fit ? "all" : spelled(test.*Member); });
template <auto Low, auto High>
constexpr Field length_or_range = custom<Low>(
    [](Settings& test, Text text) {
      if (same_word(text, "auto")) return;
      const auto [low, high] = parse_range(text, 1, 1U << 20U, "'auto', a range LOW-HIGH or a whole number");
      test.*Low = low;
      test.*High = high > low ? std::optional<int>(high) : std::nullopt;
    },
    [](const Settings& test) {
      return test.*High ? fmt::format("{}-{}", spelled(test.*Low), spelled(test.*High)) : spelled(test.*Low);
    });

/// With `auto`, a probe tries several, and an outside server's is not known.
std::string spell_precision(const Settings& test) {
  const bool stays_open = (test.probe || test.protocol) && test.precision == Precision::automatic;
  return stays_open ? "" : spelled(test.precision);
}

std::string spell_placement(const Settings& test) {
  return test.clients > 0 ? fmt::format("clients:{}", test.clients) : spelled(test.placement);
}

/// Most tensors have no open size, and then the default says nothing.
std::string spell_payload(const Settings& test) {
  return test.protocol && test.payload_bytes == Settings().payload_bytes ? "" : spelled(test.payload_bytes);
}

/// A split model has its exchanges built in.
bool splits_model(const Settings& test) { return test.splits_model(); }
bool has_client_ranks(const Settings& test) { return test.clients > 0; }

// Each row: how the key is offered, how it is read and printed, and what it changes.
// clang-format off
constexpr auto table = std::to_array<Key>({
  {.name = "probe", .hint = "NAME",
   .help = "gemm, memory, host-device, links, collectives or burn, in place of a model", .scope = all_tests,
   .field = choice<&Settings::probe>, .topic = Topic::subject, .reach = Reach::model, .role = Role::work},
  {.name = "protocol", .hint = "NAME",
   .help = "kserve, tf-serving, openai or openai-chat: measure outside servers, at the endpoint",
   .scope = model_tests, .field = custom<&Settings::protocol>(set_protocol), .topic = Topic::servers,
   .reach = Reach::model, .role = Role::work, .label = "over {}"},
  {.name = "endpoint", .hint = "URLS",
   .help = "outside servers: all that share the load; not a sweep. A token is read from HPINFER_TOKEN",
   .scope = endpoint_tests, .field = custom<&Settings::endpoint>(set_endpoint), .takes_list = true,
   .topic = Topic::servers, .reach = Reach::capacity, .role = Role::free},
  {.name = "model", .hint = "NAME",
   .help = "a built-in model (see 'hpinfer list'), a Hugging Face folder or a cached model ID [resnet50]",
   .scope = model_tests, .field = any_text<&Settings::model>, .topic = Topic::subject, .shows_default = true,
   .reach = Reach::model, .role = Role::work, .official = Official::as_ruled},
  {.name = "weights", .hint = "NAME",
   .help = "auto for a folder's own, or seeded to run its config.json without them [auto]",
   .scope = own_model_tests, .field = choice<&Settings::weights>, .topic = Topic::subject,
   .reach = Reach::model, .role = Role::work, .label = "{} weights"},
  {.name = "mode", .hint = "NAME",
   .help = "performance, or accuracy to run each of the inputs once [performance]", .scope = model_tests,
   .field = choice<&Settings::mode>, .topic = Topic::subject, .reach = Reach::capacity, .role = Role::work},
  {.name = "inputs", .hint = "PATH",
   .help = "a folder of JPEG images, or JSON Lines of token ids, text or chats [seeded samples]",
   .scope = model_tests, .field = any_text<&Settings::inputs>, .topic = Topic::inputs, .reach = Reach::model,
   .role = Role::work, .label = "inputs {}", .objection = "the inputs are not the seeded ones"},
  {.name = "labels", .hint = "FILE", .help = "accuracy: lines of an image's name and its class",
   .scope = labelled_tests, .field = any_text<&Settings::labels>, .topic = Topic::inputs,
   .reach = Reach::result, .role = Role::free},
  {.name = "preprocess", .hint = "NAME",
   .help = "images: untimed, or timed to read and decode each one for its request [untimed]",
   .scope = image_tests, .field = choice<&Settings::preprocess>, .topic = Topic::inputs,
   .reach = Reach::capacity, .role = Role::work, .label = "{} pre-processing",
   .objection = "the inputs are not the seeded ones"},
  {.name = "scenario", .hint = "NAME",
   .help = "offline, server, single-stream, multi-stream, or users for a closed loop [offline]",
   .scope = timed_model_tests, .field = choice<&Settings::scenario>, .topic = Topic::subject,
   .shows_default = true, .reach = Reach::result, .role = Role::work, .official = Official::as_ruled},
  {.name = "backend", .hint = "NAME", .help = "auto, cuda, cpu or reference [auto]", .scope = own_tests,
   .field = choice<&Settings::backend>, .topic = Topic::hardware, .shows_default = true,
   .reach = Reach::engine, .role = Role::free, .official = Official::any},
  {.name = "transport", .hint = "NAME", .help = "auto, nccl or mpi [auto]", .scope = own_tests,
   .field = choice<&Settings::transport>, .topic = Topic::hardware, .shows_default = true,
   .reach = Reach::capacity, .reaches_engine = splits_model, .role = Role::free, .official = Official::any},
  {.name = "precision", .hint = "NAME",
   .help = "auto, fp32, fp16, bf16, fp8 or int8; for a probe also fp64 [auto]", .scope = arithmetic_tests,
   .field = custom<&Settings::precision>(set_precision, spell_precision), .topic = Topic::hardware,
   .shows_default = true, .reach = Reach::engine, .role = Role::work, .official = Official::as_ruled},
  {.name = "attention_precision", .hint = "NAME",
   .help = "BERT in fp8: wide, or fp8 for attention too, which is not official [wide]",
   .scope = fp8_encoder_tests, .field = choice<&Settings::attention_precision>, .must_apply = true,
   .topic = Topic::hardware, .reach = Reach::engine, .role = Role::work, .label = "{} attention",
   .objection = "attention is in fp8"},
  {.name = "kv_cache", .hint = "NAME",
   .help = "language models: wide, or fp8 for the cached keys and values, which is not official [wide]",
   .scope = own_language_tests, .field = choice<&Settings::kv_cache>, .must_apply = true,
   .topic = Topic::hardware, .reach = Reach::engine, .role = Role::work, .label = "{} KV cache",
   .objection = "the KV cache is in fp8"},
  {.name = "placement", .hint = "NAME",
   .help = "spread, local or clients:N, where N ranks only send [spread]", .scope = own_model_tests,
   .field = custom<&Settings::placement>(set_placement, spell_placement), .topic = Topic::hardware,
   .shows_default = true, .reach = Reach::capacity, .reaches_engine = has_client_ranks, .role = Role::work,
   .official = Official::as_ruled},
  {.name = "tensor_parallel", .hint = "N",
   .help = "language models: ranks that share each layer; auto for the fewest that fit, all for each [auto]",
   .scope = own_language_tests, .field = layout_count<&Settings::tensor_parallel>,
   .topic = Topic::tokens, .reach = Reach::engine, .role = Role::tuning, .official = Official::any},
  {.name = "expert_parallel", .hint = "N",
   .help = "mixtures of experts: ranks that share the experts; also auto or all [auto]",
   .scope = own_language_tests, .field = layout_count<&Settings::expert_parallel>,
   .topic = Topic::tokens, .reach = Reach::engine, .role = Role::tuning, .official = Official::any},
  {.name = "pipeline_parallel", .hint = "N",
   .help = "language models: stages that share the layers; also auto or all [auto]",
   .scope = own_language_tests, .field = layout_count<&Settings::pipeline_parallel>,
   .topic = Topic::tokens, .reach = Reach::engine, .role = Role::tuning, .official = Official::any},
  {.name = "routing", .hint = "NAME",
   .help = "mixtures of experts: balanced, skewed or model [balanced if the weights are seeded, else model]",
   .scope = own_mixture_tests, .field = choice<&Settings::routing>, .topic = Topic::tokens,
   .reach = Reach::model, .role = Role::work, .label = "{} routing", .official = Official::as_ruled},
  {.name = "input_tokens", .hint = "N",
   .help = "language models: the length of every prompt, a range LOW-HIGH, or auto for seeded lengths [auto]",
   .scope = seeded_language_tests,
   .field = length_or_range<&Settings::input_tokens, &Settings::most_input_tokens>, .topic = Topic::tokens,
   .reach = Reach::model, .role = Role::work, .label = "{} tokens in", .objection = "the lengths are fixed"},
  {.name = "output_tokens", .hint = "N",
   .help = "language models: the length of every answer, a range LOW-HIGH, or auto for the model's own [auto]",
   .scope = language_tests,
   .field = length_or_range<&Settings::output_tokens, &Settings::most_output_tokens>, .topic = Topic::tokens,
   .reach = Reach::model, .role = Role::work, .label = "{} tokens out", .objection = "the lengths are fixed"},
  {.name = "batch", .hint = "N", .help = "the largest batch, or auto to tune it [auto]",
   .scope = batched_tests, .field = count_or_auto<&Settings::batch, 65536>, .topic = Topic::load,
   .reach = Reach::capacity, .role = Role::tuning, .official = Official::any},
  {.name = "served_model", .hint = "NAME",
   .help = "outside servers: their name for the model [the model's, or their only one]",
   .scope = endpoint_tests, .field = any_text<&Settings::served_model>, .topic = Topic::servers,
   .reach = Reach::capacity, .role = Role::work, .label = "served as {}"},
  {.name = "tensors", .hint = "LIST",
   .help = "kserve, tf-serving: the inputs, as in image:FP32:-1x3x224x224; not a sweep [their metadata]",
   .scope = tensor_tests, .field = any_text<&Settings::tensors>, .takes_list = true, .topic = Topic::servers,
   .reach = Reach::capacity, .role = Role::free},
  {.name = "encoding", .hint = "NAME",
   .help = "kserve: json, binary, or auto for binary where the servers offer it [auto]",
   .scope = kserve_tests, .field = choice<&Settings::encoding>, .topic = Topic::servers,
   .reach = Reach::capacity, .role = Role::free},
  {.name = "concurrency", .hint = "N",
   .help = "users: how many, or auto for a curve up to saturation. Outside servers: the requests in flight; "
           "offline keeps this many, server no more [auto]",
   .scope = concurrent_tests, .field = count_or_auto<&Settings::concurrency, most_concurrency>,
   .topic = Topic::servers, .reach = Reach::capacity, .role = Role::free, .is_work_in = users_tests.holds},
  {.name = "think_time", .hint = "SECONDS",
   .help = "users: the mean pause between an answer and that user's next request [0]", .scope = users_tests,
   .field = custom<&Settings::think_time_s>(set_think_time), .topic = Topic::load,
   .reach = Reach::result, .role = Role::work, .label = "thinking for {} s"},
  {.name = "server_gpus", .hint = "N",
   .help = "outside servers: the GPUs behind all of them, for figures per GPU [not known]",
   .scope = endpoint_tests, .field = whole<&Settings::server_gpus, 1, 1'000'000>, .topic = Topic::servers,
   .reach = Reach::result, .role = Role::free},
  {.name = "request_timeout", .hint = "SECONDS",
   .help = "outside servers: the time after which a request has failed [the timeout]",
   .scope = endpoint_tests, .field = seconds<&Settings::request_timeout_s>, .topic = Topic::servers,
   .reach = Reach::result, .role = Role::free},
  {.name = "duration", .hint = "SECONDS", .help = "measured time per test [10]", .scope = timed_tests,
   .field = seconds<&Settings::duration_s>, .topic = Topic::load, .shows_default = true,
   .reach = Reach::result, .role = Role::free, .official = Official::as_ruled},
  {.name = "min_requests", .hint = "N",
   .help = "go on past the duration until there are this many requests [0]", .scope = timed_model_tests,
   .field = whole<&Settings::min_requests, 0, 1'000'000'000'000>, .topic = Topic::load,
   .reach = Reach::result, .role = Role::free, .official = Official::any},
  {.name = "rate", .hint = "PER_SECOND",
   .help = "server: requests/s offered to the whole system, or auto to search [auto]", .scope = server_tests,
   .field = custom<&Settings::rate_per_s>(set_rate), .topic = Topic::load,
   .reach = Reach::result, .role = Role::free, .official = Official::any},
  {.name = "load", .hint = "SHARE",
   .help = "server: the rate as a share of the measured offline rate, such as 0.5", .scope = server_tests,
   .field = custom<&Settings::load>(set_load), .topic = Topic::load,
   .reach = Reach::result, .role = Role::free, .official = Official::any},
  {.name = "arrivals", .hint = "KIND",
   .help = "server: poisson, bursty:CV, or a trace in CSV or JSON Lines [poisson]", .scope = server_tests,
   .field = custom<&Settings::arrivals>(set_arrivals), .topic = Topic::load,
   .reach = Reach::result, .reaches_model = trace_tests.holds, .role = Role::work, .label = "arrivals {}",
   .objection = "the arrivals are not Poisson"},
  {.name = "trace_speed", .hint = "FACTOR", .help = "a trace: how many times as fast it is replayed [1]",
   .scope = trace_tests, .field = custom<&Settings::trace_speed>(set_trace_speed), .topic = Topic::load,
   .reach = Reach::result, .role = Role::work, .label = "at {} times the speed",
   .objection = "the arrivals are not Poisson"},
  {.name = "latency_bound", .hint = "MS",
   .help = "server: the bound on p99 latency [the model's own]. Users: a bound for the goodput [none]",
   .scope = bounded_tests, .field = milliseconds<&Settings::latency_bound_ms>, .topic = Topic::load,
   .reach = Reach::result, .role = Role::work, .label = "p99 ≤ {} ms", .official = Official::as_ruled},
  {.name = "ttft_bound", .hint = "MS",
   .help = "language models: the same for the time to first token",
   .scope = bounded_language_tests, .field = milliseconds<&Settings::ttft_bound_ms>, .topic = Topic::load,
   .reach = Reach::result, .role = Role::work, .label = "TTFT ≤ {} ms", .official = Official::as_ruled},
  {.name = "tpot_bound", .hint = "MS",
   .help = "language models: the same for the time per output token",
   .scope = bounded_language_tests, .field = milliseconds<&Settings::tpot_bound_ms>, .topic = Topic::load,
   .reach = Reach::result, .role = Role::work, .label = "TPOT ≤ {} ms", .official = Official::as_ruled},
  {.name = "bounds", .hint = "NAME",
   .help = "language models: which bounds are the model's own, server or interactive [server]",
   .scope = bounded_language_tests, .field = choice<&Settings::bounds>, .topic = Topic::load,
   .reach = Reach::result, .role = Role::free, .official = Official::any},
  {.name = "service_time", .hint = "MS", .help = "delay: the time for which each batch is held [1]",
   .scope = delay_tests, .field = custom<&Settings::service_time_ms>(set_service_time),
   .shows_default = true, .reach = Reach::model, .role = Role::work, .label = "held {} ms"},
  {.name = "payload", .hint = "BYTES",
   .help = "delay, and tensors of an open size: the size of a request [1024]", .scope = payload_tests,
   .field = custom<&Settings::payload_bytes>(set_payload, spell_payload), .shows_default = true,
   .reach = Reach::model, .role = Role::work, .label = "{} B"},
  {.name = "seed", .hint = "N", .help = "of synthetic weights, samples and arrivals [1]", .scope = all_tests,
   .field = whole<&Settings::seed, 0, largest_seed>, .shows_default = true,
   .reach = Reach::model, .role = Role::free, .objection = "the seed is not 1"},
  {.name = "repeat", .hint = "N", .help = "runs of each test, for a mean and its spread [1]",
   .scope = model_tests, .field = whole<&Settings::repeat, 1, max_runs>, .shows_default = true,
   .reach = Reach::result, .role = Role::free, .official = Official::any},
  {.name = "timeout", .hint = "SECONDS", .help = "the time for which a rank may make no progress [300]",
   .scope = all_tests, .field = seconds<&Settings::timeout_s>, .shows_default = true,
   .reach = Reach::nothing, .role = Role::free, .official = Official::any},
  {.name = "devices", .hint = "LIST",
   .help = "GPU ordinals or UUIDs by local rank; not a sweep [all that are visible]", .scope = own_tests,
   .field = custom<&Settings::devices>(set_devices), .takes_list = true,
   .reach = Reach::engine, .role = Role::free, .official = Official::any},
});
// clang-format on

}  // namespace

std::string Key::flag() const {
  std::string text = "--" + std::string(name);
  std::ranges::replace(text, '_', '-');
  return text;
}

std::span<const Key> keys() { return table; }

const Key& find_key(std::string_view name) {
  std::vector<std::string> names;
  for (const Key& key : keys()) names.emplace_back(key.name);
  return table.at(parse_choice(name, names, "key"));
}

}  // namespace hpinfer::records
