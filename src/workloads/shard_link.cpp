#include "workloads/shard_link.hpp"

#include <fmt/format.h>

#include "collectives/link_fit.hpp"
#include "preflight/transports.hpp"

namespace hpinfer::workloads {

using collectives::Route;

ShardLink::Connection ShardLink::connect(const ranks::Team& team, const collectives::Communicator& group,
                                         Route route, kernels::Device& device, Sizes sizes) {
  Connection connection{.route = route};
  if (group.size() > 1) {
    const auto make =
        route == Route::nccl ? collectives::make_nccl_all_reduce : collectives::make_mpi_all_reduce;
    connection.all_reduce = make(group, device, sizes.prefill_bytes);
    const collectives::LinkFit fit = fit_all_reduce(group, *connection.all_reduce, device).value();
    connection.link = {fit.latency_s, fit.bytes_per_s};
    for (const std::size_t bytes : {sizes.decode_bytes, sizes.prefill_bytes})
      connection.sums_s += fit.latency_s + connection.all_reduce->sent_bytes(bytes) / fit.bytes_per_s;
  }
  connection.sums_s = team.world().max(connection.sums_s);
  return connection;
}

ShardLink::ShardLink(const ranks::Team& team, const collectives::Communicator& group, TransportKind kind,
                     kernels::Device& device, Sizes sizes)
    : chosen_(
          connect(team, group, kind == TransportKind::mpi ? Route::mpi_host : Route::nccl, device, sizes)) {
  if (kind != TransportKind::automatic) return;
  // A step waits for its sums, so nothing runs beside them, and their own time decides.
  Connection over_mpi = connect(team, group, Route::mpi_host, device, sizes);
  trial_note_ = fmt::format(
      "Transport auto timed both routes: the all-reduces of a decode and a prefill step take {:.3g} ms "
      "together over nccl, and {:.3g} ms over mpi-host.",
      1e3 * chosen_.sums_s, 1e3 * over_mpi.sums_s);
  if (over_mpi.sums_s < chosen_.sums_s) chosen_ = std::move(over_mpi);
}

void ShardLink::describe(TestResult& result) const {
  result.transport_route = records::name_of(chosen_.route);
  result.settings.transport = preflight::transport_of(chosen_.route);
  if (!trial_note_.empty()) result.notes.push_back(trial_note_);
}

}  // namespace hpinfer::workloads
