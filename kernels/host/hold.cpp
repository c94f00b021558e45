#include <chrono>
#include <ctime>

#include "kernels/host/host_backend.hpp"

namespace hpinfer::kernels::host {
namespace {

/// CLOCK_MONOTONIC, on Linux.
using Clock = std::chrono::steady_clock;

/// The standard's sleep_until turns its deadline into a span, which a preemption then moves.
void sleep_until(Clock::time_point deadline) {
  const std::chrono::nanoseconds since_boot = deadline.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
  const timespec when{.tv_sec = seconds.count(), .tv_nsec = (since_boot - seconds).count()};
  while (Clock::now() < deadline) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, nullptr);
}

class HoldLayer final : public Layer {
 public:
  explicit HoldLayer(const Hold& op)
      : time_(std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(op.seconds))) {}

  [[nodiscard]] Launch prepare(const Shape& /*shape*/, const Operands& /*operands*/,
                               Stream& /*stream*/) override {
    if (time_ == Clock::duration::zero()) return [](Stream& /*stream*/) {};
    return on_host_alone([this] { sleep_until(Clock::now() + time_); });
  }

 private:
  Clock::duration time_;
};

}  // namespace

std::unique_ptr<Layer> load(const Hold& op) { return std::make_unique<HoldLayer>(op); }

}  // namespace hpinfer::kernels::host
