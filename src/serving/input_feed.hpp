// A client's pool of real inputs, and what becomes of their answers.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "models/dataset.hpp"
#include "models/sample_pool.hpp"
#include "records/accuracy.hpp"

namespace hpinfer::serving {

/// The samples that one of the ranks that send has in accuracy mode: `first`, and every `step`th after it.
struct Turn {
  int first = 0;
  int step = 1;
};

class InputFeed {
 public:
  struct Setup {
    const TestSettings& settings;
    const models::Model& model;
    const models::Dataset& dataset;
    Turn turn;
    std::function<void()> heartbeat;
  };

  /// For performance, it fills the pool for good. Throws an InputError that names a broken file.
  InputFeed(Setup setup, kernels::Device& device);

  [[nodiscard]] const models::SamplePool& pool() const { return pool_; }

  /// Accuracy: starts again from the first of this rank's samples.
  void rewind();
  /// Accuracy: fills the pool with the next of them, once none is in flight. False if there are no more.
  bool advance();

  /// With timed pre-processing, does it for an entry of the pool, which holds the same bytes already.
  void prepare(int pool_index, models::InputTimes& times) const;

  // Both do nothing, except for a real sample in accuracy mode.
  void keep_outputs(int pool_index, std::span<const float> outputs);
  void keep_tokens(int pool_index, std::span<const std::int32_t> tokens);
  [[nodiscard]] const std::vector<records::Prediction>& predictions() const { return predictions_; }

 private:
  void fill(const std::vector<int>& samples);
  [[nodiscard]] bool wants_answer(int pool_index) const;

  Setup setup_;
  models::SamplePool pool_;
  int next_ = 0;
  std::vector<records::Prediction> predictions_;  ///< without names and labels
};

}  // namespace hpinfer::serving
