// Runs one case on a backend. Device memory is reached only through a stream's copies.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "kernels/conformance/op_case.hpp"

namespace hpinfer::kernels::conformance {

inline constexpr std::int16_t not_picked = 12345;

struct Outcome {
  std::vector<std::byte> output;
  std::vector<std::byte> wide_copy;
  double seconds = 0;
  std::vector<std::int16_t> picked;  ///< `not_picked` where the op wrote nothing
  std::vector<std::uint64_t> receipts;
  ExpertTally tally;  ///< what the op added
};

class CaseRun {
 public:
  /// Loads the op, and prepares each step while its operands describe another batch. `op_case` outlives this.
  /// `precision` is wide.
  CaseRun(Backend& backend, const OpCase& op_case, DataType precision);

  /// An outcome for each of the case's steps. Throws if the op writes past the end of a buffer.
  std::vector<Outcome> run_directly();
  /// The same through `Backend::combine`, after `run_directly`.
  std::vector<Outcome> run_combined();

  /// Whether part of an output still holds what it was filled with before the run.
  static bool unwritten(std::span<const std::byte> bytes);

 private:
  struct Step {
    const OpCase* given;
    Buffer input;
    Buffer residual;
    Buffer starts;
    Buffer past;
    Buffer pages;
    Buffer output;
    Buffer wide_output;
    Buffer scratch;
    Buffer sample_keys;
    Buffer picked;
    Buffer receipts;
    Buffer tally;
    Launch launch;
  };

  Step prepare(const OpCase& given);
  Outcome run(const Step& step);
  void reset_routing(const Step& step);
  void read_routing(const Step& step, Outcome& outcome);
  Buffer upload(std::span<const std::byte> bytes);
  void write(const Buffer& buffer, std::span<const std::byte> bytes);
  void spoil(const Buffer& buffer);
  std::vector<std::byte> read_guarded(const Buffer& buffer, const char* name);
  void describe_other_batch(const Step& step);

  Backend& backend_;
  DataType precision_;
  std::unique_ptr<Layer> layer_;
  std::unique_ptr<Stream> stream_;
  std::vector<std::byte> stale_cache_;  ///< with its guard; empty if the op has no cache
  Buffer cache_;
  std::vector<Step> steps_;
};

}  // namespace hpinfer::kernels::conformance
