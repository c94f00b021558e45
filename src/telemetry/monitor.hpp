// One rank's energy and time series.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "records/result.hpp"
#include "telemetry/sysfs.hpp"

namespace hpinfer::telemetry {

struct MonitorSetup {
  int rank = 0;
  std::string pci_bus_id;         ///< empty for a test on the CPU: no GPU meter is opened then
  bool accounts_for_gpu = false;  ///< true on one rank per physical GPU
  bool reads_node = false;        ///< true on one rank per node
  Sources sources;
};

/// What a rank has done so far. Only differences are used.
struct Work {
  std::int64_t samples = 0;
  double busy_s = 0;
};

struct Window {
  std::vector<records::EnergyReading> meters;  ///< a meter that gave no figure has a row that says why
  std::vector<records::SeriesPoint> series;    ///< at most 256 points
};

struct Power {
  std::string scope;
  double watts = 0;
};

/// A missing or failing meter never throws. Windows may follow one another, but not overlap.
class Monitor {
 public:
  explicit Monitor(const MonitorSetup& setup);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  [[nodiscard]] bool has_meter() const;

  /// Sleeps while it measures the idle power that later windows report; without a meter, returns at once.
  /// Under one second gives no figure. The node's other ranks should sleep meanwhile, not spin.
  void measure_idle(double seconds);

  /// Returns at once. The sampler's thread reads the meters, and calls `work` until `stop` returns.
  void start(std::function<Work()> work);
  Window stop();

  /// The latest power of the meters that this rank accounts for, in their first scope. Never waits.
  [[nodiscard]] std::optional<Power> power() const;

 private:
  class Sampler;
  std::unique_ptr<Sampler> sampler_;
};

}  // namespace hpinfer::telemetry
