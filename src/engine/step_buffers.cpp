#include "engine/step_buffers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace hpinfer::engine {
namespace {

using kernels::Shape;

constexpr std::size_t word = sizeof(std::int32_t);

template <class T = std::int32_t>
T* at(const kernels::Buffer& buffer, std::size_t offset) {
  return reinterpret_cast<T*>(buffer.data() + offset);
}

void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(fmt::format("the decoder engine was given a step {}", fault));
}

}  // namespace

// The page table comes last, so that one copy can stop after the rows that a bucket has. The tallies are
// among the inputs, so that the same copy zeroes them.
StepBuffers::Layout::Layout(const models::Graph& graph, const DecoderLimits& limits)
    : pages_per_sample(graph.first<kernels::PagedAttention>().pages_per_sample),
      layers_with_experts(graph.find<kernels::Route>() == nullptr ? 0 : graph.first<kernels::Route>().layers),
      sample_starts(aligned((limits.step_sequences() + 1) * word)),
      past(2 * sample_starts),
      sample_keys(3 * sample_starts),
      tallies(5 * sample_starts),
      tokens(tallies + aligned(layers_with_experts * sizeof(kernels::ExpertTally))),
      pages(tokens + aligned(limits.step_rows * word)),
      input_bytes(pages + word * limits.step_sequences() * pages_per_sample),
      entering(aligned(limits.step_sequences() * sizeof(std::uint64_t))),
      leaving(2 * entering),
      choices(graph.entering_checksums == models::no_tensor ? entering : 3 * entering),
      result_bytes(choices + limits.step_sequences() * sizeof(kernels::Choice)),
      logits_per_sample(graph.answer_floats_per_row()),
      logit_bytes(limits.step_sequences() * logits_per_sample * sizeof(float)),
      picks_per_row(engine::picks_per_row(graph)),
      pick_bytes(limits.step_rows * picks_per_row * sizeof(std::int16_t)),
      receipt_bytes(picks_per_row == 0 ? 0 : limits.step_rows * sizeof(std::uint64_t)) {}

StepBuffers::StepBuffers(const models::Graph& graph, const DecoderLimits& limits, kernels::Device& device)
    : limits_(limits),
      layout_(graph, limits),
      longest_part_(graph.max_rows),
      choosing_(graph.find<kernels::ArgMax>()),
      staged_(graph.entering_checksums != models::no_tensor),
      slots_(limits.sequences),
      inputs_(device.allocate(layout_.input_bytes)),
      host_inputs_(device.allocate_host(layout_.input_bytes)),
      results_(device.allocate(layout_.result_bytes)),
      host_results_(device.allocate_host(layout_.result_bytes)),
      logits_(device.allocate(layout_.logit_bytes)),
      host_logits_(device.allocate_host(layout_.logit_bytes)),
      picked_(device.allocate(layout_.pick_bytes)),
      host_picked_(device.allocate_host(layout_.pick_bytes)),
      receipts_(device.allocate(layout_.receipt_bytes)),
      host_tallies_(device.allocate_host(layout_.tokens - layout_.tallies)) {
  for (Step::Admission& slot : slots_) slot.pages.reserve(layout_.pages_per_sample);
}

std::size_t StepBuffers::bytes_needed(const models::Graph& graph, const DecoderLimits& limits) {
  // Where the device is the host, the host's copies count too.
  const Layout layout(graph, limits);
  return 2 * (layout.input_bytes + layout.result_bytes + layout.logit_bytes + layout.pick_bytes) +
         layout.receipt_bytes;
}

Ports StepBuffers::ports() const {
  return {.requests = at(inputs_, layout_.tokens),
          .starts = at(inputs_, 0),
          .checksums = results_.data(),
          .answer = logits_.data(),
          .choices = at(results_, layout_.choices),
          .sample_starts = at(inputs_, layout_.sample_starts),
          .past = at(inputs_, layout_.past),
          .pages = at(inputs_, layout_.pages),
          .sample_keys = at<std::uint64_t>(inputs_, layout_.sample_keys),
          .picked = picked_.as<std::int16_t>(),
          .receipts = receipts_.as<std::uint64_t>(),
          .tallies = at<kernels::ExpertTally>(inputs_, layout_.tallies),
          .entering_checksums = staged_ ? at(results_, layout_.entering) : nullptr,
          .leaving_checksums = staged_ ? at(results_, layout_.leaving) : nullptr};
}

Shape StepBuffers::admit(const Step& step) {
  const auto is_slot = [&](int slot) { return slot >= 0 && slot < limits_.sequences; };
  const auto is_page = [&](int page) { return page >= 0 && page < limits_.pages; };
  for (const Step::Admission& admission : step.admissions) {
    require(is_slot(admission.slot), "that admits to a slot beyond its limits");
    require(std::ssize(admission.pages) <= layout_.pages_per_sample,
            "with a sequence longer than any request");
    require(std::ranges::all_of(admission.pages, is_page), "with a page that the cache lacks");
    slots_[admission.slot] = admission;
  }
  for (const Step::Part& part : step.parts) {
    require(is_slot(part.slot), "with a part in a slot beyond its limits");
    require(part.rows >= 1 && part.rows <= longest_part_,
            "with a part that is empty or longer than any prompt");
    require(
        part.past >= 0 && part.past <= std::ssize(slots_[part.slot].pages) * kernels::page_tokens - part.rows,
        "with a part that lies outside its slot's pages");
  }
  require(std::ranges::is_partitioned(step.parts, [](const Step::Part& part) { return part.rows == 1; }),
          "whose parts of one row do not come first");
  const Shape own = step.shape();
  require(own.rows == std::ssize(step.tokens), "whose tokens and rows differ in number");
  const Shape shape{std::max(own.samples, step.padded_to.samples), std::max(own.rows, step.padded_to.rows),
                    std::max(own.longest, step.padded_to.longest)};
  require(shape.samples >= 1 && shape.samples <= limits_.step_sequences() && shape.rows <= limits_.step_rows,
          "that is empty or beyond its limits");
  return shape;
}

void StepBuffers::upload(const Step& step, const Shape& bucket, kernels::Stream& stream) {
  std::int32_t* const starts = at(host_inputs_, 0);
  std::int32_t* const sample_starts = at(host_inputs_, layout_.sample_starts);
  std::int32_t* const past = at(host_inputs_, layout_.past);
  std::int32_t* const pages = at(host_inputs_, layout_.pages);
  for (int sample = 0; sample < bucket.samples; ++sample) {
    const bool used = sample < std::ssize(step.parts);
    const Step::Part part = used ? step.parts[sample] : Step::Part{};
    starts[sample + 1] = starts[sample] + part.rows;
    sample_starts[sample + 1] = sample_starts[sample] + (used ? 1 : 0);
    past[sample] = part.past;
    if (!used) continue;
    at<std::uint64_t>(host_inputs_, layout_.sample_keys)[sample] = slots_[part.slot].sample_key;
    // The rest of the table keeps what earlier steps left there, which are pages of the cache.
    std::ranges::copy(slots_[part.slot].pages, pages + sample * layout_.pages_per_sample);
  }
  std::ranges::copy(step.tokens, at(host_inputs_, layout_.tokens));
  stream.copy(inputs_.data(), host_inputs_.data(),
              layout_.pages + word * bucket.samples * layout_.pages_per_sample);
}

void StepBuffers::download(const Step& step, kernels::Stream& stream) {
  parts_ = step.parts;
  stream.copy(host_results_.data(), results_.data(),
              layout_.choices + parts_.size() * sizeof(kernels::Choice));
  if (layout_.layers_with_experts > 0)
    stream.copy(host_tallies_.data(), inputs_.data() + layout_.tallies, host_tallies_.size());
  const auto fetch = [&](const kernels::Buffer& to, const kernels::Buffer& from, std::size_t first,
                         std::size_t count, std::size_t bytes_each) {
    if (bytes_each > 0)
      stream.copy(to.data() + first * bytes_each, from.data() + first * bytes_each, count * bytes_each);
  };
  std::size_t row = 0;
  for (std::size_t index = 0; index < parts_.size(); row += parts_[index++].rows) {
    if (parts_[index].wants_logits)
      fetch(host_logits_, logits_, index, 1, layout_.logits_per_sample * sizeof(float));
    if (parts_[index].wants_picks)
      fetch(host_picked_, picked_, row, parts_[index].rows, layout_.picks_per_row * sizeof(std::int16_t));
  }
}

StepResult StepBuffers::result() const {
  const auto checksums_at = [&](std::size_t offset) {
    return std::span(at<std::uint64_t>(host_results_, offset), parts_.size());
  };
  StepResult result{.checksums = checksums_at(0),
                    .tallies = {host_tallies_.as<kernels::ExpertTally>(), layout_.layers_with_experts}};
  if (choosing_ != nullptr) {
    result.choices = {at<kernels::Choice>(host_results_, layout_.choices), parts_.size()};
    result.first_token = choosing_->first_token;
  }
  if (staged_) {
    result.entering_checksums = checksums_at(layout_.entering);
    result.leaving_checksums = checksums_at(layout_.leaving);
  }
  std::size_t row = 0;
  for (std::size_t index = 0; index < parts_.size(); row += parts_[index++].rows) {
    if (parts_[index].wants_logits && choosing_ != nullptr)
      result.logits.emplace_back(host_logits_.as<float>() + index * layout_.logits_per_sample,
                                 layout_.logits_per_sample);
    if (parts_[index].wants_picks)
      result.picks.emplace_back(host_picked_.as<std::int16_t>() + row * layout_.picks_per_row,
                                parts_[index].rows * layout_.picks_per_row);
  }
  return result;
}

}  // namespace hpinfer::engine
