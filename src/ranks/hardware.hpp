// What a rank runs on: its GPU, its CPUs and its backends.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backend.hpp"
#include "plan/plan.hpp"
#include "ranks/device_diagnosis.hpp"
#include "ranks/team.hpp"
#include "records/result.hpp"
#include "telemetry/affinity.hpp"

namespace hpinfer::ranks {

class Hardware {
 public:
  /// Picks a GPU if any test may use one, and binds the rank near it. Collective.
  Hardware(Team& team, const plan::Plan& plan);

  /// What `auto` means in this job: CUDA unless no rank's node has a GPU.
  [[nodiscard]] BackendKind resolve(BackendKind kind) const;
  /// Why this rank cannot run `kind`; empty if it can.
  [[nodiscard]] std::string obstacle(BackendKind kind) const;
  /// Opened on first use. A rank that cannot run `kind` gets the reference, with which it can still send.
  [[nodiscard]] kernels::Backend& backend(BackendKind kind);
  [[nodiscard]] std::map<std::string, std::string> libraries() const;
  [[nodiscard]] std::vector<Property> tuning() const;
  [[nodiscard]] std::vector<std::string> backend_warnings() const;

  [[nodiscard]] const std::optional<kernels::DeviceInfo>& gpu() const { return gpu_; }
  [[nodiscard]] const telemetry::Binding& binding() const { return binding_; }
  /// The ranks, this one among them, on the same CUDA device; and on the same board, MIG slices included.
  [[nodiscard]] int ranks_on_device() const { return ranks_on_device_; }
  [[nodiscard]] bool first_on_board() const { return first_on_board_; }
  /// As of now.
  [[nodiscard]] bool gpu_has_other_processes() const;
  [[nodiscard]] bool all_have_gpus() const { return all_have_gpus_; }
  [[nodiscard]] bool boards_are_shared() const { return boards_are_shared_; }

  /// The mean read rate of the ranks that compute, once it is measured for a backend and a count of clients.
  [[nodiscard]] std::optional<double>& memory_bytes_per_s(const TestSettings& test) {
    return memory_rates_[{test.backend, test.clients}];
  }

  [[nodiscard]] RankInfo describe();
  /// What the report should say about this rank's place.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  void choose_gpu(const plan::Test& test);
  void share_node();
  [[nodiscard]] std::unique_ptr<kernels::Backend> open_gpu() const;

  Team& team_;
  bool chose_automatically_ = false;
  bool job_has_gpus_ = false;
  std::optional<kernels::DeviceInfo> gpu_;
  int ordinal_ = 0;
  std::string gpu_problem_;
  std::string gpus_withheld_;
  bool node_has_gpus_ = false;
  telemetry::Binding binding_;
  int ranks_on_device_ = 1;
  bool first_on_board_ = true;
  bool all_have_gpus_ = false;
  bool boards_are_shared_ = false;
  std::map<BackendKind, std::unique_ptr<kernels::Backend>> backends_;
  std::map<std::pair<BackendKind, int>, std::optional<double>> memory_rates_;
  std::optional<DeviceDiagnosis> diagnosis_;
};

}  // namespace hpinfer::ranks
