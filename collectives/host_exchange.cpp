#include "collectives/host_exchange.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <stdexcept>

#include "kernels/conversion.hpp"

namespace hpinfer::collectives {
namespace {

using kernels::DataType;

// What an exchange's latency is worth in bytes, between that of Ethernet and that of InfiniBand.
constexpr double bytes_per_latency = 32768;

/// `sum` may be one of the terms.
void add_terms(std::span<const std::span<const std::byte>> terms, DataType type, std::span<std::byte> sum) {
  constexpr std::size_t block = 2048;  // two of them stay in the first-level cache
  std::array<float, block> totals{};
  std::array<float, block> values{};
  const std::size_t width = size_of(type);
  for (std::size_t offset = 0; offset < sum.size(); offset += block * width) {
    const auto total = std::span(totals).first(std::min(block, (sum.size() - offset) / width));
    widen(terms.front().data() + offset, type, total);
    for (const auto& term : terms.subspan(1)) {
      widen(term.data() + offset, type, std::span(values).first(total.size()));
      std::ranges::transform(total, values, total.begin(), std::plus());
    }
    narrow(total, type, sum.data() + offset);
  }
}

}  // namespace

bool HostExchange::goes_whole(std::size_t tensor_bytes) const {
  const double whole_bytes = static_cast<double>(tensor_bytes) * (group_.size() - 1);
  return whole_bytes - ring_bytes(ExchangeKind::all_reduce, tensor_bytes, group_.size()) <= bytes_per_latency;
}

double HostExchange::sent_bytes(ExchangeKind kind, std::size_t part_bytes) const {
  const bool whole = kind == ExchangeKind::all_reduce && goes_whole(part_bytes);
  return ring_bytes(whole ? ExchangeKind::all_gather : kind, part_bytes, group_.size());
}

template <class Byte>
std::vector<std::span<Byte>> HostExchange::cut(std::span<Byte> tensor, DataType type) const {
  const std::size_t count = tensor.size() / size_of(type);
  const auto start = [&](int rank) { return count * rank / group_.size() * size_of(type); };
  std::vector<std::span<Byte>> slices(group_.size());
  for (int rank = 0; rank < group_.size(); ++rank)
    slices[rank] = tensor.subspan(start(rank), start(rank + 1) - start(rank));
  return slices;
}

void HostExchange::scatter_and_sum(const Sources& terms, std::span<std::byte> sum, DataType type, bool add) {
  inbox_.resize(std::max(inbox_.size(), sum.size() * group_.size()));
  const Targets arriving = cut(std::span(inbox_).first(sum.size() * group_.size()), type);
  exchange(terms, arriving);
  Sources own_terms(arriving.begin(), arriving.end());
  own_terms[group_.rank()] = terms[group_.rank()];
  if (add) add_terms(own_terms, type, sum);
}

void HostExchange::gather(const Targets& parts) const {
  exchange(Sources(group_.size(), parts[group_.rank()]), parts);
}

void HostExchange::exchange(const Sources& out, const Targets& in) const {
  std::vector<Request> receives;
  std::vector<Request> sends;
  // Each rank starts with its next neighbour, so that no one peer is everybody's first.
  for (int step = 1; step < group_.size(); ++step) {
    const int to = (group_.rank() + step) % group_.size();
    sends.push_back(group_.start_send(out[to], to, 0));
  }
  // Only now, or a peer would start on its data before it hears of ours. Over TCP its go-ahead for ours
  // would then queue behind that data, and the two directions would take turns.
  for (int from = 0; from < group_.size(); ++from) {
    if (from != group_.rank()) receives.push_back(group_.start_receive(in[from], from, 0));
  }
  finish(sends, receives);
}

void HostExchange::finish(std::span<Request> sends, std::span<Request> receives) const {
  poll_until([&] {
    if (given_up_) {
      std::ranges::for_each(receives, &Request::cancel);
      throw std::runtime_error("an exchange was given up");
    }
    return std::ranges::all_of(receives, &Request::done) && std::ranges::all_of(sends, &Request::done);
  });
}

void HostExchange::run(const kernels::ExchangeCall& call, bool add) {
  const auto input = [&](int parts) {
    return std::span(static_cast<const std::byte*>(call.input), parts * call.part_bytes);
  };
  const auto output = [&](int parts) {
    return std::span(static_cast<std::byte*>(call.output), parts * call.part_bytes);
  };
  const int ranks = group_.size();
  const int self = group_.rank();
  if (call.kind == ExchangeKind::send) {
    Request send = group_.start_send(input(1), 1 - self, 0);
    finish({&send, 1}, {});
  } else if (call.kind == ExchangeKind::receive) {
    Request receive = group_.start_receive(output(1), 1 - self, 0);
    finish({}, {&receive, 1});
  } else if (call.kind == ExchangeKind::all_gather) {
    const Targets parts = cut(output(ranks), DataType::uint8);
    if (parts[self].data() != call.input) std::ranges::copy(input(1), parts[self].begin());
    gather(parts);
  } else if (call.kind == ExchangeKind::reduce_scatter) {
    scatter_and_sum(cut(input(ranks), call.type), output(1), call.type, add);
  } else if (goes_whole(call.part_bytes)) {
    scatter_and_sum(Sources(ranks, input(1)), output(1), call.type, add);
  } else {
    const Targets slices = cut(output(1), call.type);
    scatter_and_sum(cut(input(1), call.type), slices[self], call.type, add);
    gather(slices);
  }
}

}  // namespace hpinfer::collectives
