// Route and Collect: the ops before and after the experts.
#include <cmath>
#include <stdexcept>
#include <vector>

#include "kernels/cuda/bytes.cuh"
#include "kernels/cuda/context.hpp"
#include "kernels/cuda/dispatch_row.cuh"
#include "kernels/cuda/experts_problem.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// A `Route` with its shape and addresses filled in.
struct Routing {
  DataType type;  ///< of the dispatch rows
  int width;
  int experts;
  int top_k;
  bool renormalises;
  float gain;
  const std::uint32_t* draw_costs;  ///< null: the logits decide
  RandomKey draw_key;
  const std::uint32_t* marks;
  int layer;
  int layers;
  Shape shape{};
  Operands operands{};
};

/// The least comes first.
struct Standing {
  unsigned long long ticket;
  int expert;

  [[nodiscard]] __device__ bool precedes(const Standing& other) const {
    return ticket < other.ticket || (ticket == other.ticket && expert < other.expert);
  }
};

/// It falls as the logit rises. Both zeros get the same.
__device__ std::uint32_t ticket_of(float logit) {
  constexpr std::uint32_t sign = 1U << 31U;
  const std::uint32_t bits = __float_as_uint(fmaxf(logit, -INFINITY));
  return bits >= sign ? bits : sign - bits;
}

using Tickets = std::array<unsigned long long, most_experts>;

/// A warp's lanes share the experts, and each writes the tickets of its own.
__device__ void find_tickets(const Routing& r, int row, const float* logits, Tickets& tickets) {
  if (r.draw_costs == nullptr) {
#pragma unroll 4
    for (int expert = threadIdx.x; expert < r.experts; expert += warp_size)
      tickets[expert] = ticket_of(logits[expert]);
    return;
  }
  const std::int32_t* starts = r.operands.starts;
  const int sample = last_up_to_together(row, r.shape.samples, [=](int of) { return starts[of]; });
  const RandomKey token =
      token_draws(r.draw_key, r.operands.sample_keys[sample], r.operands.past[sample] + row - starts[sample]);
#pragma unroll 4
  for (int expert = threadIdx.x; expert < r.experts; expert += warp_size)
    tickets[expert] = draw_ticket(token, expert, r.draw_costs[expert]);
}

/// The first of those that come after `last`, for the whole warp.
__device__ Standing next_standing(const Tickets& tickets, int experts, const Standing& last) {
  Standing best{~0ULL, most_experts};
#pragma unroll 4
  for (int expert = threadIdx.x; expert < experts; expert += warp_size) {
    const Standing own{tickets[expert], expert};
    if (last.precedes(own) && own.precedes(best)) best = own;
  }
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    const Standing other{__shfl_xor_sync(whole_warp, best.ticket, distance),
                         __shfl_xor_sync(whole_warp, best.expert, distance)};
    if (other.precedes(best)) best = other;
  }
  return best;
}

/// The weight of the lane's `expert`, if it has one. The whole warp calls it.
__device__ float weight_of(const Routing& r, const float* logits, int expert) {
  const auto over_softmax = [&](float result, const auto& combine, const auto& term) {
    if (!r.renormalises) {
      for (int each = threadIdx.x; each < r.experts; each += warp_size)
        result = combine(result, term(logits[each]));
    } else if (expert != no_expert) {
      result = combine(result, term(logits[expert]));
    }
    return lane_reduce(result, combine);
  };
  const float largest = over_softmax(-INFINITY, Larger{}, [](float logit) { return logit; });
  const float sum = over_softmax(0.0F, std::plus{}, [=](float logit) { return expf(logit - largest); });
  return expert == no_expert ? 0 : r.gain * expf(logits[expert] - largest) / sum;
}

/// The block's first warp calls it, and lane i gets pick i.
__device__ Pick pick_for_lane(const Routing& r, int row) {
  static_assert(most_top_k <= warp_size);
  __shared__ Tickets tickets;
  const float* logits = static_cast<const float*>(r.operands.residual) + std::int64_t{row} * r.experts;
  find_tickets(r, row, logits, tickets);
  const int lane = threadIdx.x;
  Pick pick;
  Standing last{0, no_expert};
  for (int place = 0; place < r.top_k; ++place) {
    last = next_standing(tickets, r.experts, last);
    if (place == lane) pick.expert = last.expert;
  }
  pick.weight = weight_of(r, logits, pick.expert);
  return pick;
}

/// Returns this thread's part of the checksum. A null `from` stands for zeros.
template <class T>
__device__ Digest write_elements(const Routing& r, const T* from, float scale, uint4* to) {
  const auto chunk_at = [&](int chunk) {
    if (from == nullptr) return uint4{};
    if (!std::is_same_v<T, __half> || !is_8_bit(r.type)) return reinterpret_cast<const uint4*>(from)[chunk];
    const auto rounded = [&](int pack) {
      return bytes_of(load_pack(from + pack * pack_size, pack_size, true), 1 / scale, r.type);
    };
    const uint2 low = rounded(2 * chunk);
    const uint2 high = rounded(2 * chunk + 1);
    return uint4{low.x, low.y, high.x, high.y};
  };
  const int chunks = r.width * size_of(r.type) / sizeof(uint4);
  Digest sum = 0;
  for (int chunk = threadIdx.x; chunk < chunks; chunk += blockDim.x) {
    const uint4 words = chunk_at(chunk);
    to[chunk] = words;
    sum += checksum_of_chunk(words, chunk);
  }
  return sum;
}

/// The block's first warp calls it, with a pick in each lane. Returns the lane's part of the checksum.
__device__ Digest write_trailer(const Routing& r, float scale, const Pick& pick, std::uint32_t* row) {
  const int lane = threadIdx.x;
  const int first = r.width * size_of(r.type) / sizeof(*row);
  Digest sum = 0;
  const auto put = [&](int place, std::uint32_t word) {
    row[first + place] = word;
    sum += checksum_term(word, first + place);
  };
  if (lane == 0) put(0, __float_as_uint(scale));
  if (lane < r.top_k) {
    put(1 + 2 * lane, pick.expert);
    put(2 + 2 * lane, __float_as_uint(pick.weight));
  }
  if (const int padding = 1 + 2 * r.top_k + lane; 4 * padding < dispatch_trailer_bytes(r.top_k))
    put(padding, 0);
  return sum;
}

/// A block for each row. It reads nothing of an unused one.
template <class T>
__global__ void __launch_bounds__(routed_row_threads) route_rows(const __grid_constant__ Routing r) {
  await_earlier_kernels();
  const std::int64_t row = blockIdx.x;
  const bool used = row < r.operands.starts[r.shape.samples];
  const T* from = used ? static_cast<const T*>(r.operands.input) + row * r.width : nullptr;
  void* to = static_cast<std::byte*>(r.operands.output) + row * dispatch_row_bytes(r.width, r.top_k, r.type);
  float scale = 1;
  if constexpr (std::is_same_v<T, __half>) {
    if (used && is_8_bit(r.type)) scale = scale_for_row(from, r.width, r.type);
  }
  Digest sum = write_elements(r, from, scale, static_cast<uint4*>(to));
  const bool picks = threadIdx.x < warp_size;
  const Pick pick = picks && used ? pick_for_lane(r, row) : Pick{};
  if (picks) sum += write_trailer(r, scale, pick, static_cast<std::uint32_t*>(to));
  const Digest sent = row_sum(sum);
  if (!picks) return;
  if (const int place = threadIdx.x; place < r.top_k)
    r.operands.picked[(row * r.layers + r.layer) * r.top_k + place] = pick.expert;
  const Digest receipts =
      lane_sum(Digest{pick.expert == no_expert ? 0 : receipt_of(sent, r.marks[pick.expert])});
  if (threadIdx.x == 0) r.operands.receipts[row] = receipts;
}

/// The grid is (rows, blocks of a row), with a thread for each pack. That of the first also takes the
/// receipts.
template <class T>
__global__ void collect_rows(Collect op, Operands operands) {
  await_earlier_kernels();
  const std::int64_t row = blockIdx.x;
  const int column = (blockIdx.y * blockDim.x + threadIdx.x) * pack_size;
  if (column >= op.width) return;
  const T* returned = static_cast<const T*>(operands.input) + row * (op.width + receipt_columns);
  const std::int64_t index = row * op.width + column;
  Pack sum = load_pack(returned + column, pack_size, true);
  if (op.residual) {
    const Pack residual = load_pack(static_cast<const T*>(operands.residual) + index, pack_size, true);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sum[i] += residual[i];
  }
  if (column == 0) {
    const Pack found = load_pack(returned + op.width, pack_size, true);
    const Pack expected = spelled(operands.receipts[row]);
    bool wrong = false;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) wrong = wrong || found[i] != expected[i];
    if (wrong) atomicAdd(&operands.tally->wrong_receipts, 1U);
  }
  store_pack(sum, static_cast<T*>(operands.output) + index, pack_size, true);
}

}  // namespace

std::unique_ptr<Layer> load_layer(const Route& op, const Formats& formats, Context& context) {
  require_routable(op.width, op.experts, op.top_k);
  if (op.top_k > op.experts) throw std::invalid_argument("a row cannot pick more experts than there are");
  if (!op.draw_costs.empty() && std::ssize(op.draw_costs) != op.experts)
    throw std::invalid_argument("a draw needs a cost for each expert");
  std::vector<std::uint32_t> table(op.experts);
  for (int expert = 0; expert < op.experts; ++expert) table[expert] = op.mark(expert);
  table.insert(table.end(), op.draw_costs.begin(), op.draw_costs.end());
  const SharedBuffer marks_and_costs = context.uploader.upload(table);
  const auto* marks = marks_and_costs->as<std::uint32_t>();
  const Routing unshaped{.type = formats.output.type,
                         .width = op.width,
                         .experts = op.experts,
                         .top_k = op.top_k,
                         .renormalises = op.renormalises,
                         .gain = op.gain,
                         .draw_costs = op.draw_costs.empty() ? nullptr : marks + op.experts,
                         .draw_key = op.draw_key,
                         .marks = marks,
                         .layer = op.layer,
                         .layers = op.layers};
  return plain_layer([unshaped, marks_and_costs, wide = formats.wide](
                         const Shape& shape, const Operands& operands, Stream& stream) {
    Routing routing = unshaped;
    routing.shape = shape;
    routing.operands = operands;
    // While the first warp picks, the others only wait. So with many rows, more and smaller blocks are
    // faster.
    const int most_threads = shape.rows <= 1024 ? routed_row_threads : 2 * warp_size;
    const Geometry geometry{dim3(shape.rows), dim3(threads_for(packs_in(routing.width), most_threads))};
    with_type(wide, [&]<class T>(T) {
      launch("route_rows", route_rows<T>, geometry.started_early(), stream, routing);
    });
  });
}

std::unique_ptr<Layer> load_layer(const Collect& op, const Formats& formats, Context& /*context*/) {
  return plain_layer([=](const Shape& shape, const Operands& operands, Stream& stream) {
    with_type(formats.wide, [&]<class T>(T) {
      launch("collect_rows", collect_rows<T>,
             by_rows(shape.rows, packs_in(op.width), routed_row_threads).started_early(), stream, op,
             operands);
    });
  });
}

}  // namespace hpinfer::kernels::cuda
