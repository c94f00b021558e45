#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "acceptance/checks.hpp"
#include "acceptance/health/parts.hpp"
#include "records/text.hpp"

namespace hpinfer::acceptance {
namespace {

using records::PortHealth;

constexpr records::Check link_nameplate_check = records::Check::link_nameplate;
constexpr double direct_share = 0.6;
constexpr double staged_share = 0.3;
/// What one TCP stream can be counted on to fill.
constexpr double tcp_bytes_per_s = 10e9 / 8;

/// What a rank has to reach other nodes with.
struct End {
  std::optional<double> port_bytes_per_s;
  std::optional<double> pcie_bytes_per_s;
  int ranks_on_port = 1;
  bool rdma = false;
  bool faulty = false;  ///< a port of its node failed
};

/// A rank's link that came closest to what was expected of it.
struct Best {
  double bytes_per_s = 0;
  double least_bytes_per_s = 0;
  double port_bytes_per_s = 0;
  std::set<int> partners;

  [[nodiscard]] bool measured() const { return !partners.empty(); }
  [[nodiscard]] bool too_slow() const { return bytes_per_s < least_bytes_per_s; }
};

/// Which port a rank uses is not known. The fastest are taken for the fabric, and the others for storage
/// and management. On a node with a failed port, the rank may be on the slowest.
End end_of_node(std::vector<const PortHealth*> ports, int ranks, bool faulty) {
  End end{.rdma = std::ranges::any_of(ports, &PortHealth::rdma), .faulty = faulty};
  std::erase_if(ports, [&](const PortHealth* port) { return port->rdma != end.rdma; });
  if (ports.empty()) return end;
  const auto [slowest, fastest] = std::ranges::minmax(ports, {}, &PortHealth::bytes_per_s);
  end.port_bytes_per_s = (faulty ? slowest : fastest)->bytes_per_s;
  std::set<std::string_view> fabric;
  for (const PortHealth* port : ports) {
    if (port->bytes_per_s >= end.port_bytes_per_s) fabric.insert(port->name);
  }
  // TCP follows one route, however many ports there are.
  const int usable = end.rdma ? static_cast<int>(fabric.size()) : 1;
  end.ranks_on_port = (ranks + usable - 1) / usable;
  return end;
}

std::vector<End> ends_by_rank(const JobResult& job) {
  Findings of_ports(job);
  health::Report report(job, of_ports);
  health::check_ports(job, report);

  std::vector<std::vector<const PortHealth*>> ports(job.node_count);
  for (const PortHealth& port : job.health->ports) {
    if (port.bytes_per_s) ports.at(job.ranks.at(port.rank).node).push_back(&port);
  }
  std::vector<int> ranks(job.node_count);
  for (const RankInfo& rank : job.ranks) ++ranks.at(rank.node);
  std::vector<End> ends;
  for (const RankInfo& rank : job.ranks) {
    const bool faulty = of_ports.outcome(records::Check::ports, rank.node) == records::Outcome::fail;
    ends.push_back(end_of_node(ports[rank.node], ranks[rank.node], faulty));
  }
  for (const records::GpuHealth& gpu : job.health->gpus) {
    // Grace Hopper shows a narrow link that carries no data.
    if (gpu.pcie_max_generation >= 3 && gpu.pcie_max_lanes >= 8)
      ends.at(gpu.rank).pcie_bytes_per_s =
          std::ldexp(985e6 * *gpu.pcie_max_lanes, *gpu.pcie_max_generation - 3);
  }
  return ends;
}

double least_bytes_per_s(const End& end, const ProbeResult& probe, std::optional<double> share) {
  double rate = *end.port_bytes_per_s / end.ranks_on_port;
  if (share) return *share * rate;
  rate = std::min(rate, end.pcie_bytes_per_s.value_or(rate));
  if (!end.rdma) rate = std::min(rate, tcp_bytes_per_s);
  return (probe.transport_route == "mpi-host" ? staged_share : direct_share) * rate;
}

std::vector<Best> best_links(const JobResult& job, std::optional<double> share, Findings& findings) {
  const std::vector<End> ends = ends_by_rank(job);
  std::vector<Best> best(ends.size());
  std::vector<const char*> excuses(ends.size());
  for (const ProbeResult& probe : job.probes) {
    for (const ProbeRow& row : probe.rows) {
      if (row.figure != ProbeFigure::link_between_nodes || !row.peer || !row.bytes_per_s) continue;
      for (const auto& [rank, partner] : {std::pair(row.rank, *row.peer), std::pair(*row.peer, row.rank)}) {
        const End& own = ends.at(rank);
        const End& other = ends.at(partner);
        if (!own.port_bytes_per_s || !other.port_bytes_per_s) {
          excuses[rank] = "sysfs tells no port's rate at one end of its links";
          continue;
        }
        const double least =
            std::min(least_bytes_per_s(own, probe, share), least_bytes_per_s(other, probe, share));
        if (*row.bytes_per_s < least && other.faulty && !own.faulty) {
          excuses[rank] = "its only links were to nodes with a failed port";
          continue;
        }
        Best& kept = best[rank];
        if (!kept.measured() || *row.bytes_per_s * kept.least_bytes_per_s > kept.bytes_per_s * least) {
          kept.bytes_per_s = *row.bytes_per_s;
          kept.least_bytes_per_s = least;
          kept.port_bytes_per_s = std::min(*own.port_bytes_per_s, *other.port_bytes_per_s);
        }
        kept.partners.insert(partner);
      }
    }
  }
  for (int rank = 0; rank < std::ssize(best); ++rank) {
    if (!best[rank].measured() && excuses[rank] != nullptr)
      findings.not_checked(link_nameplate_check, rank, excuses[rank]);
  }
  return best;
}

Finding slow_link(const Best& link, std::optional<int> peer) {
  return {
      .part = "link",
      .peer_rank = peer,
      .figure = format_as(ProbeFigure::link_between_nodes),
      .measured = link.bytes_per_s,
      .expected = link.least_bytes_per_s,
      .unit = "B/s",
      .reason = fmt::format("its best link to another node carries {}/s on a port of {:g} Gb/s, and should "
                            "carry {}/s or more",
                            records::format_bytes(link.bytes_per_s), link.port_bytes_per_s * 8e-9,
                            records::format_bytes(link.least_bytes_per_s)),
      .cause =
          "traffic on another network or without GPUDirect, a narrow PCIe link to the adapter, or "
          "congestion"};
}

}  // namespace

void check_link_nameplate(const JobResult& job, const AcceptSettings& settings, Findings& findings) {
  findings.explain(link_nameplate_check, "no link to another node was measured");
  if (!job.health) return;
  const std::vector<Best> best = best_links(job, settings.link_share, findings);
  for (int rank = 0; rank < std::ssize(best); ++rank) {
    const Best& own = best[rank];
    if (!own.measured()) continue;
    const int partner = *own.partners.begin();
    if (!own.too_slow()) {
      findings.pass(link_nameplate_check, rank);
    } else if (own.partners.size() > 1 || !best[partner].too_slow()) {
      findings.fail(link_nameplate_check, rank, slow_link(own, std::nullopt));
    } else if (best[partner].partners.size() > 1) {
      findings.not_checked(link_nameplate_check, rank,
                           "its only link was to a rank whose other links are slow too");
    } else if (rank < partner) {
      // Neither has another link that could clear it.
      findings.fail(link_nameplate_check, rank, slow_link(own, partner));
    }
  }
}

}  // namespace hpinfer::acceptance
