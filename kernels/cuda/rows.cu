// TokenEmbed, LastRows, GatedSilu and ArgMax: the small steps of a language model.
#include <cmath>
#include <limits>

#include "kernels/cuda/context.hpp"
#include "kernels/cuda/finish.cuh"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int row_threads = 256;
constexpr int choice_threads = 1024;
constexpr int packs_at_once = 4;

// A source names the row to copy for each output row, or a negative one for zeros.

struct TokenSource {
  const std::int32_t* tokens;
  int first;
  int count;

  __device__ std::int64_t operator()(int row) const {
    const std::int64_t own = std::int64_t{tokens[row]} - first;
    return own < count ? own : -1;
  }
};

struct LastRowSource {
  const std::int32_t* starts;

  __device__ std::int64_t operator()(int sample) const {
    return starts[sample + 1] > starts[sample] ? starts[sample + 1] - 1 : -1;
  }
};

template <class Word, class Source>
__global__ void copy_rows(Source source, int words, const Word* __restrict__ from, Word* __restrict__ to) {
  const int word = blockIdx.y * blockDim.x + threadIdx.x;
  if (word >= words) return;
  const std::int64_t row = source(blockIdx.x);
  to[std::int64_t{blockIdx.x} * words + word] = row < 0 ? Word{} : from[row * words + word];
}

template <class Source>
void gather_rows(Source source, int rows, int row_bytes, const void* from, void* to, Stream& stream) {
  const auto in_words_of = [&]<class Word>(Word) {
    const int words = row_bytes / sizeof(Word);
    launch("copy_rows", copy_rows<Word, Source>, by_rows(rows, words, row_threads), stream, source, words,
           static_cast<const Word*>(from), static_cast<Word*>(to));
  };
  if (row_bytes % sizeof(uint4) == 0)
    in_words_of(uint4{});
  else
    in_words_of(std::uint16_t{});
}

template <class T>
__global__ void gated_silu(int width, const T* input, Output output) {
  await_earlier_kernels();
  const int column = (blockIdx.y * blockDim.x + threadIdx.x) * pack_size;
  if (column >= width) return;
  const std::int64_t first = std::int64_t{blockIdx.x} * width;
  const bool aligned = width % pack_size == 0;
  const Pack gate = load_pack(input + 2 * first + column, width - column, aligned);
  Pack up = load_pack(input + 2 * first + width + column, width - column, aligned);
#pragma unroll
  for (int i = 0; i < pack_size; ++i) up[i] *= silu(gate[i]);
  store_output<T>(up, output, first + column, width - column, aligned);
}

/// A block for each row.
__global__ void __launch_bounds__(choice_threads)
    arg_max(ArgMax op, const float* __restrict__ input, Choice* choices) {
  constexpr int none = std::numeric_limits<int>::max();
  const float* logits = input + std::int64_t{blockIdx.x} * op.tokens;
  Choice best{-INFINITY, none};
  // No comparison with NaN holds.
  const auto consider = [&](float logit, int token) {
    if (logit > best.logit || (logit == best.logit && token < best.token)) best = {logit, token};
  };
  const int packs = op.tokens % 4 == 0 ? op.tokens / pack_size : 0;
  for (int first = threadIdx.x; first < packs; first += packs_at_once * blockDim.x) {
    // Past the end, the last pack is read again: without a branch, all loads are in flight at once.
    const auto token_of = [&](int i) { return std::min<int>(first + i * blockDim.x, packs - 1) * pack_size; };
    std::array<Pack, packs_at_once> some;
#pragma unroll
    for (int i = 0; i < packs_at_once; ++i) some[i] = load_pack(logits + token_of(i), pack_size, true);
#pragma unroll
    for (int i = 0; i < packs_at_once; ++i)
#pragma unroll
      for (int j = 0; j < pack_size; ++j) consider(some[i][j], token_of(i) + j);
  }
  for (int token = packs * pack_size + threadIdx.x; token < op.tokens; token += blockDim.x)
    consider(logits[token], token);
  const float largest = row_reduce(best.logit, Larger{}, -INFINITY);
  const int first = -row_reduce(best.logit == largest ? -best.token : -none, Larger{}, -none);
  if (threadIdx.x == 0) choices[blockIdx.x] = {largest, op.first_token + (first == none ? 0 : first)};
}

}  // namespace

std::unique_ptr<Layer> load_layer(const TokenEmbed& op, const Formats& formats, Context& context) {
  const SharedBuffer words =
      context.uploader.upload(op.words, std::int64_t{op.tokens} * op.width, formats.wide);
  return plain_layer([=](const Shape& shape, const Operands& operands, Stream& stream) {
    gather_rows(TokenSource{static_cast<const std::int32_t*>(operands.input), op.first_token, op.tokens},
                shape.rows, op.width * size_of(formats.wide), words->data(), operands.output, stream);
  });
}

std::unique_ptr<Layer> load_layer(const LastRows& op, const Formats& formats, Context& /*context*/) {
  return plain_layer([=](const Shape& shape, const Operands& operands, Stream& stream) {
    gather_rows(LastRowSource{operands.starts}, shape.samples, op.width * size_of(formats.wide),
                operands.input, operands.output, stream);
  });
}

std::unique_ptr<Layer> load_layer(const GatedSilu& op, const Formats& formats, Context& /*context*/) {
  return plain_layer([=](const Shape& shape, const Operands& operands, Stream& stream) {
    with_type(formats.wide, [&]<class T>(T) {
      launch("gated_silu", gated_silu<T>,
             by_rows(shape.rows, packs_in(op.width), row_threads).started_early(), stream, op.width,
             static_cast<const T*>(operands.input), Output::of(formats, operands));
    });
  });
}

std::unique_ptr<Layer> load_layer(const ArgMax& op, const Formats& /*formats*/, Context& /*context*/) {
  return plain_layer([=](const Shape& shape, const Operands& operands, Stream& stream) {
    launch("arg_max", arg_max, {dim3(shape.rows), dim3(threads_for(packs_in(op.tokens), choice_threads))},
           stream, op, static_cast<const float*>(operands.input), static_cast<Choice*>(operands.output));
  });
}

}  // namespace hpinfer::kernels::cuda
