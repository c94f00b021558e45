// The groups over which a split model exchanges rows, on the route that was asked for or else the faster one.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "collectives/group.hpp"
#include "collectives/route.hpp"
#include "engine/decoder_engine.hpp"
#include "ranks/team.hpp"
#include "serving/cells.hpp"
#include "verdict/step_account.hpp"

namespace hpinfer::workloads {

class ModelLinks {
 public:
  /// Collective over all ranks. One that only sends has no `exchanges`.
  ModelLinks(const ranks::Team& team, const serving::Cell& cell, TransportKind kind, kernels::Device& device,
             std::span<const engine::ExchangeSize> exchanges, const engine::DecoderLimits& limits);

  /// Only of a kind that this rank's steps have.
  [[nodiscard]] collectives::Group& group(verdict::ExchangeKind kind) const { return *chosen_.groups[kind]; }
  [[nodiscard]] const verdict::ByExchange<verdict::LinkModel>& fits() const { return chosen_.fits; }
  /// As `Group::check`.
  void check() const;
  void describe(TestResult& result) const;

 private:
  struct Connection {
    collectives::Route route = collectives::Route::none;
    verdict::ByExchange<std::shared_ptr<collectives::Group>> groups;  ///< dispatch and combine share one
    verdict::ByExchange<verdict::LinkModel> fits;
    double exchanges_s = 0;  ///< of a full decode and a full prefill step, on the slowest rank
  };
  class Connector;

  Connection chosen_;
  std::string trial_note_;
};

}  // namespace hpinfer::workloads
