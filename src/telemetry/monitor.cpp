#include "telemetry/monitor.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "records/text.hpp"
#include "telemetry/energy_integrator.hpp"
#include "telemetry/meters.hpp"
#include "telemetry/series.hpp"

namespace hpinfer::telemetry {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds sampling_period{0.25};

double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

std::vector<EnergyIntegrator> start_integrators(const std::vector<Meter>& meters, Clock::time_point start) {
  std::vector<EnergyIntegrator> integrators(meters.begin(), meters.end());
  for (auto& integrator : integrators) integrator.read(seconds_since(start));
  return integrators;
}

/// Empty unless every meter of the scope has a figure.
std::optional<double> watts_of(const std::vector<EnergyIntegrator>& integrators, std::string_view scope) {
  std::optional<double> sum;
  for (const auto& integrator : integrators) {
    if (integrator.meter().scope != scope) continue;
    if (!integrator.watts()) return std::nullopt;
    sum = sum.value_or(0) + *integrator.watts();
  }
  return sum;
}

const char* method_of(const Meter& meter) {
  if (meter.joules) return "counter";
  return meter.watts ? "sampled" : "";
}

}  // namespace

class Monitor::Sampler {
 public:
  explicit Sampler(const MonitorSetup& setup) : rank_(setup.rank) {
    if (!setup.pci_bus_id.empty()) gpu_.emplace(setup.sources.nvml_library, setup.pci_bus_id);
    if (gpu_ && setup.accounts_for_gpu) meters_ = gpu_meters(*gpu_, setup.pci_bus_id, setup.sources);
    if (setup.reads_node) std::ranges::move(node_meters(setup.sources), std::back_inserter(meters_));
    idle_w_.resize(meters_.size());
    // The meters come in headline order. A rank with a GPU never shows the node's power in its place.
    const auto shown = std::ranges::find_if(meters_, [&](const Meter& meter) {
      return meter.works() && is_gpu_scope(meter.scope) == gpu_.has_value();
    });
    if (shown != meters_.end()) power_scope_ = shown->scope;
  }

  bool has_meter() const { return std::ranges::any_of(meters_, &Meter::works); }

  void measure_idle(double seconds) {
    if (!has_meter()) return;
    const auto start = Clock::now();
    auto integrators = start_integrators(meters_, start);
    for (Seconds left(seconds); left.count() > 0; left -= sampling_period) {
      std::this_thread::sleep_for(std::min(left, sampling_period));
      for (auto& integrator : integrators) integrator.read(seconds_since(start));
    }
    std::ranges::transform(integrators, idle_w_.begin(), [](const EnergyIntegrator& integrator) {
      return integrator.energy_j().times(1 / integrator.window_s()).value;
    });
  }

  void start(std::function<Work()> work) {
    if (thread_.joinable()) throw std::logic_error("a monitor's windows cannot overlap");
    work_ = std::move(work);
    start_ = Clock::now();
    latest_s_ = 0;
    latest_work_ = work_();
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  Window stop() {
    thread_.request_stop();
    thread_.join();
    work_ = nullptr;
    return std::move(window_);
  }

  std::optional<Power> power() const {
    const std::scoped_lock lock(mutex_);
    if (!watts_) return std::nullopt;
    return Power{std::string(power_scope_), *watts_};
  }

 private:
  void run(const std::stop_token& stop) {
    const auto start_utc = records::utc_now();
    auto integrators = start_integrators(meters_, start_);
    Series series;
    for (bool last = false; !last;) {
      last = sleep(stop);
      for (auto& integrator : integrators) integrator.read(seconds_since(start_));
      series.add(next_point(watts_of(integrators, power_scope_)));
    }
    window_ = {readings(integrators, start_utc, records::utc_now()), series.points()};
  }

  /// Returns whether it was cut short.
  bool sleep(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return wake_.wait_for(lock, stop, sampling_period, [&] { return stop.stop_requested(); });
  }

  records::SeriesPoint next_point(std::optional<double> watts) {
    const Work work = work_();
    records::SeriesPoint point{.rank = rank_, .time_s = seconds_since(start_), .power_w = watts};
    if (const double interval_s = point.time_s - latest_s_; interval_s > 0) {
      point.samples_per_s = static_cast<double>(work.samples - latest_work_.samples) / interval_s;
      point.utilisation = (work.busy_s - latest_work_.busy_s) / interval_s;
    }
    latest_s_ = point.time_s;
    latest_work_ = work;
    if (gpu_) {
      point.core_clock_mhz = gpu_->core_clock_mhz().value;
      point.memory_clock_mhz = gpu_->memory_clock_mhz().value;
      point.temperature_c = gpu_->temperature_c().value;
      point.throttle_reasons = gpu_->throttle_reasons();
    }
    const std::scoped_lock lock(mutex_);
    watts_ = watts;
    return point;
  }

  std::vector<records::EnergyReading> readings(const std::vector<EnergyIntegrator>& integrators,
                                               const std::string& start_utc,
                                               const std::string& end_utc) const {
    std::vector<records::EnergyReading> rows;
    for (std::size_t index = 0; index < integrators.size(); ++index) {
      const Meter& meter = meters_[index];
      const Reading energy = integrators[index].energy_j();
      rows.push_back({.rank = rank_,
                      .scope = std::string(meter.scope),
                      .meter = meter.name,
                      .method = method_of(meter),
                      .device = meter.device,
                      .energy_j = energy.value,
                      .idle_w = idle_w_[index],
                      .window_s = integrators[index].window_s(),
                      .start_utc = start_utc,
                      .end_utc = end_utc,
                      .note = energy.value ? meter.note : energy.problem});
    }
    return rows;
  }

  int rank_;
  std::optional<NvmlGpu> gpu_;
  std::vector<Meter> meters_;
  std::vector<std::optional<double>> idle_w_;  ///< by meter
  std::string_view power_scope_;

  // The sampling thread's alone while it runs.
  std::function<Work()> work_;
  Clock::time_point start_;
  double latest_s_ = 0;
  Work latest_work_;
  Window window_;

  mutable std::mutex mutex_;  ///< never held while a meter is read
  std::condition_variable_any wake_;
  std::optional<double> watts_;
  std::jthread thread_;  ///< last, so that it ends first
};

Monitor::Monitor(const MonitorSetup& setup) : sampler_(std::make_unique<Sampler>(setup)) {}
Monitor::~Monitor() = default;
bool Monitor::has_meter() const { return sampler_->has_meter(); }
void Monitor::measure_idle(double seconds) { sampler_->measure_idle(seconds); }
void Monitor::start(std::function<Work()> work) { sampler_->start(std::move(work)); }
Window Monitor::stop() { return sampler_->stop(); }
std::optional<Power> Monitor::power() const { return sampler_->power(); }

}  // namespace hpinfer::telemetry
