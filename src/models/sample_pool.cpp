#include "models/sample_pool.hpp"

#include <algorithm>
#include <stdexcept>

#include "kernels/checksum.hpp"
#include "models/decoder.hpp"
#include "models/samples.hpp"

namespace hpinfer::models {
namespace {

constexpr std::size_t max_entries = 1024;
constexpr std::size_t max_pool_bytes = 256'000'000;

int entry_count(const Model& model) {
  return static_cast<int>(std::clamp<std::size_t>(max_pool_bytes / model.max_input_bytes(), 1, max_entries));
}

double flops_of(const Model& model, std::span<const std::byte> sample) {
  if (model.decoder() == nullptr) return model.flops(sample.size());
  const TextRequest request(sample);
  return model.decoder()->request_flops(static_cast<int>(request.prompt.size()), request.output_tokens);
}

}  // namespace

std::size_t SamplePool::bytes_needed(const Model& model) {
  return entry_count(model) * model.max_input_bytes();
}

SamplePool::SamplePool(const Model& model, kernels::Device& device) : SamplePool(model, device, {}, {}) {
  std::vector<int> samples;
  for (int index = 0; index < entry_count(model); ++index) {
    if (check_samples_.empty() || index % check_interval != 0) samples.push_back(index);
  }
  fill(samples, [&](int index) { return model.sample(index); });
}

SamplePool::SamplePool(const Model& model, kernels::Device& device, std::span<const int> samples,
                       const Source& source)
    : model_(&model),
      check_samples_(model.check_samples()),
      memory_(device.allocate_host(bytes_needed(model))) {
  fill(samples, source);
}

int SamplePool::room() const {
  const int count = entry_count(*model_);
  return check_samples_.empty() ? count : count - (count + check_interval - 1) / check_interval;
}

void SamplePool::fill(std::span<const int> samples, const Source& source) {
  entries_.clear();
  const auto add_check_sample_if_due = [&] {
    if (check_samples_.empty() || size() % check_interval != 0 || size() == entry_count(*model_)) return;
    const int check_sample = size() / check_interval % static_cast<int>(check_samples_.size());
    append(check_samples_[check_sample], check_sample, -1);
  };
  add_check_sample_if_due();
  for (const int sample : samples) {
    append(source(sample), -1, sample);
    add_check_sample_if_due();
  }
}

void SamplePool::append(std::span<const std::byte> request, int check_sample, int sample) {
  const std::size_t offset = entries_.empty() ? 0 : entries_.back().offset + entries_.back().bytes;
  if (offset + request.size() > memory_.size()) throw std::logic_error("the sample pool is full");
  std::ranges::copy(request, memory_.data() + offset);
  entries_.push_back({.offset = offset,
                      .bytes = static_cast<std::uint32_t>(request.size()),
                      .check_sample = check_sample,
                      .checksum = kernels::checksum(request),
                      .flops = flops_of(*model_, request),
                      .output_floats = model_->output_floats(request.size()),
                      .sample = sample});
}

}  // namespace hpinfer::models
