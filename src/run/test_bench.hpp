// The ranks as their own servers, connected and loaded for one test.
#pragma once

#include <optional>
#include <vector>

#include "run/bench.hpp"
#include "run/model_cache.hpp"
#include "run/transports.hpp"
#include "serving/service.hpp"
#include "verdict/traffic_account.hpp"

namespace hpinfer::run {

class TestBench final : public Bench {
 public:
  /// Collective.
  TestBench(const Facilities& facilities, const ReadyTest& test, const ModelCache::Entry& model,
            telemetry::Monitor& monitor);

  [[nodiscard]] bool drains_within(double seconds) const override { return workload_.drains_within(seconds); }
  [[nodiscard]] std::vector<collectives::Route> routes() const override { return routes_; }
  void use(collectives::Route route) override;

 private:
  [[nodiscard]] std::vector<collectives::Route> find_routes() const;
  void connect();
  [[nodiscard]] std::vector<std::optional<verdict::Link>> fit_links(collectives::Transport& transport) const;
  [[nodiscard]] kernels::Device& device() const;
  void load_inputs();
  [[nodiscard]] serving::Naps naps() const;
  records::TestResult measure(const load::Demand& demand) override;
  void describe(records::TestResult& result) const override;

  Workload& workload_;
  const verdict::OutputCheck& check_;
  std::optional<serving::InputFeed> feed_;  ///< with real inputs, in place of the workload's pool
  collectives::Communicator cell_group_;
  serving::Limits limits_;
  std::vector<collectives::Route> routes_;
  std::optional<collectives::Route> route_;
  std::unique_ptr<collectives::Transport> transport_;
  std::vector<std::optional<verdict::Link>> links_;         ///< by rank, on rank 0
  std::vector<std::optional<verdict::Link>> answer_links_;  ///< likewise, where inputs take another route
  std::optional<serving::Exchange> exchange_;
};

}  // namespace hpinfer::run
