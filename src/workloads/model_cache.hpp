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
    std::string scales_note;  ///< empty with the scales of ruleset 1
  };

  ModelCache(Team& team, Hardware& hardware, ranks::Progress& progress)
      : team_(team), hardware_(hardware), progress_(progress) {}

  /// `planned` are the job's tests; those that follow `test` with the same engine share its loading.
  /// Collective, and good until the next call.
  Entry prepare(const RankTest& test, std::span<const preflight::ReadyTest> planned);
  /// The host's answers to the model's check samples. `fit` is that of the run. Collective.
  const std::vector<std::vector<float>>& host_answers(const models::Model& model, const std::string& name,
                                                      bool fp8_weights, const models::Fit& fit = {});
  /// Frees the device for a test that has no workload.
  void unload() { workload_.reset(); }

 private:
  struct Calibration {
    models::Ranges ranges;
    models::Fit fit;
  };

  models::Precision calibrated(const RankTest& test);

  Team& team_;
  Hardware& hardware_;
  ranks::Progress& progress_;
  std::map<std::pair<const models::Model*, bool>, std::vector<std::vector<float>>> answers_;
  std::map<std::pair<const models::Model*, kernels::DataType>, Calibration> calibrations_;
  std::unique_ptr<Workload> workload_;
  std::string engine_identity_;
  std::string scales_note_;
  verdict::OutputCheck check_;
};

}  // namespace hpinfer::workloads
