#include "workloads/model_links.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "collectives/link_fit.hpp"
#include "preflight/transports.hpp"

namespace hpinfer::workloads {

using collectives::Route;
using verdict::ExchangeKind;

class ModelLinks::Connector {
 public:
  Connector(const ranks::Team& team, const serving::Cell& cell, kernels::Device& device,
            std::span<const engine::ExchangeSize> exchanges, const engine::DecoderLimits& limits)
      : world_(team.world()), cell_(cell), device_(device), exchanges_(exchanges), limits_(limits) {}

  [[nodiscard]] Connection connect(Route route) const {
    Connection connection{.route = route};
    const models::ParallelLayout& own = cell_.layout;
    join(connection, {{0, own.tensor.count}, own.expert, own.stage}, own.tensor.index,
         {ExchangeKind::all_reduce});
    join(connection, {own.tensor, {0, own.expert.count}, own.stage}, own.expert.index,
         {ExchangeKind::all_gather, ExchangeKind::reduce_scatter});
    // Each stage is in one pair at a time: first 0 and 1, 2 and 3, and so on, and then 1 and 2.
    for (const int parity : {0, 1}) {
      const bool sends = own.stage.index % 2 == parity;
      models::ParallelLayout sender = own;
      if (!sends && !own.stage.is_first()) --sender.stage.index;
      join(connection, sender, sends ? 0 : 1, {sends ? ExchangeKind::send : ExchangeKind::receive});
    }
    for (const auto& [kind, row_bytes] : exchanges_) {
      const verdict::LinkModel& fit = connection.fits[kind];
      for (const int rows : {limits_.step_sequences(), limits_.step_rows})
        connection.exchanges_s +=
            fit.latency_s + connection.groups[kind]->sent_bytes(kind, rows * row_bytes) / fit.bytes_per_s;
    }
    connection.exchanges_s = world_.max(connection.exchanges_s);
    return connection;
  }

 private:
  /// Collective. This rank is at `place` in the group that begins with `first`, and uses it for `kinds`.
  void join(Connection& connection, const models::ParallelLayout& first, int place,
            std::initializer_list<ExchangeKind> kinds) const {
    const collectives::Communicator ranks =
        world_.split(cell_.computes() ? cell_.copy.at(first.place()) : world_.rank(), place);
    if (ranks.size() == 1) return;
    std::size_t row_bytes = 0;
    for (const engine::ExchangeSize& exchange : exchanges_) {
      if (std::ranges::count(kinds, exchange.kind) > 0) row_bytes = std::max(row_bytes, exchange.row_bytes);
    }
    const ExchangeKind fitted = *kinds.begin() == ExchangeKind::receive ? ExchangeKind::send : *kinds.begin();
    const int parts = fitted == ExchangeKind::all_gather ? ranks.size() : 1;
    const std::shared_ptr<collectives::Group> group =
        connection.route == Route::nccl
            ? make_nccl_group(ranks)
            : make_mpi_group(ranks, device_, parts * row_bytes * limits_.step_rows);
    const collectives::LinkFit fit = fit_group(ranks, *group, fitted, device_).value();
    for (const ExchangeKind kind : kinds) {
      connection.groups[kind] = group;
      connection.fits[kind] = {fit.latency_s, fit.bytes_per_s};
    }
  }

  const collectives::Communicator& world_;
  const serving::Cell& cell_;
  kernels::Device& device_;
  std::span<const engine::ExchangeSize> exchanges_;
  engine::DecoderLimits limits_;
};

ModelLinks::ModelLinks(const ranks::Team& team, const serving::Cell& cell, TransportKind kind,
                       kernels::Device& device, std::span<const engine::ExchangeSize> exchanges,
                       const engine::DecoderLimits& limits) {
  const Connector connector(team, cell, device, exchanges, limits);
  chosen_ = connector.connect(kind == TransportKind::mpi ? Route::mpi_host : Route::nccl);
  if (kind != TransportKind::automatic) return;
  // A step waits for its exchanges, so nothing runs beside them, and their own time decides.
  Connection over_mpi = connector.connect(Route::mpi_host);
  trial_note_ = fmt::format(
      "Transport auto timed both routes: the exchanges of a decode and a prefill step take {:.3g} ms "
      "together over nccl, and {:.3g} ms over mpi-host.",
      1e3 * chosen_.exchanges_s, 1e3 * over_mpi.exchanges_s);
  if (over_mpi.exchanges_s < chosen_.exchanges_s) chosen_ = std::move(over_mpi);
}

void ModelLinks::check() const {
  for (const auto& group : chosen_.groups.values) {
    if (group) group->check();
  }
}

void ModelLinks::describe(TestResult& result) const {
  result.transport_route = records::name_of(chosen_.route);
  result.settings.transport = preflight::transport_of(chosen_.route);
  if (!trial_note_.empty()) result.notes.push_back(trial_note_);
}

}  // namespace hpinfer::workloads
