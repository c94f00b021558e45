// The ranks as their own servers, connected and loaded for one test.
#pragma once

#include <optional>
#include <vector>

#include "measure/system_under_test.hpp"
#include "verdict/traffic_account.hpp"
#include "workloads/model_cache.hpp"

namespace hpinfer::measure {

class RankServers final : public SystemUnderTest {
 public:
  /// Collective.
  RankServers(const JobContext& context, const preflight::RankTest& test,
              const workloads::ModelCache::Entry& model, telemetry::Monitor& monitor);

  void get_ready(const UntimedRun& run) override;
  void conclude(TestResult& result, std::span<const std::string> hosts) const override;

 private:
  void use(collectives::Route route);
  void connect();
  [[nodiscard]] std::vector<std::optional<verdict::LinkModel>> fit_links(
      collectives::Transport& transport) const;
  [[nodiscard]] kernels::Device& device() const;
  void load_inputs();
  [[nodiscard]] bool sets_checks_apart() const;
  [[nodiscard]] int serving_devices() const;
  [[nodiscard]] serving::Naps naps() const;
  TestResult measure(const TimingWindow& window) override;
  void describe(TestResult& result) const override;

  const preflight::RankTest& test_;
  workloads::Workload& workload_;
  const verdict::OutputCheck& check_;
  std::string scales_note_;
  std::optional<serving::InputFeed> feed_;  ///< with real inputs, in place of the workload's pool
  collectives::Communicator cell_group_;
  serving::Limits limits_;
  std::vector<collectives::Route> routes_;
  std::vector<records::RouteTrial> route_trials_;
  std::optional<collectives::Route> route_;
  std::unique_ptr<collectives::Transport> transport_;
  std::vector<std::optional<verdict::LinkModel>> links_;  ///< by rank, on rank 0
  std::vector<std::optional<verdict::LinkModel>>
      answer_links_;  ///< likewise, where inputs take another route
  std::optional<serving::Exchange> exchange_;
};

}  // namespace hpinfer::measure
