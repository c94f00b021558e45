// What the user asked for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace hpinfer::records {

enum class Scenario : std::uint8_t { offline, server, single_stream, multi_stream, users };
enum class Precision : std::uint8_t { automatic, fp32, fp16, bf16, fp8, int8, fp64 };
// The last of each of these three is what a test of outside servers has, and cannot be asked for.
enum class BackendKind : std::uint8_t { automatic, cuda, cpu, reference, remote };
enum class TransportKind : std::uint8_t { automatic, nccl, mpi, http };
enum class Placement : std::uint8_t { spread, local, clients, endpoint };
enum class Bounds : std::uint8_t { server, interactive };
enum class Probe : std::uint8_t { gemm, memory, host_device, links, collectives, burn };
enum class Protocol : std::uint8_t { kserve, tf_serving, openai, openai_chat };
enum class Encoding : std::uint8_t { automatic, json, binary };
enum class Preprocess : std::uint8_t { untimed, timed };
enum class Mode : std::uint8_t { performance, accuracy };
enum class WeightsKind : std::uint8_t { automatic, seeded };
enum class Routing : std::uint8_t { balanced, skewed, model };
/// Of tensors that ruleset 1 keeps wide in every precision.
enum class Width : std::uint8_t { wide, fp8 };

template <class... Word>
constexpr auto words(Word... word) {
  return std::array{std::string_view(word)...};
}

// How each enumerator is written in options, decks and results, in the enumerators' order.
constexpr auto spellings(Scenario /*tag*/) {
  return words("offline", "server", "single-stream", "multi-stream", "users");
}
constexpr auto spellings(Precision /*tag*/) {
  return words("auto", "fp32", "fp16", "bf16", "fp8", "int8", "fp64");
}
constexpr auto spellings(BackendKind /*tag*/) { return words("auto", "cuda", "cpu", "reference", "remote"); }
constexpr auto spellings(TransportKind /*tag*/) { return words("auto", "nccl", "mpi", "http"); }
constexpr auto spellings(Placement /*tag*/) { return words("spread", "local", "clients", "endpoint"); }
constexpr auto spellings(Bounds /*tag*/) { return words("server", "interactive"); }
constexpr auto spellings(Probe /*tag*/) {
  return words("gemm", "memory", "host-device", "links", "collectives", "burn");
}
constexpr auto spellings(Protocol /*tag*/) { return words("kserve", "tf-serving", "openai", "openai-chat"); }
constexpr auto spellings(Encoding /*tag*/) { return words("auto", "json", "binary"); }
constexpr auto spellings(Preprocess /*tag*/) { return words("untimed", "timed"); }
constexpr auto spellings(Mode /*tag*/) { return words("performance", "accuracy"); }
constexpr auto spellings(WeightsKind /*tag*/) { return words("auto", "seeded"); }
constexpr auto spellings(Routing /*tag*/) { return words("balanced", "skewed", "model"); }
constexpr auto spellings(Width /*tag*/) { return words("wide", "fp8"); }

template <class Enum>
  requires std::is_enum_v<Enum>
constexpr std::string_view name_of(Enum value) {
  return spellings(value).at(static_cast<std::size_t>(value));
}

template <class Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  const auto names = spellings(Enum{});
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names.at(index) == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

constexpr bool is_gpu(BackendKind backend) { return backend == BackendKind::cuda; }

/// As a count of a layout, it stands for a sweep. The preflight puts tests in its place, so no result has it.
inline constexpr int all_that_fit = 0;

/// How `arrivals` starts where they are bursty. Their coefficient of variation follows.
inline constexpr std::string_view bursty_prefix = "bursty:";

/// One test, after sweeps are expanded. In a result, what was automatic or left out is filled in.
struct TestSettings {
  std::string model = "resnet50";
  Scenario scenario = Scenario::offline;
  BackendKind backend = BackendKind::automatic;
  TransportKind transport = TransportKind::automatic;
  Precision precision = Precision::automatic;
  Placement placement = Placement::spread;
  int clients = 0;           ///< the N of clients:N
  std::optional<int> batch;  ///< the largest batch; tuned when left out
  double duration_s = 10;
  std::int64_t min_requests = 0;           ///< the test goes on past its duration until it has this many
  std::optional<double> rate_per_s;        ///< Server: searched for when this and `load` are left out
  std::optional<double> load;              ///< Server: the rate as a share of the measured Offline rate
  std::optional<double> latency_bound_ms;  ///< Server: the model's own when left out
  double service_time_ms = 1;              ///< delay
  std::int64_t payload_bytes = 1024;       ///< delay; a multiple of 4
  std::int64_t seed = 1;
  int repeat = 1;
  double timeout_s = 300;
  std::string devices;  ///< ordinals or UUIDs by local rank, between commas; empty: all that are visible
  // Language models.
  std::optional<int> tensor_parallel;  ///< ranks that share each layer; the fewest that fit when left out
  std::optional<int> input_tokens;     ///< seeded lengths when left out
  std::optional<int> output_tokens;
  Bounds bounds = Bounds::server;  ///< Server: which of the model's bounds stand in for those left out
  std::optional<double> ttft_bound_ms;
  std::optional<double> tpot_bound_ms;
  std::optional<Probe> probe;  ///< it runs in place of a model
  // Outside servers. With a protocol, every rank only sends.
  std::optional<Protocol> protocol;
  std::string endpoint;      ///< URLs, between commas
  std::string served_model;  ///< the model's name on the servers
  std::string tensors;       ///< its inputs, as in "image:UINT8:-1x224x224x3", between commas
  Encoding encoding = Encoding::automatic;
  std::optional<int> concurrency;           ///< users, or HTTP requests in flight, over the whole system
  std::optional<double> request_timeout_s;  ///< `timeout_s` when left out
  // Real inputs.
  std::string inputs;  ///< a folder of JPEG images, or JSON Lines; empty: seeded samples
  std::string labels;
  Preprocess preprocess = Preprocess::untimed;
  Mode mode = Mode::performance;
  WeightsKind weights = WeightsKind::automatic;  ///< `seeded` runs a folder's config.json without its weights
  // With `tensor_parallel`, the layout. A result leaves these two out where hpinfer chose 1.
  std::optional<int> expert_parallel;
  std::optional<int> pipeline_parallel;
  std::optional<Routing> routing;      ///< of a mixture of experts
  std::optional<double> think_time_s;  ///< users: the mean
  std::string arrivals;                ///< Server: "bursty:CV" or a trace's path; empty: Poisson
  std::optional<double> trace_speed;
  // With these, `input_tokens` and `output_tokens` are the low ends of ranges.
  std::optional<int> most_input_tokens;
  std::optional<int> most_output_tokens;
  std::optional<int> server_gpus;  ///< behind all outside servers, as the user states it
  Width attention_precision = Width::wide;
  Width kv_cache = Width::wide;

  [[nodiscard]] int ranks_per_copy() const {
    return tensor_parallel.value_or(1) * expert_parallel.value_or(1) * pipeline_parallel.value_or(1);
  }
  /// The one that decides how much rounding the output check allows.
  [[nodiscard]] Precision coarsest_precision() const {
    return kv_cache == Width::fp8 ? Precision::fp8 : precision;
  }
  [[nodiscard]] bool splits_model() const { return ranks_per_copy() > 1; }
  [[nodiscard]] bool for_accuracy() const { return mode == Mode::accuracy; }
  /// Then a language model's check samples are unlike its requests.
  [[nodiscard]] bool has_users_lengths() const {
    return input_tokens || output_tokens || !inputs.empty() || replays_trace();
  }
  [[nodiscard]] bool replays_trace() const {
    return !arrivals.empty() && !arrivals.starts_with(bursty_prefix);
  }
  [[nodiscard]] bool asks_servers_for_text() const {
    return protocol == Protocol::openai || protocol == Protocol::openai_chat;
  }
  /// Then a rank's rate depends on its own device alone.
  [[nodiscard]] bool rates_devices() const {
    return !probe && scenario == Scenario::offline && placement == Placement::local && !for_accuracy();
  }

  bool operator==(const TestSettings&) const = default;
};

struct Property {
  std::string name;
  std::string value;
};

}  // namespace hpinfer::records

namespace hpinfer {  // every layer speaks of these
using records::BackendKind, records::Probe, records::Property, records::Scenario, records::TestSettings,
    records::TransportKind;
}
