// The half of a client that matches answers to requests, and checks them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "models/sample_pool.hpp"
#include "serving/exchange.hpp"
#include "serving/input_feed.hpp"
#include "serving/ledger.hpp"
#include "verdict/output_check.hpp"

namespace hpinfer::serving {

/// A request with the lengths of a trace's line, which no pool holds.
struct TracedRequest {
  std::vector<std::byte> bytes;
  double flops = 0;
};

struct SentSample {
  std::int64_t id = 0;  ///< a request's samples have consecutive ids, from a multiple of their count
  int pool_index = 0;
  std::int64_t scheduled_ns = 0;
  std::int64_t picked_ns = 0;
  bool ends_message = false;
  models::InputTimes input_times;               ///< what it waited for, between its picking and its sending
  bool apart = false;                           ///< as in `Header`
  std::shared_ptr<const TracedRequest> traced;  ///< in place of the pool's entry
};

class AnswerReader {
 public:
  struct Setup {
    const models::SamplePool& pool;
    const verdict::OutputCheck& check;
    int request_samples;
    Exchange& exchange;
    Ledger& ledger;
    InputFeed* feed = nullptr;  ///< with real inputs
  };

  virtual ~AnswerReader() = default;
  virtual void expect(int server, const SentSample& sample) = 0;
  /// Enters a message in the ledger, and returns the number of samples that it completes.
  virtual int read(int server, std::span<const std::byte> message) = 0;
};

using ReaderMaker = std::unique_ptr<AnswerReader> (*)(const AnswerReader::Setup& setup);
std::unique_ptr<AnswerReader> make_batch_reader(const AnswerReader::Setup& setup);
std::unique_ptr<AnswerReader> make_token_reader(const AnswerReader::Setup& setup);

}  // namespace hpinfer::serving
