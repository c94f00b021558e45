// What one rank of a split model notes of its steps, for the account of the network.
#pragma once

#include <functional>
#include <vector>

#include "collectives/mpi/communicator.hpp"
#include "engine/decoder_engine.hpp"
#include "serving/server.hpp"

namespace hpinfer::serving {

/// A step, as a replica's first rank sends it to the others.
struct Order {
  engine::Step step;
  bool has_prompts = false;  ///< in any replica that takes this step
  int tokens = 0;            ///< that it yields
  int weight = 0;            ///< of a timed step: the steps that it stands for
  /// The ranks' steady windows differ a little, and their logs must hold the same steps.
  bool counts = true;
};

class StepLog {
 public:
  struct Setup {
    models::ParallelLayout layout;
    int rank = 0;  ///< in the job
    std::vector<engine::ExchangeSize> exchanges;
    verdict::ByExchange<verdict::LinkModel> links;
    std::function<double(verdict::ExchangeKind, std::size_t part_bytes)> sent_bytes;
  };

  explicit StepLog(Setup setup);

  void add(const Order& order, const engine::StepResult& result);
  /// Collective over `copy`, whose first rank gets the account of all.
  [[nodiscard]] SplitCounts counts(const collectives::Communicator& copy) const;

 private:
  struct Kind {
    int count = 0;  ///< in a step
    std::size_t row_bytes = 0;
  };

  [[nodiscard]] verdict::ExchangeBytes bytes_of(verdict::ExchangeKind kind, const Order& order,
                                                const engine::StepResult& result) const;

  Setup setup_;
  verdict::ByExchange<Kind> kinds_;
  verdict::RankSteps timed_;
  SplitCounts counts_;
};

}  // namespace hpinfer::serving
