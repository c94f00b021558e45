#pragma once

#include <map>
#include <memory>
#include <span>

#include "ranks/progress.hpp"
#include "verdict/output_check.hpp"
#include "workloads/workload.hpp"

namespace hpinfer::workloads {

/// Keeps the model of the last test loaded, and the host's answers and calibrations for the whole job.
class ModelCache {
 public:
  struct Entry {
    Workload& workload;
    const verdict::OutputCheck& check;
  };

  ModelCache(Team& team, Hardware& hardware, ranks::Progress& progress)
      : team_(team), hardware_(hardware), progress_(progress) {}

  /// `planned` are the job's tests; those that follow `test` with the same engine share its loading.
  /// Collective, and good until the next call.
  Entry prepare(const RankTest& test, std::span<const preflight::ReadyTest> planned);
  /// The host's answers to the model's check samples. Collective.
  const std::vector<std::vector<float>>& host_answers(const models::Model& model, const std::string& name,
                                                      bool fp8_weights);
  /// Frees the device for a test that has no workload.
  void unload() { workload_.reset(); }

 private:
  struct NamedRange {
    std::string name;
    float range = 0;
  };
  using NamedRanges = std::vector<NamedRange>;

  models::Precision calibrated(const RankTest& test);

  Team& team_;
  Hardware& hardware_;
  ranks::Progress& progress_;
  std::map<std::pair<const models::Model*, bool>, std::vector<std::vector<float>>> answers_;
  std::map<const models::Model*, NamedRanges> ranges_;
  std::unique_ptr<Workload> workload_;
  std::string engine_identity_;
  verdict::OutputCheck check_;
};

}  // namespace hpinfer::workloads
