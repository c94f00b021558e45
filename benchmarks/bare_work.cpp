#include "benchmarks/bare_work.hpp"

#include <algorithm>
#include <numeric>

#include "engine/decoder_engine.hpp"
#include "kernels/random.hpp"
#include "models/graph.hpp"

namespace hpinfer::benchmarks {
namespace {

/// Beside a GPU the host spins. Where it computes, the end of the work wakes it, and polling would slow that.
double nap_on(kernels::Backend& backend) { return backend.device().info().is_gpu() ? 0 : 1; }

class Batches final : public BareWork {
 public:
  explicit Batches(const BareSetup& setup)
      : pool_(setup.model, setup.backend.device()),
        engine_(engine::make_engine(setup.model, setup.backend, setup.precision, setup.batch, {})),
        row_bytes_(setup.model.graph().row_bytes),
        nap_s_(nap_on(setup.backend)),
        batches_(std::max(1, pool_.size() / setup.batch)) {
    for (int sample = 0; engine::Batch& batch : batches_) {
      for (int place = 0; place < setup.batch; ++place, sample = (sample + 1) % pool_.size()) {
        batch.pieces.push_back(pool_.run(sample, 1));
        batch.sample_bytes.push_back(pool_[sample].bytes);
      }
      engine_->prepare_for(batch);
    }
  }

  std::vector<std::vector<int>> launches() const override {
    std::vector<std::vector<int>> all;
    for (const engine::Batch& batch : batches_) {
      auto& rows = all.emplace_back();
      for (const std::uint32_t bytes : batch.sample_bytes)
        rows.push_back(static_cast<int>(bytes / row_bytes_));
    }
    return all;
  }

  Load load() const override {
    const std::vector<int> rows = launches().front();
    return {std::accumulate(rows.begin(), rows.end(), 0.0),
            std::inner_product(rows.begin(), rows.end(), rows.begin(), 0.0)};
  }

  void run(std::int64_t first, std::int64_t count) override {
    for (std::int64_t submitted = 0, done = 0; done < count;) {
      if (submitted < count && submitted - done < engine::Engine::slots)
        engine_->submit(batches_[(first + submitted++) % batches_.size()]);
      else if (engine_->poll())
        ++done;
      else
        engine_->nap(nap_s_);
    }
  }

 private:
  models::SamplePool pool_;
  std::unique_ptr<engine::Engine> engine_;
  std::size_t row_bytes_;
  double nap_s_;
  std::vector<engine::Batch> batches_;
};

/// One step, again and again.
class Steps final : public BareWork {
 public:
  Steps(const BareSetup& setup, int past, int rows)
      : sequences_(setup.batch),
        past_(past),
        rows_(rows),
        nap_s_(nap_on(setup.backend)),
        vocabulary_(setup.model.graph().first<kernels::TokenEmbed>().tokens) {
    const int pages = models::pages_for(past + rows);
    const int chunk = std::max(1, std::min(past, 64 / sequences_));
    engine_ = engine::make_decoder_engine(
        setup.model, setup.backend,
        {.precision = setup.precision,
         .limits = {sequences_, sequences_ * std::max(rows, chunk), sequences_ * pages}},
        {});
    engine_->warm();
    engine::Step first = step(0, 1);
    for (int slot = 0; slot < sequences_; ++slot) {
      std::vector<std::int32_t> own(pages);
      std::iota(own.begin(), own.end(), slot * pages);
      first.admissions.push_back({slot, own, static_cast<std::uint64_t>(slot)});
    }
    run(first);
    // A cache of zeros would draw less power than a real one.
    for (int cached = 1; cached < past; cached += chunk) run(step(cached, std::min(chunk, past - cached)));
  }

  std::vector<std::vector<int>> launches() const override { return {std::vector(sequences_, rows_)}; }

  Load load() const override {
    const double rows = 1.0 * sequences_ * rows_;
    return {rows, rows * (past_ + (rows_ + 1) / 2.0), 1.0 * sequences_ * (past_ + rows_)};
  }

  void run(std::int64_t /*first*/, std::int64_t count) override {
    const engine::Step repeated = step(past_, rows_);
    while (count-- > 0) run(repeated);
  }

 private:
  [[nodiscard]] engine::Step step(int past, int rows) const {
    const kernels::RandomKey key = kernels::random_key(past, "tokens");
    engine::Step made;
    for (int slot = 0; slot < sequences_; ++slot) made.parts.push_back({slot, past, rows});
    for (int row = 0; row < sequences_ * rows; ++row)
      made.tokens.push_back(static_cast<std::int32_t>(kernels::random_below(key, row, vocabulary_)));
    return made;
  }

  void run(const engine::Step& step) {
    engine_->submit(step);
    while (!engine_->poll()) engine_->nap(nap_s_);
  }

  int sequences_;
  int past_;
  int rows_;
  double nap_s_;
  int vocabulary_;
  std::unique_ptr<engine::DecoderEngine> engine_;
};

}  // namespace

std::unique_ptr<BareWork> batches_of(const BareSetup& setup) { return std::make_unique<Batches>(setup); }
std::unique_ptr<BareWork> prefill_of(const BareSetup& setup, int tokens) {
  return std::make_unique<Steps>(setup, 0, tokens);
}
std::unique_ptr<BareWork> decode_of(const BareSetup& setup, int tokens) {
  return std::make_unique<Steps>(setup, tokens, 1);
}

}  // namespace hpinfer::benchmarks
