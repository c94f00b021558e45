// What a rank sends to outside servers, and how it reads their replies.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/dataset.hpp"
#include "serving/http/call.hpp"
#include "serving/http/discovery.hpp"
#include "serving/ledger.hpp"

namespace hpinfer::serving::http {

/// One sample of a request.
struct Pick {
  std::int64_t sample = 0;  ///< in accuracy mode its place in the inputs; else a count that only rises
  int check_sample = -1;    ///< if it is one, that one goes in the sample's place
  load::DueSample due;
};

struct RaisedDoubt {
  records::Doubt kind;
  std::string evidence;
};

struct Reply {
  bool wrong_id = false;
  std::vector<double> output_errors;  ///< of its check samples
  double flops = 0;
  std::optional<double> server_ms;
  std::optional<TokenTimes> tokens;  ///< without the TTFT, which counts from the schedule
  std::int64_t first_token_ns = 0;
  std::optional<int> cached_tokens;
  std::vector<RaisedDoubt> doubts;
  std::int64_t reading_ns = 0;           ///< spent on unpacking while the reply was still coming
  std::vector<std::string> predictions;  ///< accuracy: by pick
};

/// The stages of one HTTP request, in order. It is used for one after another.
class Request {
 public:
  explicit Request(const Access& access) : call(access) {}
  virtual ~Request() = default;
  /// Ingest and pre-processing, unless they were done beforehand. `picks` stay until `unpack`.
  virtual void prepare(std::span<const Pick> picks, models::InputTimes& times) = 0;
  virtual void pack(const ServerInfo& server, std::int64_t id) = 0;
  /// After a call that succeeded. Throws a Failure.
  virtual Reply unpack() = 0;

  Call call;
};

class Traffic {
 public:
  struct Setup {
    const TestSettings& settings;
    const Access& access;
    const models::Model* model;      ///< null if hpinfer does not know it
    const models::Dataset* dataset;  ///< null for seeded samples
    /// The host's answers to the model's check samples; none if the servers' answers are not checked.
    std::vector<std::vector<float>> expected;
    int test_index;
    int rank;
    int ranks;
    std::function<void()> heartbeat;
  };

  virtual ~Traffic() = default;
  [[nodiscard]] virtual std::unique_ptr<Request> make_request() = 0;
  /// Before each run.
  virtual void open(Ledger& /*ledger*/) {}
  /// How many check samples there are to mix into it.
  [[nodiscard]] virtual int check_samples() const = 0;
  /// As `records::Accuracy::kind`.
  [[nodiscard]] virtual std::string_view prediction_kind() const = 0;
};

// Both throw InputError. What `setup` refers to outlives them.
std::unique_ptr<Traffic> make_tensor_traffic(Traffic::Setup setup, const std::vector<TensorSpec>& inputs);
std::unique_ptr<Traffic> make_text_traffic(Traffic::Setup setup, std::optional<int> server_vocabulary);

}  // namespace hpinfer::serving::http
