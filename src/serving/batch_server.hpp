#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "engine/engine.hpp"
#include "serving/batching.hpp"
#include "serving/exchange.hpp"
#include "serving/messages.hpp"
#include "serving/server.hpp"

namespace hpinfer::serving {

/// Batches what arrives, in order of arrival, and answers it.
class BatchServer final : public Server {
 public:
  struct Setup {
    const models::Model& model;
    engine::Engine& engine;
    const ServiceCurve& curve;
    int largest_batch;
    double nap_s;  ///< the longest pause between two steps
    double timeout_s;
  };

  BatchServer(const Setup& setup, Exchange& exchange, ServedCounts& counts)
      : setup_(setup), exchange_(exchange), counts_(counts) {}

  bool step() override;
  [[nodiscard]] bool computing() const override { return !running_.empty(); }
  void nap(double seconds) override { setup_.engine.nap(seconds); }

 private:
  /// The samples of one delivery that are in one batch.
  struct Part {
    int client = 0;
    std::int64_t first_id = 0;
    std::size_t samples = 0;
    std::size_t output_floats = 0;
    Timing timing;
    bool completes_delivery = false;
    bool apart = false;
    std::vector<std::uint32_t> sample_bytes;
    std::span<const std::byte> payload;
  };
  struct Running {
    int samples = 0;
    std::vector<Part> parts;
  };

  Part take_part(std::size_t most_samples);
  void start_batch();
  void finish_batch(const engine::Answers& answers);
  [[nodiscard]] double running_for_s() const;
  [[nodiscard]] bool batch_is_due() const;

  Setup setup_;
  Exchange& exchange_;
  ServedCounts& counts_;
  std::deque<Delivery> waiting_;
  std::size_t taken_from_front_ = 0;
  int queued_ = 0;
  std::deque<Running> running_;
  std::int64_t front_began_ns_ = 0;
  std::int64_t front_began_awake_ns_ = 0;
  double sample_copy_s_ = 0;  ///< to the device, in the last batch
};

}  // namespace hpinfer::serving
