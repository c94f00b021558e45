// Preflight for real inputs.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "plan/plan.hpp"
#include "preflight/ready_test.hpp"
#include "ranks/team.hpp"

namespace hpinfer::preflight {

class InputPreflight {
 public:
  /// Gives `ready` the test's inputs, if it has any. `model` may be null. Throws InputError.
  void add_dataset(const plan::Test& test, const models::Model* model, ServedTest& ready);
  /// Of its weights, inputs and labels. Comes after `add_dataset`.
  void add_digests(const models::Model* model, ServedTest& ready, const std::function<void()>& heartbeat);
  /// An accuracy run reads images as it goes, so the ranks first try them all between them. Collective;
  /// throws an AgreedError that names a broken one.
  void check_images(ranks::Team& team) const;

 private:
  using Datasets = std::map<std::string, std::shared_ptr<const models::Dataset>>;

  std::map<const models::Model*, Datasets> known_;  ///< by their inputs and labels
  Datasets images_for_accuracy_;                    ///< by their folder
  std::map<std::string, std::string> digests_;      ///< by what they are of
};

}  // namespace hpinfer::preflight
