#include "kernels/conformance/case_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "kernels/conformance/draws.hpp"

namespace hpinfer::kernels::conformance {
namespace {

constexpr std::size_t guard_bytes = 4096;
/// Makes a NaN in every floating type.
constexpr std::byte spoiled{0xFF};

template <class T>
std::vector<T> from_raw_bytes(const std::vector<std::byte>& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

std::size_t picked_count(const OpCase& given) {
  const auto* route = std::get_if<Route>(&given.op);
  return route != nullptr ? given.shape.rows * route->layers * route->top_k : 0;
}

}  // namespace

CaseRun::CaseRun(Backend& backend, const OpCase& op_case, DataType precision)
    : backend_(backend),
      precision_(precision),
      layer_(backend.load(op_case.op, op_case.formats(precision))),
      stream_(backend.device().make_stream(Priority::normal)),
      stale_cache_(to_bytes(op_case.cache, op_case.formats(precision).cache_type())) {
  if (!stale_cache_.empty()) stale_cache_.resize(stale_cache_.size() + guard_bytes, spoiled);
  cache_ = upload(stale_cache_);
  for (const OpCase* given : op_case.steps()) steps_.push_back(prepare(*given));
}

CaseRun::Step CaseRun::prepare(const OpCase& given) {
  const std::size_t copied =
      given.narrowed.wide_copy ? given.output_size(precision_) * size_of(precision_) : 0;
  Step step{.given = &given,
            .input = upload(given.input_bytes(precision_)),
            .residual = upload(given.residual_bytes(precision_)),
            .starts = upload(raw_bytes(given.starts)),
            .past = upload(raw_bytes(given.past)),
            .pages = upload(raw_bytes(given.pages)),
            .output = backend_.device().allocate(given.output_size(precision_) + guard_bytes),
            .wide_output = backend_.device().allocate(copied + guard_bytes),
            .scratch = backend_.device().allocate(layer_->scratch_bytes(given.shape) + guard_bytes),
            .sample_keys = upload(raw_bytes(given.sample_keys)),
            .picked = backend_.device().allocate(picked_count(given) * sizeof(std::int16_t) + guard_bytes),
            .receipts = backend_.device().allocate(given.shape.rows * sizeof(std::uint64_t) + guard_bytes),
            .tally = backend_.device().allocate(2 * sizeof(ExpertTally) + guard_bytes)};
  describe_other_batch(step);
  const Operands operands{.input = step.input.data(),
                          .residual = step.residual.data(),
                          .output = step.output.data(),
                          .starts = step.starts.as<std::int32_t>(),
                          .scratch = step.scratch.data(),
                          .past = step.past.as<std::int32_t>(),
                          .pages = step.pages.as<std::int32_t>(),
                          .cache = cache_.data(),
                          .wide_output = step.wide_output.data(),
                          .sample_keys = step.sample_keys.as<std::uint64_t>(),
                          .picked = step.picked.as<std::int16_t>(),
                          .receipts = step.receipts.as<std::uint64_t>(),
                          // The second, since a tally need not be aligned as the others are.
                          .tally = step.tally.as<ExpertTally>() + 1};
  step.launch = layer_->prepare(given.shape, operands, *stream_);
  return step;
}

std::vector<Outcome> CaseRun::run_directly() {
  write(cache_, stale_cache_);
  std::vector<Outcome> outcomes;
  outcomes.reserve(steps_.size());
  for (const Step& step : steps_) outcomes.push_back(run(step));
  if (!stale_cache_.empty()) read_guarded(cache_, "cache");
  return outcomes;
}

std::vector<Outcome> CaseRun::run_combined() {
  for (Step& step : steps_) {
    describe_other_batch(step);
    step.launch = backend_.combine({step.launch}, *stream_);
  }
  return run_directly();
}

bool CaseRun::unwritten(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == spoiled; });
}

Outcome CaseRun::run(const Step& step) {
  write(step.starts, raw_bytes(step.given->starts));
  write(step.past, raw_bytes(step.given->past));
  write(step.pages, raw_bytes(step.given->pages));
  spoil(step.output);
  spoil(step.wide_output);
  spoil(step.scratch);
  reset_routing(step);
  const auto begin = backend_.device().make_event();
  const auto end = backend_.device().make_event();
  stream_->record(*begin);
  step.launch(*stream_);
  stream_->record(*end);
  stream_->synchronize();
  read_guarded(step.scratch, "scratch");
  Outcome outcome{read_guarded(step.output, "output"), read_guarded(step.wide_output, "wide copy"),
                  end->seconds_since(*begin)};
  read_routing(step, outcome);
  return outcome;
}

void CaseRun::reset_routing(const Step& step) {
  const OpCase& given = *step.given;
  if (!given.picks.empty()) write(step.input, given.input_bytes(precision_));
  write(step.sample_keys, raw_bytes(given.sample_keys));
  spoil(step.picked);
  write(step.picked, raw_bytes(std::vector(picked_count(given), not_picked)));
  spoil(step.receipts);
  write(step.receipts, raw_bytes(given.receipts));
  spoil(step.tally);
}

void CaseRun::read_routing(const Step& step, Outcome& outcome) {
  outcome.picked = from_raw_bytes<std::int16_t>(read_guarded(step.picked, "picked experts"));
  outcome.receipts = from_raw_bytes<std::uint64_t>(read_guarded(step.receipts, "receipts"));
  // Spoiled counts are one short of wrapping round to 0.
  const ExpertTally counts = from_raw_bytes<ExpertTally>(read_guarded(step.tally, "tally")).back();
  outcome.tally = {counts.picks + 1, counts.experts + 1, counts.visitors + 1, counts.wrong_receipts + 1};
}

Buffer CaseRun::upload(std::span<const std::byte> bytes) {
  if (bytes.empty()) return {};
  Buffer buffer = backend_.device().allocate(bytes.size());
  write(buffer, bytes);
  return buffer;
}

void CaseRun::write(const Buffer& buffer, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  stream_->copy(buffer.data(), bytes.data(), bytes.size());
  stream_->synchronize();
}

void CaseRun::spoil(const Buffer& buffer) { write(buffer, std::vector(buffer.size(), spoiled)); }

std::vector<std::byte> CaseRun::read_guarded(const Buffer& buffer, const char* name) {
  std::vector<std::byte> bytes(buffer.size());
  stream_->copy(bytes.data(), buffer.data(), bytes.size());
  stream_->synchronize();
  if (!unwritten(std::span(bytes).last(guard_bytes)))
    throw std::runtime_error(fmt::format("wrote past the end of its {}", name));
  bytes.resize(bytes.size() - guard_bytes);
  return bytes;
}

/// Samples of equal length, with no past and other pages, keys and picks. An op that reads these before it
/// runs then gives wrong answers.
void CaseRun::describe_other_batch(const Step& step) {
  const OpCase& given = *step.given;
  const Shape& shape = given.shape;
  const int length = std::min(shape.rows / shape.samples, shape.longest);
  std::vector<std::int32_t> starts;
  for (int sample = 0; sample <= shape.samples; ++sample) starts.push_back(sample * length);
  write(step.starts, raw_bytes(starts));
  write(step.past, std::vector<std::byte>(step.past.size()));
  write(step.pages, raw_bytes(std::vector(given.pages.rbegin(), given.pages.rend())));
  write(step.sample_keys, std::vector<std::byte>(step.sample_keys.size()));
  if (given.picks.empty()) return;
  OpCase other = given;
  std::ranges::reverse(other.picks);
  write(step.input, other.input_bytes(precision_));
}

}  // namespace hpinfer::kernels::conformance
