// Running requests through a language model's shards in one process, sound or with a fault.
#pragma once

#include <algorithm>
#include <barrier>
#include <cmath>
#include <future>
#include <iterator>
#include <map>
#include <numeric>
#include <random>

#include "engine/decoder_engine.hpp"
#include "kernels/conversion.hpp"
#include "models/language_model.hpp"
#include "tests/engine/runs.hpp"

namespace hpinfer::runs {

using OpenBackend = std::function<std::unique_ptr<kernels::Backend>()>;

/// An all-reduce between streams of the host.
class LocalSum {
 public:
  explicit LocalSum(int shards) : tensors_(shards), calls_(shards), barrier_(shards) {}

  engine::Exchanger of(int shard) {
    return [this, shard](kernels::Stream& stream, const kernels::ExchangeCall& call) {
      stream.copy(call.output, call.input, call.part_bytes);
      if (drops && drops(calls_[shard]++)) return;
      stream.call([=, this] {
        tensors_[shard] = call.output;
        barrier_.arrive_and_wait();
        if (shard == 0) add(call.part_bytes / size_of(call.type), call.type);
        barrier_.arrive_and_wait();
      });
    };
  }
  void begin_step() { std::ranges::fill(calls_, 0); }

  std::function<bool(int place_in_step)> drops;
  float peak = 0;
  int sums = 0;

 private:
  void add(std::size_t count, kernels::DataType type) {
    std::vector<float> sum(count);
    std::vector<float> term(count);
    float* const total = sum.data();
    for (const void* tensor : tensors_) {
      kernels::widen(tensor, type, term);
      const float* const values = term.data();
      for (std::size_t index = 0; index < count; ++index) total[index] += values[index];
    }
    for (void* tensor : tensors_) kernels::narrow(sum, type, tensor);
    for (const float value : sum) peak = std::max(peak, std::abs(value));
    ++sums;
  }

  std::vector<void*> tensors_;
  std::vector<int> calls_;
  std::barrier<> barrier_;
};

/// All shards of a model, each on a backend of its own.
struct Group {
  Group(const models::Model& model, const OpenBackend& open, const models::Precision& precision, int shards,
        const engine::DecoderLimits& bounds)
      : limits(bounds), stride(model.decoder()->checked_logit_stride()), sum(shards) {
    for (int shard = 0; shard < shards; ++shard) {
      kernels::Backend& backend = *backends.emplace_back(open());
      engines.push_back(engine::make_decoder_engine(
          model, backend, {precision, {.tensor = {shard, shards}}, limits, sum.of(shard)}, {}));
      engines.back()->tune();
    }
    std::vector<std::future<void>> warming;
    warming.reserve(engines.size());
    for (const auto& engine : engines)
      warming.push_back(std::async(std::launch::async, [&] { engine->warm(); }));
    for (auto& done : warming) done.get();
  }

  std::vector<engine::StepResult> run(const engine::Step& step) {
    sum.begin_step();
    for (const auto& engine : engines) engine->submit(step);
    std::vector<engine::StepResult> results;
    for (const auto& engine : engines) {
      std::optional<engine::StepResult> result;
      for (; !result; result = engine->poll()) engine->nap(1);
      results.push_back(*result);
    }
    return results;
  }

  engine::DecoderLimits limits;
  int stride;
  LocalSum sum;
  std::vector<std::unique_ptr<kernels::Backend>> backends;
  std::vector<std::unique_ptr<engine::DecoderEngine>> engines;
};

struct Generated {
  std::vector<std::int32_t> tokens;  ///< as chosen, forced or not
  std::vector<float> logits;         ///< the checked ones
  std::uint64_t checksum = 0;
  std::vector<std::int16_t> picks;
};

/// A scheduler that shuffles all it may: the pages, the order of the parts, and the sizes of chunks. A check
/// sample ends with its forced tokens.
class Generator {
 public:
  Generator(Group& group, unsigned seed)
      : group_(group), random_(seed), pages_(group.limits.pages), slots_(group.limits.sequences) {
    std::iota(pages_.begin(), pages_.end(), 0);
    std::iota(slots_.begin(), slots_.end(), 0);
  }

  std::vector<Generated> run(const Samples& requests, const std::function<void(engine::Step&)>& tamper = {}) {
    std::vector<Generated> answers(requests.size());
    for (std::size_t next = 0; next < requests.size() || !running_.empty();) {
      engine::Step step;
      while (next < requests.size() && admit(models::TextRequest(requests[next]), answers[next], step))
        ++next;
      add_parts(step);
      if (tamper) tamper(step);
      take(step, group_.run(step));
    }
    return answers;
  }

 private:
  struct Sequence {
    models::TextRequest request;
    Generated* answer;
    int wanted;
    std::vector<std::int32_t> text;
    std::vector<std::int32_t> pages;
    int cached = 0;
  };

  bool admit(const models::TextRequest& request, Generated& answer, engine::Step& step) {
    const int wanted =
        request.forced.empty() ? request.output_tokens : static_cast<int>(request.forced.size());
    const int pages = models::pages_for(static_cast<int>(request.prompt.size()) + wanted - 1);
    if (slots_.empty() || pages > std::ssize(pages_)) return false;
    std::ranges::shuffle(pages_, random_);
    step.admissions.push_back(
        {slots_.back(), {pages_.end() - pages, pages_.end()}, models::sample_key(request.prompt)});
    running_.emplace(slots_.back(), Sequence{request,
                                             &answer,
                                             wanted,
                                             {request.prompt.begin(), request.prompt.end()},
                                             step.admissions.back().pages});
    pages_.resize(pages_.size() - pages);
    slots_.pop_back();
    return true;
  }

  void add_parts(engine::Step& step) {
    int spare = group_.limits.step_rows - static_cast<int>(running_.size());
    for (const auto& [slot, sequence] : running_) {
      const int left = static_cast<int>(sequence.text.size()) - sequence.cached;
      const int rows = std::min(left, 1 + static_cast<int>(random_() % (spare + 1)));
      spare -= rows - 1;
      const bool checked = !sequence.request.forced.empty();
      step.parts.push_back({slot, sequence.cached, rows, checked && rows == left, checked});
    }
    std::ranges::shuffle(step.parts, random_);
    std::ranges::partition(step.parts, [](const engine::Step::Part& part) { return part.rows == 1; });
    for (const engine::Step::Part& part : step.parts) {
      const auto first = running_.at(part.slot).text.begin() + part.past;
      step.tokens.insert(step.tokens.end(), first, first + part.rows);
    }
  }

  void take(const engine::Step& step, const std::vector<engine::StepResult>& results) {
    std::size_t with_logits = 0;
    std::size_t with_picks = 0;
    for (std::size_t part = 0; part < step.parts.size(); ++part) {
      Sequence& sequence = running_.at(step.parts[part].slot);
      sequence.answer->checksum += results.back().checksums[part];
      if (step.parts[part].wants_picks)
        std::ranges::copy(results.front().picks.at(with_picks++), std::back_inserter(sequence.answer->picks));
      sequence.cached += step.parts[part].rows;
      if (sequence.cached < std::ssize(sequence.text)) continue;
      if (step.parts[part].wants_logits) add_logits(results, with_logits++, sequence.answer->logits);
      const auto logit = [&](const engine::StepResult& result) { return result.choices[part].logit; };
      add_token(step.parts[part].slot, std::ranges::max_element(results, {}, logit)->choices[part].token);
    }
  }

  void add_logits(const std::vector<engine::StepResult>& results, std::size_t place,
                  std::vector<float>& out) const {
    int token = 0;
    for (const engine::StepResult& result : results) {
      const std::span<const float> logits = result.logits.at(place);
      for (; token < result.first_token + std::ssize(logits); token += group_.stride)
        out.push_back(logits[token - result.first_token]);
    }
  }

  void add_token(int slot, std::int32_t chosen) {
    Sequence& sequence = running_.at(slot);
    std::vector<std::int32_t>& tokens = sequence.answer->tokens;
    sequence.text.push_back(sequence.request.forced.empty() ? chosen
                                                            : sequence.request.forced[tokens.size()]);
    tokens.push_back(chosen);
    if (std::ssize(tokens) < sequence.wanted) return;
    pages_.insert(pages_.end(), sequence.pages.begin(), sequence.pages.end());
    slots_.push_back(slot);
    running_.erase(slot);
  }

  Group& group_;
  std::mt19937 random_;
  std::vector<std::int32_t> pages_;  ///< free
  std::vector<int> slots_;           ///< free
  std::map<int, Sequence> running_;  ///< by slot
};

inline Outputs logits_of(const std::vector<Generated>& answers) {
  Outputs outputs(answers.size());
  std::ranges::transform(answers, outputs.begin(), &Generated::logits);
  return outputs;
}

/// A model's check samples against the host's answers: the least and the greatest residual.
class FaultRig {
 public:
  using Range = std::pair<double, double>;

  FaultRig(const models::Model& model, const models::Precision& precision, int shards)
      : group(model,
              [&] { return open_for(precision.fp8_cache ? kernels::DataType::fp8 : precision.products); },
              precision, shards, {.sequences = 4, .step_rows = 128, .pages = 20}),
        check_samples_(model.check_samples()),
        check_(engine::host_outputs(model, check_samples_, 1, {},
                                    precision.products == kernels::DataType::fp8)) {}

  Range sound() { return output_errors({}); }

  /// From its first decode step on, each check sample reads another's second page.
  Range wrong_page() {
    const int prompt = static_cast<int>(models::TextRequest(check_samples_.front()).prompt.size());
    std::vector<engine::Step::Admission> granted;
    return output_errors([&](engine::Step& step) {
      if (granted.empty()) granted = step.admissions;
      for (std::size_t check_sample = 0; check_sample < granted.size(); ++check_sample) {
        const auto begins = [&](const engine::Step::Part& part) {
          return part.slot == granted[check_sample].slot && part.past == prompt;
        };
        if (std::ranges::any_of(step.parts, begins))
          step.admissions.emplace_back(granted[check_sample]).pages[1] =
              granted[(check_sample + 1) % granted.size()].pages[1];
      }
    });
  }

  /// In every step, the all-reduce in that place is left out.
  Range dropped_sum(int place) {
    group.sum.drops = [place](int call) { return call == place; };
    const Range range = output_errors({});
    group.sum.drops = {};
    return range;
  }

  Group group;

 private:
  Range output_errors(const std::function<void(engine::Step&)>& tamper) {
    return error_range(check_, logits_of(Generator(group, 1).run(check_samples_, tamper)));
  }

  Samples check_samples_;
  verdict::OutputCheck check_;
};

/// `config` at its own depth, and narrow enough to run in a moment.
inline std::unique_ptr<models::Model> narrow_model(models::DecoderConfig config, std::int64_t seed,
                                                   std::optional<records::Routing> routing = {}) {
  const bool gptj = config.family == models::Family::gptj;
  config.width = 256;
  config.heads = 8;
  config.kv_heads = gptj ? 8 : 4;
  config.head_size = 32;
  config.rotary_size = gptj ? 8 : 32;
  config.inner_width = gptj ? 1024 : 896;
  if (config.experts > 0) config.inner_width = 32;
  config.vocabulary = 1024;
  return models::make_language_model(config, models::tiny_workload, {.seed = seed, .routing = routing});
}

inline int sums_per_step(const models::Model& model) {
  const models::ParallelLayout layout = models::layout_of(model.decoder()->splits().back());
  return static_cast<int>(engine::exchanges_in_step(model, {}, layout).size());
}

}  // namespace hpinfer::runs
