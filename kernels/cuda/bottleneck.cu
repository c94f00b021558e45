// A bottleneck block of 64 channels as one kernel. It reads its input and writes its output, and nothing
// else.
//
// The batch is taken as one long line of positions, with a position of padding after each row of an image,
// and a row of it after each image. The taps of the 3 x 3 are then fixed distances, all less than a strip
// of 64. A block walks along the line, a strip for each four warps. The reduced map passes through a ring in
// shared memory.
#include <string>

#include "kernels/cuda/squares.cuh"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int strip_positions = 64;
constexpr int expand_squares = 4;
constexpr int most_round_strips = 4;

/// A block that projects its shortcut is a stage's first, and has 64 channels in its input.
enum class Shortcut : std::uint8_t { identity, projection };

/// Where the squares of each convolution begin.
template <Shortcut Kind>
struct BottleneckSquares {
  static constexpr int inputs = Kind == Shortcut::projection ? 1 : expand_squares;
  static constexpr int reduce = 0;
  static constexpr int spatial = reduce + inputs;
  static constexpr int expand = spatial + 9;
  static constexpr int projection = expand + expand_squares;
  static constexpr int count = projection + (Kind == Shortcut::projection ? expand_squares : 0);
};

/// The strips that a round reads, and those that its fastest warps may write for the next round meanwhile.
constexpr int ring_positions(int round_strips) { return (2 * round_strips + 2) * strip_positions; }
/// A block also reduces the strips before and after its own.
constexpr int own_strips(int round_strips, int rounds) { return round_strips * rounds - 2; }

struct BottleneckWalk {
  [[nodiscard]] constexpr int positions() const { return samples * pitch.value * pitch.value; }

  /// Of the batch; -1 for padding.
  [[nodiscard]] __device__ int pixel_at(int position) const {
    if (position < 0 || position >= positions()) return -1;
    const int size = pitch.value - 1;
    const int line = pitch.into(position);
    const int sample = pitch.into(line);
    const int x = position - line * pitch.value;
    const int y = line - sample * pitch.value;
    return x == size || y == size ? -1 : (sample * size + y) * size + x;
  }

  SquareConv projection;
  SquareConv reduce;
  SquareConv spatial;
  SquareConv expand;
  const void* input;
  void* output;
  int samples;
  Divisor pitch;
  int rounds;
};

template <DataType Type, Shortcut Kind, Multiplier By>
class BottleneckWalker {
 public:
  __device__ explicit BottleneckWalker(const BottleneckWalk& walk)
      : walk_(walk),
        round_strips_(blockDim.x / group_threads),
        ring_{dynamic_shared() + Weights::bytes_for(Layout::count), 4 * ring_positions(round_strips_)} {}

  __device__ void run() const {
    Weights::load(Layout::reduce, walk_.reduce, Layout::inputs, 1);
    Weights::load(Layout::spatial, walk_.spatial, 9, 1);
    Weights::load(Layout::expand, walk_.expand, 1, expand_squares);
    if constexpr (Kind == Shortcut::projection)
      Weights::load(Layout::projection, walk_.projection, 1, expand_squares);
    await_earlier_kernels();
    Weights::publish();

    const int first =
        static_cast<int>(blockIdx.x) * own_strips(round_strips_, walk_.rounds) * strip_positions;
    const int round_positions = round_strips_ * strip_positions;
    const int own = threadIdx.x / warp_size * 16 + threadIdx.x % warp_size / 4;
    int position = first - strip_positions + own;
    int slot = own;
#pragma unroll 1
    for (int round = 0; round < walk_.rounds; ++round) {
      reduce(position, slot);
      if (round + 1 < walk_.rounds) prefetch(position + round_positions);
      __syncthreads();
      // The outputs lag a strip behind, so the first two strips have none.
      if (round > 0 || round_strips_ > 2) {
        const int behind = position - strip_positions;
        expand(behind >= first ? pixels_at(behind) : Pixels{-1, -1}, slot - strip_positions);
      }
      position += round_positions;
      slot += round_positions;
      if (slot >= ring_positions(round_strips_)) slot -= ring_positions(round_strips_);
    }
  }

 private:
  using Weights = Squares<Type, By>;
  using Layout = BottleneckSquares<Kind>;
  using Run = LaneRun<Type>;
  using Runs = LaneRuns<Type>;
  using Pixels = std::array<int, 2>;
  /// A projection has no ReLU.
  static constexpr DataType shortcut_type = Kind == Shortcut::projection ? weight_type(Type) : Type;

  [[nodiscard]] __device__ Pixels pixels_at(int position) const {
    return {walk_.pixel_at(position), walk_.pixel_at(position + 8)};
  }
  __device__ static std::int64_t run_index(int pixel, int squares, int square) {
    return (std::int64_t{pixel} * squares + square) * 4 + threadIdx.x % 4;
  }
  [[nodiscard]] __device__ Runs inputs_of(const Pixels& pixels, int square) const {
    Runs runs{};
#pragma unroll
    for (int i = 0; i < 2; ++i)
      if (pixels[i] >= 0)
        runs[i] = static_cast<const Run*>(walk_.input)[run_index(pixels[i], Layout::inputs, square)];
    return runs;
  }
  /// `slot` may lie before the ring's start, but not past its end.
  [[nodiscard]] __device__ int ring_index(int slot) const {
    return 4 * (slot < 0 ? slot + ring_positions(round_strips_) : slot) + threadIdx.x % 4;
  }

  /// The four lanes of a pixel each take a quarter of it.
  __device__ void prefetch(int position) const {
    const Pixels pixels = pixels_at(position);
#pragma unroll
    for (const int pixel : pixels)
      if (pixel >= 0)
        prefetch_line(static_cast<const Run*>(walk_.input) + run_index(pixel, 1, 0) * Layout::inputs);
  }

  __device__ static Runs activated(const SquareSums<Type>& sums, const SquareConv& conv) {
    const RunScaling<Type> scaled(conv, 0);
    const auto of_pixel = [&](int i) {
      return run_of<Type>(rectified(scaled(sums_of_pixel(sums, i))), Type, conv.scales.output_factor);
    };
    return {of_pixel(0), of_pixel(1)};
  }

  __device__ void reduce(int position, int slot) const {
    const Pixels pixels = pixels_at(position);
    std::array<Runs, Layout::inputs> inputs;
#pragma unroll
    for (int square = 0; square < Layout::inputs; ++square) inputs[square] = inputs_of(pixels, square);
    SquareSums<Type> sums{};
    Weights::multiply(inputs, Layout::reduce, sums);
    const Runs reduced = activated(sums, walk_.reduce);
#pragma unroll
    for (int i = 0; i < 2; ++i) ring_.store(ring_index(slot + 8 * i), pixels[i] >= 0 ? reduced[i] : Run{});
  }

  [[nodiscard]] __device__ Runs convolve(int slot) const {
    SquareSums<Type> sums{};
#pragma unroll 1
    for (int y = 0; y < 3; ++y) {
      std::array<Runs, 3> taps;
#pragma unroll
      for (int i = 0; i < 6; ++i)
        taps[i / 2][i % 2] =
            ring_.load(ring_index(slot + i % 2 * 8 + (y - 1) * walk_.pitch.value + i / 2 - 1));
      Weights::multiply(taps, Layout::spatial + 3 * y, sums);
    }
    return activated(sums, walk_.spatial);
  }

  /// It is rounded, as it would be on its way through memory.
  [[nodiscard]] __device__ Runs projected(const Runs& input, int square) const {
    SquareSums<Type> sums{};
    Weights::multiply(std::array<Runs, 1>{input}, Layout::projection + square, sums);
    const RunScaling<Type> scaled(walk_.projection, square * square_channels);
    const auto of_pixel = [&](int i) {
      return run_of<Type>(scaled(sums_of_pixel(sums, i)), shortcut_type,
                          walk_.projection.scales.output_factor);
    };
    return {of_pixel(0), of_pixel(1)};
  }

  /// The input is read again. That was a round ago, so it comes from a cache.
  __device__ void expand(const Pixels& pixels, int slot) const {
    Runs input = inputs_of(pixels, 0);
    const std::array<Runs, 1> convolved{convolve(slot)};
#pragma unroll 1
    for (int square = 0; square < expand_squares; ++square) {
      Runs shortcut = input;
      if constexpr (Kind == Shortcut::projection)
        shortcut = projected(input, square);
      else if (square + 1 < expand_squares)
        input = inputs_of(pixels, square + 1);
      SquareSums<Type> sums{};
      Weights::multiply(convolved, Layout::expand + square, sums);
      const RunScaling<Type> scaled(walk_.expand, square * square_channels);
      const Scales& scales = walk_.expand.scales;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        LaneValues values = scaled(sums_of_pixel(sums, i));
        add_run<shortcut_type>(shortcut[i], scales.residual, values);
        const Run run = run_of<Type>(rectified(values), Type, scales.output_factor);
        if (pixels[i] >= 0)
          static_cast<Run*>(walk_.output)[run_index(pixels[i], expand_squares, square)] = run;
      }
    }
  }

  const BottleneckWalk& walk_;
  int round_strips_;
  SharedRuns<Type> ring_;
};

template <DataType Type, Shortcut Kind, Multiplier By>
__global__ void __launch_bounds__(most_round_strips* group_threads)
    walk_bottleneck(const __grid_constant__ BottleneckWalk walk) {
  if constexpr (Squares<Type, By>::is_compiled) BottleneckWalker<Type, Kind, By>(walk).run();
}

bool is_first_stage(const Bottleneck& block) {
  const ConvProblem& first = block.reduce.problem;
  const auto is = [&](const WiredConv& conv, int out_channels, DataType output_type, Activation activation) {
    const ConvProblem& p = conv.problem;
    return p.type == first.type && p.output_type == output_type && p.out_channels == out_channels &&
           p.stride == 1 && p.padding == p.kernel / 2 && p.bias && p.activation == activation;
  };
  constexpr int wide = expand_squares * square_channels;
  const bool shortcut_fits = block.projection
                                 ? first.in_channels == square_channels &&
                                       is(*block.projection, wide, weight_type(first.type), Activation::none)
                                 : first.in_channels == wide;
  constexpr std::int64_t most_lines = 1U << 24U;
  return shortcut_fits && first.type != DataType::int8 && first.in_size + 2 <= strip_positions &&
         std::int64_t{first.samples} * (first.in_size + 1) < most_lines &&
         is(block.reduce, square_channels, first.type, Activation::relu) &&
         is(block.spatial, square_channels, first.type, Activation::relu) &&
         is(block.expand, wide, first.type, Activation::relu);
}

/// One wave of blocks loads the weights least often. More waves suffer less from a multiprocessor that is
/// slow or taken.
template <DataType Type, Shortcut Kind, Multiplier By>
void add_walks(const Bottleneck& block, const DeviceInfo& gpu, const std::string& multiplier,
               Candidates& plans) {
  const auto kernel = walk_bottleneck<Type, Kind, By>;
  if (!has_mma(Type, architecture_of(kernel))) return;
  const ConvProblem& p = block.reduce.problem;
  BottleneckWalk walk{.projection = block.projection ? SquareConv(block.projection->arguments) : SquareConv(),
                      .reduce = SquareConv(block.reduce.arguments),
                      .spatial = SquareConv(block.spatial.arguments),
                      .expand = SquareConv(block.expand.arguments),
                      .input = block.reduce.arguments.operands.input,
                      .output = block.expand.arguments.operands.output,
                      .samples = p.samples,
                      .pitch = Divisor(p.in_size + 1),
                      .rounds = 0};
  const int strips = ceil_div(walk.positions(), strip_positions);
  for (const int round_strips : {most_round_strips, 2}) {
    const int bytes = Squares<Type, By>::bytes_for(BottleneckSquares<Kind>::count) +
                      SharedRuns<Type>::bytes_for(4 * ring_positions(round_strips));
    const int resident = std::min(blocks_that_fit(bytes), most_round_strips / round_strips);
    if (resident == 0) continue;
    for (const int waves : {1, 3}) {
      const int blocks = waves * resident * (p.processors > 0 ? p.processors : gpu.processors);
      walk.rounds = ceil_div(ceil_div(strips, blocks) + 2, round_strips);
      const Geometry geometry{dim3(ceil_div(strips, own_strips(round_strips, walk.rounds))),
                              dim3(round_strips * group_threads), bytes, true};
      plans.push_back(ready_plan("own bottleneck by " + multiplier + ", strips " +
                                     std::to_string(round_strips) + ", waves " + std::to_string(waves),
                                 [=](const Arguments& /*unused*/, Stream& stream) {
                                   launch("walk_bottleneck", kernel, geometry, stream, walk);
                                 }));
    }
  }
}

}  // namespace

Candidates bottleneck_plans(const Bottleneck& block, const DeviceInfo& gpu) {
  Candidates plans;
  if (!is_first_stage(block)) return plans;
  with_factor_type(weight_type(block.reduce.problem.type), [&]<DataType Weight>(FactorType<Weight>) {
    if constexpr (Weight != DataType::fp32) {
      static constexpr DataType type = Weight == DataType::int8 ? DataType::uint8 : Weight;
      for_multipliers(gpu, [&]<Multiplier By>(const std::string& name) {
        if (block.projection)
          add_walks<type, Shortcut::projection, By>(block, gpu, name, plans);
        else
          add_walks<type, Shortcut::identity, By>(block, gpu, name, plans);
      });
    }
  });
  return plans;
}

}  // namespace hpinfer::kernels::cuda
