// What a job measured.
//
// These structs are the result format: a member's name is its name in the HDF5 file, and the name's
// suffix is its unit. So members may be added, but never renamed or removed. What was not measured is empty.
// A stored `residual` is the output check's error, and `probes` of a rank or a server count check samples.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "records/acceptance.hpp"
#include "records/accuracy.hpp"
#include "records/endpoint.hpp"
#include "records/health.hpp"
#include "records/probes.hpp"
#include "records/score.hpp"
#include "records/settings.hpp"

namespace hpinfer::records {

inline constexpr int current_format_version = 1;
inline constexpr int current_ruleset_version = 1;

struct LatencySummary {
  double mean_ms = 0;
  double min_ms = 0;
  double p50_ms = 0;
  double p90_ms = 0;
  double p95_ms = 0;
  double p99_ms = 0;
  double p999_ms = 0;
  double max_ms = 0;
};

/// They add up to the latency. One that a test does not have is 0.
struct Stages {
  double send_lag_ms = 0;
  double pack_ms = 0;
  double transfer_ms = 0;
  double queue_ms = 0;
  double copy_in_ms = 0;
  double compute_ms = 0;
  double return_ms = 0;
  // With timed pre-processing, between the send lag and the packing.
  double ingest_ms = 0;
  double preprocess_ms = 0;
  // With outside servers, in place of all that follows the packing.
  double request_response_ms = 0;
  double unpack_ms = 0;
};

/// The figures of a language model.
struct TokenFigures {
  std::int64_t input_tokens = 0;
  std::int64_t output_tokens = 0;
  double tokens_per_s = 0;             ///< output tokens, over the whole system
  std::optional<LatencySummary> ttft;  ///< from the scheduled arrival to the first token's
  std::optional<LatencySummary> tpot;  ///< (latency - TTFT) / (tokens - 1), by request
  std::optional<std::int64_t> ttft_over_bound;
  std::optional<std::int64_t> tpot_over_bound;
  std::optional<std::int64_t> latency_over_bound;  ///< end to end; the test's `over_bound` counts any bound
  // Of the mean replica. A step is prefill if it holds any prompt tokens, and decode otherwise.
  double prefill_s = 0;
  double decode_s = 0;
  std::optional<double> prefill_tokens_per_s;  ///< prompt tokens, over `prefill_s`
  std::optional<double> decode_tokens_per_s;   ///< the tokens of decode steps, over `decode_s`
  // Of the mean rank.
  std::optional<double>
      decode_bytes_per_s;         ///< weights and cache that decode steps must read, over `decode_s`
  double memory_bytes_per_s = 0;  ///< measured, with all ranks reading at once
  std::optional<double> decode_bandwidth_share;
  int replicas = 0;
  int step_tokens = 0;            ///< the most in one step
  std::int64_t cache_tokens = 0;  ///< the room in each replica's KV cache
  double peak_cache_share = 0;
  // Of a split model.
  std::optional<std::int64_t> exchanged_bytes;  ///< that all ranks sent in its exchanges, padding included
  std::optional<std::int64_t> useful_bytes;     ///< of those, the tokens that the receiver had a use for
  std::optional<int> expert_group_nodes;        ///< the fewest nodes that any expert group spans
  std::optional<double> expert_imbalance;       ///< the picks of a layer's busiest rank over its mean rank's
  std::optional<double> pipeline_idle_share;    ///< of the stages' time, while their replica had steps to run
  std::optional<LatencySummary> token_gap;      ///< between two tokens of one answer
  std::optional<LatencySummary> longest_gap;    ///< the longest of those, by request
  std::optional<double> mean_input_tokens;
  std::optional<double> mean_output_tokens;
  std::optional<double> input_tokens_per_s;
};

/// What the users scenario adds. All other figures of its test are of the steady window.
struct UserFigures {
  bool steady = false;
  bool filled =
      false;  ///< before the window opened, all users had started and their first requests had ended
  double fill_s = 0;
  double longest_request_s = 0;  ///< in the window or outside it
  std::optional<double>
      drift;  ///< the rate of the window's second half less that of the first, over the mean
  std::optional<double> drift_limit;
  std::optional<double> mean_think_s;
};

/// The requests that met all of their bounds.
struct Goodput {
  double met_share = 0;
  double requests_per_s = 0;
  std::optional<double> tokens_per_s;  ///< their output tokens
};

/// One rank's part in a test.
struct RankRow {
  int rank = 0;
  int cell = 0;
  // As a client.
  std::int64_t issued = 0;
  std::int64_t requests = 0;  ///< answered
  std::int64_t over_bound = 0;
  std::int64_t sent_bytes = 0;  ///< input, to other ranks
  double duration_s = 0;
  std::optional<double> p50_ms;
  std::optional<double> p99_ms;
  Stages stages;  ///< means; zero without requests
  double clock_uncertainty_ms = 0;
  // As a server, judged by its clients.
  bool serves = false;
  std::int64_t served = 0;
  std::int64_t served_late = 0;
  std::int64_t batches = 0;
  std::int64_t received_bytes = 0;
  double served_flops = 0;
  double busy_s = 0;
  std::int64_t wrong_ids = 0;
  std::int64_t wrong_checksums = 0;
  std::int64_t probes = 0;
  std::optional<double> residual;  ///< the worst of its probes
  std::int64_t peak_memory_bytes = 0;
  std::int64_t wrong_before = 0;  ///< untimed runs, such as the warm-up, in which it gave wrong answers
  // As a client of outside servers.
  std::int64_t failed = 0;
  std::optional<double> client_busy;  ///< the share of the time in which it was not waiting for them
  // Its place in a split model. Each counts from 0, and is empty where the model is not split that way.
  std::optional<int> copy;
  std::optional<int> tensor_rank;
  std::optional<int> expert_rank;
  std::optional<int> stage;
  std::int64_t wrong_receipts = 0;  ///< times that a token of its own came back without its experts' receipts
  std::int64_t wrong_handovers =
      0;  ///< times that its stage did not get, or did not change, the rows sent to it
  std::optional<double> pick_error;  ///< with `model` routing: see `Replay`
  std::int64_t uncounted = 0;        ///< users: requests that were answered outside the steady window
};

/// Where one rank's time goes in the mean step or batch. A decode step is what a sequence waits for a token.
struct TrafficRow {
  int rank = 0;
  std::string kind;        ///< "decode" or "prefill" steps of a split model, or "batch"
  int group = 0;           ///< the first rank of its copy of the model, or its cell
  std::int64_t timed = 0;  ///< the steps or batches behind the means
  double answers = 0;      ///< the tokens that a step produces, or the requests in a batch
  /// A step's four parts add up to it. A batch's may exceed it, since its transfer overlaps compute.
  double whole_ms = 0;
  double compute_ms = 0;
  double waiting_ms = 0;  ///< for the slowest rank, or for the next batch
  double latency_ms = 0;  ///< the part of the exchange that its bytes do not explain
  double wire_ms = 0;
  double sent_bytes = 0;
  double received_bytes = 0;
  std::optional<double> transfer_utilisation;  ///< of the link, during the exchange
  std::optional<double> whole_utilisation;
  std::optional<double> link_latency_ms;  ///< the fit
  std::optional<double> link_bytes_per_s;
};

/// One kind of exchange, in one rank's mean step. A `TrafficRow` has the sums of these.
struct ExchangeRow {
  int rank = 0;
  std::string kind;      ///< of the step: "decode" or "prefill"
  std::string exchange;  ///< "all-reduce", "dispatch", "combine", "receive" or "send"
  int count = 0;         ///< in a step
  double waiting_ms = 0;
  double latency_ms = 0;
  double wire_ms = 0;
  double sent_bytes = 0;
  double received_bytes = 0;
  double useful_bytes = 0;  ///< of those received, or for "combine" and "send" of those sent
  double link_latency_ms = 0;
  double link_bytes_per_s = 0;
  std::optional<double> picks;  ///< "combine": that this rank's experts served, over all layers
};

/// How far the output check went with `model` routing, where the host follows the device's picks.
struct Replay {
  std::int64_t check_answers = 0;  ///< in the run
  std::int64_t replayed_answers = 0;
  std::int64_t picks = 0;            ///< in those, over all tokens and layers
  std::int64_t differing_picks = 0;  ///< that the host would not have made
  /// The worst pick's distance below the host's last one, in standard deviations of the router's logits.
  double pick_error = 0;
  double pick_error_limit = 0;
};

/// `count` latencies above `lower_ms`, up to `upper_ms`.
struct HistogramBin {
  int rank = -1;  ///< -1 in the pooled histogram
  double lower_ms = 0;
  double upper_ms = 0;
  std::int64_t count = 0;
};

/// A rank's state over the interval that ends `time_s` into the test.
struct SeriesPoint {
  int rank = 0;
  double time_s = 0;
  double samples_per_s = 0;  ///< served
  double utilisation = 0;    ///< the share of the time spent computing
  std::optional<double> power_w;
  std::optional<double> core_clock_mhz;
  std::optional<double> memory_clock_mhz;
  std::optional<double> temperature_c;
  std::optional<std::int64_t> throttle_reasons;  ///< NVML's bits, joined over the interval
};

struct Trace {
  int rank = 0;
  int server = 0;
  std::int64_t request = 0;
  int batch = 0;  ///< the size of the batch that it ran in
  double scheduled_s = 0;
  double latency_ms = 0;
  Stages stages;
  std::optional<double> ttft_ms;
  std::optional<int> output_tokens;
};

/// One physical meter over one test.
struct EnergyReading {
  int rank = 0;
  std::string scope;   ///< "gpu-board", "gpu-module", "cpu-package" or "node"
  std::string meter;   ///< "nvml", "rapl", "cray-pm" or "hwmon"
  std::string method;  ///< "counter" or "sampled"
  std::string device;
  std::optional<double> energy_j;
  std::optional<double> idle_w;
  double window_s = 0;
  std::string start_utc;
  std::string end_utc;
  std::string note;  ///< why there is no figure
};

/// All meters of one scope. A scope that misses a device or a node has no total.
struct EnergyTotal {
  std::string scope;
  std::string meter;
  std::string method;
  int devices = 0;
  double energy_j = 0;
  double mean_w = 0;
  std::optional<double> idle_w;
  std::optional<double> per_sample_j;
  std::optional<double> per_token_j;  ///< per output token
};

/// One run of the search for the highest valid rate.
struct SearchStep {
  bool confirming = false;
  double rate_per_s = 0;
  double duration_s = 0;
  std::int64_t requests = 0;
  std::optional<double> p99_ms;
  bool passed = false;
  std::optional<double> ttft_p99_ms;
  std::optional<double> tpot_p99_ms;
  std::optional<std::int64_t> over_bound;
};

/// What the search found out about the rate that is valid half the time.
struct RateBracket {
  std::optional<double> valid_per_s;    ///< the highest rate of a valid full run
  std::optional<double> invalid_per_s;  ///< the lowest rate above it that failed, in a full or a short run
};

/// A short run over one route, from which `transport auto` chose.
struct RouteTrial {
  std::string route;  ///< as in `TestResult::transport_route`
  double samples_per_s = 0;
  double duration_s = 0;
  std::optional<double> p99_ms;  ///< Server, where all routes are offered the same rate
};

/// One run of one test.
struct TestResult {
  int test_index = 0;  ///< its place in the plan; repeats share it
  int repeat_index = 0;
  TestSettings settings;
  std::string weights;          ///< "synthetic", or where they were read
  std::string transport_route;  ///< "none", "mpi-host", "mpi-device", "nccl" or "http"
  bool valid = false;
  std::vector<std::string> reasons;  ///< why it is not valid
  std::vector<std::string> notes;    ///< what was not measured, and other things worth knowing
  std::string limited_by;            ///< the part that docs/reference/network.md names, such as "device"
  std::optional<double> residual;
  std::optional<double> residual_limit;
  std::string start_utc;
  std::string end_utc;
  double duration_s = 0;
  std::int64_t requests = 0;  ///< a MultiStream request has 8 samples; all others have one
  std::int64_t samples = 0;
  std::optional<std::int64_t> over_bound;
  std::optional<std::int64_t> requests_required;  ///< by the early-stopping test
  std::optional<double> rate_offered_per_s;
  double samples_per_s = 0;
  std::optional<double> per_sample_flops;
  std::optional<double> tflop_per_s;
  std::int64_t moved_bytes = 0;  ///< between ranks: input, and a split model's exchanges
  double mean_batch = 0;
  double utilisation = 0;
  std::optional<double> latency_growth;  ///< Server: seconds of latency gained per second
  bool overloaded = false;  ///< Server: the clients fell so far behind that they gave up their schedule
  std::optional<double> early_stopping_ms;  ///< streams: the bound on p90 (p99 for MultiStream)
  std::optional<LatencySummary> latency;
  std::optional<Stages> stages;  ///< means
  double clock_uncertainty_ms = 0;
  std::vector<EnergyTotal> energy;  ///< the first is the headline figure
  std::vector<EnergyReading> meters;
  std::vector<RankRow> ranks;
  std::vector<HistogramBin> histogram;
  std::vector<HistogramBin> rank_histograms;  ///< coarser
  std::vector<SeriesPoint> series;
  std::vector<Trace> traces;
  std::vector<SearchStep> search;
  std::optional<TokenFigures> tokens;
  std::vector<HistogramBin> ttft_histogram;
  std::vector<HistogramBin> tpot_histogram;
  std::vector<TrafficRow> traffic;
  std::string limit_sentence;  ///< `limited_by`, in plain words and with its evidence
  bool batch_tuned = false;
  std::optional<EndpointFigures> endpoint;
  std::optional<Accuracy> accuracy;
  std::optional<RateBracket> bracket;
  std::optional<double> duration_needed_s;  ///< where early stopping lacked requests
  std::vector<RouteTrial> route_trials;
  bool checks_apart = false;  ///< check samples ran beside the requests, and count in no figure
  std::vector<ExchangeRow> exchanges;
  std::optional<Replay> replay;
  std::optional<int> serving_devices;  ///< GPUs, or ranks on a CPU; for outside servers, `server_gpus`
  std::optional<UserFigures> users;
  std::optional<Goodput> goodput;
  std::vector<HistogramBin> token_gap_histogram;
};

/// The speed that nine answers in ten reach.
inline std::optional<double> tokens_per_s_per_user(const TestResult& test) {
  if (!test.tokens || !test.tokens->tpot || test.tokens->tpot->p90_ms <= 0) return std::nullopt;
  return 1e3 / test.tokens->tpot->p90_ms;
}

inline std::optional<double> tokens_per_s_per_gpu(const TestResult& test) {
  if (!test.tokens || !test.serving_devices) return std::nullopt;
  return test.tokens->tokens_per_s / *test.serving_devices;
}

/// Output tokens.
inline std::optional<double> tokens_per_kwh(const EnergyTotal& energy) {
  constexpr double kwh_j = 3.6e6;
  return energy.per_token_j > 0 ? std::optional(kwh_j / *energy.per_token_j) : std::nullopt;
}

/// A point of a curve that had ended before it.
struct SkippedTest {
  int test_index = 0;
  std::string reason;
};

/// One figure over the valid runs of a repeated test.
struct RepeatSummary {
  int test_index = 0;
  std::string figure;  ///< "samples_per_s", "p99_ms" or "per_sample_j"; it carries the unit
  int runs = 0;
  double mean = 0;
  double deviation = 0;  ///< the sample standard deviation
  double lowest = 0;
  double highest = 0;
  double ci95_low = 0;  ///< Student's interval for the mean, cut off at 0
  double ci95_high = 0;
};

/// Whether a test's requests pass through this stage.
inline bool has_stage(const TestResult& test, double Stages::* stage) {
  if (stage == &Stages::send_lag_ms || stage == &Stages::pack_ms) return true;
  if (stage == &Stages::ingest_ms || stage == &Stages::preprocess_ms)
    return test.stages && (*test.stages).*stage > 0;
  return test.endpoint.has_value() == (stage == &Stages::request_response_ms || stage == &Stages::unpack_ms);
}

/// Where a rank ran.
struct RankInfo {
  int rank = 0;
  int node = 0;
  int local_rank = 0;
  std::string host;
  std::string kernel;  ///< the operating system's release
  std::string cpu_model;
  std::string cpus;  ///< its binding, as in "0-7,64-71"
  std::string numa_nodes;
  int threads = 0;
  std::string device;
  std::string device_uuid;
  std::string pci_bus_id;
  std::int64_t device_memory_bytes = 0;
  std::string driver;
  std::optional<double> max_core_clock_mhz;
  std::optional<double> max_memory_clock_mhz;
  std::optional<double> power_limit_w;
  std::optional<double> default_power_limit_w;
  double timer_resolution_s = 0;
  // What a GPU's nameplate rates follow from, with its clocks.
  std::optional<int> compute_capability;  ///< 90 for sm_90
  std::optional<int> multiprocessors;
  std::optional<int> memory_bus_bits;
  int gpus_on_node = 0;  ///< NVIDIA GPUs on the PCI bus, used or not
  std::string device_serial;
  std::string device_part_number;
  std::string vbios;
  std::string nvlink_domain;  ///< the same for GPUs of several nodes that NVLink joins
};

/// What identifies the contents of one of the job's files or folders.
struct InputDigest {
  std::string kind;  ///< "weights", "config", "inputs", "labels", "trace" or "baseline"
  std::string name;  ///< as it was given
  std::string digest;
};

struct JobResult {
  int format_version = current_format_version;
  int ruleset_version = current_ruleset_version;
  bool complete = false;
  int runs_planned = 0;
  int rank_count = 0;
  int node_count = 0;
  std::string start_utc;
  std::string end_utc;
  std::string command;
  std::string deck;  ///< its text
  std::vector<std::string> notes;
  std::vector<Property> system;       ///< the deck's labels
  std::vector<Property> build;        ///< version, commit, compiler, flags
  std::vector<Property> libraries;    ///< name and version
  std::vector<Property> environment;  ///< variables that steer the libraries and the launcher
  std::vector<Property> tuning;  ///< the plan that rank 0 ran for each op and shape, and those it dropped
  std::vector<RankInfo> ranks;
  std::vector<TestResult> tests;
  std::vector<RepeatSummary> repeats;
  std::vector<std::string> plan;         ///< each test and probe, as its settings stood before it ran
  std::vector<std::string> resumed_utc;  ///< the start of each later launch
  std::vector<ProbeResult> probes;
  std::optional<Score> score;
  bool official = false;
  std::vector<std::string> unofficial_reasons;
  std::optional<Health> health;  ///< with acceptance
  std::optional<Acceptance> acceptance;
  std::string simulation;  ///< what stood in for the hardware; empty in a measurement
  bool published = false;  ///< a small copy to share, without names, paths or traces
  std::vector<InputDigest> input_digests;
  std::vector<Property> accept_terms;  ///< those of [accept] that have a value, given or by default
  // Tests and probes that ran again because they had found a suspect. They count in acceptance alone.
  std::vector<TestResult> retests;
  std::vector<ProbeResult> retested_probes;
  std::vector<SkippedTest> skipped;  ///< `runs_planned` leaves them out
};

}  // namespace hpinfer::records

namespace hpinfer {  // every layer speaks of these
using records::JobResult, records::RankInfo, records::TestResult;
using records::LatencySummary, records::RankRow, records::Stages;
}  // namespace hpinfer
