// What the checks of an acceptance test report, before it is summed up by node.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::acceptance {

struct Finding {
  std::string part = "device";  ///< as in `records::Suspect`
  std::optional<int> peer_rank;
  std::string figure;
  std::optional<double> measured;
  std::optional<double> expected;
  std::string unit;
  std::string reason;  ///< "gemm-fp16 is 512 TFLOP/s, 21% below its peers' 650": whole, but naming no host
  std::string cause;
};

/// For each check and node, it keeps the worst that was said. A check that nothing was said of on a node is
/// NOT CHECKED there. The rank -1 stands for the system as a whole.
class Findings {
 public:
  explicit Findings(const JobResult& job);

  void pass(records::Check check, int rank);
  /// For a rank that should have been checked: it outweighs the passes of the node's other ranks.
  void not_checked(records::Check check, int rank, const std::string& why);
  /// Why the check is NOT CHECKED on the nodes that nothing else is said of.
  void explain(records::Check check, const std::string& why);
  void warn(records::Check check, int rank, const Finding& finding);
  void fail(records::Check check, int rank, const Finding& finding);

  [[nodiscard]] records::Outcome outcome(records::Check check, int node) const;
  /// Whether anything was said of it that did not leave it NOT CHECKED.
  [[nodiscard]] bool checked(records::Check check, int node) const;
  [[nodiscard]] std::vector<records::NodeCheck> node_checks() const;
  [[nodiscard]] const std::vector<records::Suspect>& failures() const { return failures_; }
  [[nodiscard]] const std::vector<records::Suspect>& warnings() const { return warnings_; }

 private:
  struct Cell {
    std::optional<records::Outcome> outcome;
    std::string detail;
  };

  void enter(records::Check check, int rank, records::Outcome outcome, const std::string& detail);
  [[nodiscard]] records::Suspect suspect(records::Check check, int rank, const Finding& finding) const;

  const JobResult& job_;
  std::vector<std::vector<Cell>> cells_;   ///< by check, then node
  std::vector<std::string> explanations_;  ///< by check
  std::vector<records::Suspect> failures_;
  std::vector<records::Suspect> warnings_;
};

}  // namespace hpinfer::acceptance
