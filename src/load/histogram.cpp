#include "load/histogram.hpp"

#include <hdr/hdr_histogram.h>

#include <algorithm>
#include <limits>
#include <new>

namespace hpinfer::load {
namespace {

constexpr std::int64_t longest_ns = 100'000'000'000'000;  // 28 hours
constexpr double ms_per_ns = 1e-6;

hdr_histogram* allocate_bins() {
  hdr_histogram* bins = nullptr;
  if (hdr_init(1, longest_ns, 3, &bins) != 0) throw std::bad_alloc();
  return bins;
}

}  // namespace

Histogram::Histogram()
    : bins_(allocate_bins(), hdr_close), moments_{.min_ns = std::numeric_limits<double>::infinity()} {}

Histogram::Histogram(std::span<const std::int64_t> counts, const Moments& moments)
    : bins_(allocate_bins(), hdr_close), moments_(moments) {
  std::ranges::copy(counts, bins_->counts);
  hdr_reset_internal_counters(bins_.get());
}

void Histogram::record(std::int64_t latency_ns) {
  hdr_record_value(bins_.get(), std::clamp<std::int64_t>(latency_ns, 0, longest_ns));
  const auto latency = static_cast<double>(latency_ns);
  moments_.sum_ns += latency;
  moments_.min_ns = std::min(moments_.min_ns, latency);
  moments_.max_ns = std::max(moments_.max_ns, latency);
}

std::int64_t Histogram::count() const { return bins_->total_count; }

std::span<const std::int64_t> Histogram::counts() const {
  return {bins_->counts, static_cast<std::size_t>(bins_->counts_len)};
}

double Histogram::sorted_ms(std::int64_t place) const {
  std::int64_t seen = 0;
  for (int index = 0; index + 1 < bins_->counts_len; ++index) {
    seen += counts()[index];
    if (seen <= place) continue;
    const auto highest = static_cast<double>(hdr_value_at_index(bins_.get(), index + 1) - 1);
    return std::min(highest, moments_.max_ns) * ms_per_ns;
  }
  return moments_.max_ns * ms_per_ns;
}

double Histogram::percentile_ms(double share) const {
  return sorted_ms(static_cast<std::int64_t>(static_cast<double>(count()) * share));
}

std::optional<LatencySummary> Histogram::summary() const {
  if (count() == 0) return std::nullopt;
  return LatencySummary{.mean_ms = moments_.sum_ns / static_cast<double>(count()) * ms_per_ns,
                        .min_ms = moments_.min_ns * ms_per_ns,
                        .p50_ms = percentile_ms(0.5),
                        .p90_ms = percentile_ms(0.9),
                        .p95_ms = percentile_ms(0.95),
                        .p99_ms = percentile_ms(0.99),
                        .p999_ms = percentile_ms(0.999),
                        .max_ms = moments_.max_ns * ms_per_ns};
}

std::vector<records::HistogramBin> Histogram::bins(int rank, int merged) const {
  const auto edge_ms = [&](int index) {
    return static_cast<double>(hdr_value_at_index(bins_.get(), index) - 1) * ms_per_ns;
  };
  std::vector<records::HistogramBin> rows;
  for (int first = 0; first < bins_->counts_len; first += merged) {
    const int end = std::min(first + merged, bins_->counts_len);
    std::int64_t count = 0;
    for (int index = first; index < end; ++index) count += counts()[index];
    if (count > 0) rows.push_back({rank, edge_ms(first), edge_ms(end), count});
  }
  return rows;
}

}  // namespace hpinfer::load
