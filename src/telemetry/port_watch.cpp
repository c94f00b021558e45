#include "telemetry/port_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <system_error>

namespace hpinfer::telemetry {
namespace {

using Path = std::filesystem::path;

/// "4: ACTIVE" in InfiniBand's terms, "up" in Ethernet's.
std::string state_of(const Path& folder, bool rdma) {
  const std::string line = first_line(folder / (rdma ? "state" : "operstate"));
  if (rdma) return line.substr(line.find_last_of(' ') + 1);
  if (line.empty() || line == "unknown") return {};
  return line == "up" ? "ACTIVE" : "DOWN";
}

/// From "200 Gb/sec (4X HDR)".
std::optional<int> lanes_of(const std::string& rate) {
  const auto bracket = rate.find('(');
  int lanes = 0;
  if (bracket != std::string::npos) std::from_chars(&rate[bracket + 1], rate.data() + rate.size(), lanes);
  return lanes > 0 ? std::optional(lanes) : std::nullopt;
}

/// InfiniBand's error counters stop at their highest value.
Reading read_counter(const Path& file, unsigned bits, const Growth& so_far) {
  Reading count = read_number(file);
  const double ceiling = (1U << bits) - 1;
  if (count.value != ceiling || so_far.first()) return count;
  return {std::nullopt, fmt::format("{} is full, and cannot grow until it is reset", file.string())};
}

std::string adapter_of(const Path& folder) {
  const std::string vendor = first_line(folder / "device/vendor");
  return vendor.empty() ? vendor : fmt::format("{}:{}", vendor, first_line(folder / "device/device"));
}

/// Not a bridge, a bond or a VLAN, not IP over InfiniBand, and not the management controller's USB link.
bool is_physical_ethernet(const Path& folder) {
  std::error_code absent;
  return std::filesystem::exists(folder / "device", absent) && first_line(folder / "type") == "1" &&
         !std::filesystem::exists(folder / "wireless", absent) &&
         std::filesystem::read_symlink(folder / "device/subsystem", absent).filename() != "usb";
}

template <class Number>
void keep_lowest(std::optional<Number>& kept, std::optional<Number> seen) {
  if (seen && (!kept || seen < kept)) kept = seen;
}

}  // namespace

void PortWatch::Port::read() {
  row.state = state_of(folder, row.rdma);
  Reading rate =
      row.rdma ? read_number(folder / "rate").times(1e9 / 8) : read_number(folder / "speed").times(1e6 / 8);
  if (rate.value && *rate.value <= 0) rate = {std::nullopt, "its driver tells no speed"};
  if (row.state == "ACTIVE") {
    row.was_active = true;
    keep_lowest(row.bytes_per_s, rate.value);
    if (row.rdma) keep_lowest(row.lanes, lanes_of(first_line(folder / "rate")));
  }
  if (row.rdma) {
    downs.add(read_counter(folder / "counters/link_downed", 8, downs));
    recoveries.add(read_counter(folder / "counters/link_error_recovery", 8, recoveries));
    symbol_errors.add(read_counter(folder / "counters/symbol_error", 16, symbol_errors));
    receive_errors.add(read_counter(folder / "counters/port_rcv_errors", 16, receive_errors));
  } else {
    downs.add(read_number(folder / "carrier_down_count"));
    receive_errors.add(read_number(folder / "statistics/rx_crc_errors"));
  }
  row.link_downs = downs.grown();
  row.link_recoveries = recoveries.grown();
  row.symbol_errors = symbol_errors.grown();
  row.receive_errors = receive_errors.grown();

  row.note = row.state.empty() ? "its state cannot be read" : "";
  for (const std::string& problem : {rate.problem, downs.problem(), recoveries.problem(),
                                     symbol_errors.problem(), receive_errors.problem()}) {
    if (row.note.empty() && row.was_active) row.note = problem;
  }
}

PortWatch::PortWatch(int rank, const Sources& sources) {
  const auto add = [&](const Path& folder, records::PortHealth row) {
    row.rank = rank;
    ports_.push_back({folder, std::move(row)});
    ports_.back().read();
  };
  for (const Path& adapter : entries_of(sources.root / "sys/class/infiniband")) {
    for (const Path& port : entries_of(adapter / "ports")) {
      add(port, {.name = fmt::format("{}:{}", adapter.filename().string(), port.filename().string()),
                 .rdma = true,
                 .link_layer = first_line(port / "link_layer"),
                 .adapter = adapter_of(adapter)});
    }
  }
  if (std::ranges::any_of(ports_, [](const Port& port) { return port.row.was_active; })) return;
  for (const Path& port : entries_of(sources.root / "sys/class/net")) {
    if (is_physical_ethernet(port))
      add(port, {.name = port.filename(), .link_layer = "Ethernet", .adapter = adapter_of(port)});
  }
}

std::vector<records::PortHealth> PortWatch::read(double time_s) {
  std::vector<records::PortHealth> rows;
  for (Port& port : ports_) {
    port.read();
    port.row.watched_s = time_s;
    rows.push_back(port.row);
  }
  return rows;
}

}  // namespace hpinfer::telemetry
