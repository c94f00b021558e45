// The gemm and burn probes. Both repeat a product: for its typical rate, and for the effect of heat.
#include <fmt/format.h>

#include <algorithm>

#include "probes/probes.hpp"
#include "probes/product.hpp"

namespace hpinfer::probes {
namespace {

using records::Precision;

ProbeRow multiply(const Session& session, Precision precision, int part, int parts) {
  const auto stream = session.device().make_stream(kernels::Priority::normal);
  const Product product(session, *stream, precision);
  const Repeats repeats =
      repeat_until(session, *stream, product.works(), product.output(), session.begin_part(part, parts));
  const bool burns = session.settings.probe == Probe::burn;
  const double seconds = burns ? repeats.timings.mean_s() : repeats.typical_s(session);
  ProbeRow row{.rank = session.world.rank(),
               .figure = product_figure(*session.settings.probe, precision),
               .size_bytes = product.operand_bytes(),
               .time_s = seconds,
               .tflop_per_s = product.flops() / seconds * 1e-12,
               .checked = product.first_results().checked + repeats.results.checked,
               .wrong = product.first_results().wrong + repeats.results.wrong};
  if (burns) {
    kernels::RandomKey digest;
    for (const Work& work : product.works()) digest = digest.with(work.expected);
    row.digest = fmt::format("{:016x}", digest.bits);
    row.drift = repeats.timings.drift();
  }
  return row;
}

}  // namespace

Measurements measure_gemm(Session& session) {
  const Precision asked = session.settings.precision;
  const auto own = asked == Precision::automatic ? precisions_of(session.backend) : std::vector{asked};
  // Devices may differ in what they have, and all ranks take every part.
  std::vector<Precision> of_any;
  for (const Precision precision :
       {Precision::fp16, Precision::bf16, Precision::fp32, Precision::fp8, Precision::int8, Precision::fp64})
    if (session.world.any(std::ranges::count(own, precision) > 0)) of_any.push_back(precision);
  Measurements measured;
  const int parts = std::ssize(of_any);
  for (int part = 0; part < parts; ++part) {
    if (std::ranges::count(own, of_any[part]) > 0) {
      measured.rows.push_back(multiply(session, of_any[part], part, parts));
    } else {
      std::ignore = session.begin_part(part, parts);
    }
    // Setting up the next product would disturb a neighbour that is still at this one.
    session.stop_if_asked();
  }
  return measured;
}

Measurements measure_burn(Session& session) {
  Precision precision = session.settings.precision;
  if (precision == Precision::automatic) precision = precisions_of(session.backend).front();
  return {.rows = {multiply(session, precision, 0, 1)}};
}

}  // namespace hpinfer::probes
