// Outside servers, with the ranks as their clients.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/system_under_test.hpp"
#include "serving/http/client.hpp"
#include "workloads/model_cache.hpp"

namespace hpinfer::measure {

class HttpServers final : public SystemUnderTest {
 public:
  /// Collective.
  HttpServers(const JobContext& context, const preflight::HttpTest& test, workloads::ModelCache& models,
              telemetry::Monitor& monitor);

  void get_ready(const UntimedRun& run) override;
  void conclude(TestResult& result, std::span<const std::string> hosts) const override;
  [[nodiscard]] TestSettings capacity_settings() const override;

 private:
  TestResult measure(const TimingWindow& window) override;
  void describe(TestResult& result) const override;
  /// Returns why it could not be done for every server, or nothing. Collective.
  std::string check_language_model(serving::http::ClientCounts& counts);
  /// Collective. Asks only servers that have answered nothing so far.
  void refuse_chat_only_servers() const;
  [[nodiscard]] double timeout_s() const;

  const preflight::HttpTest& test_;
  std::vector<std::vector<float>> expected_;
  std::unique_ptr<serving::http::Traffic> traffic_;
  std::optional<serving::http::Client> client_;
  std::vector<serving::http::ServerCounts> latest_counts_;  ///< of this rank's servers
  int offline_concurrency_ = 0;
  std::map<std::string, std::int64_t> errors_;  ///< by kind, in all runs of this repeat
};

}  // namespace hpinfer::measure
