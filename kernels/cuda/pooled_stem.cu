// The folding, the stem and the pool as one kernel. It reads the images' bytes and writes the pooled map.
//
// A block folds a band of one image into shared memory, and walks down it. The pool takes the largest of the
// bare sums, since scale, bias, ReLU and rounding keep their order. So only a quarter of them is finished.
#include <string>

#include "kernels/cuda/fold.cuh"
#include "kernels/cuda/squares.cuh"

namespace hpinfer::kernels::cuda {
namespace {

/// The folded window has 4 x 4 pixels. A row of it is one square, and a lane's run is one pixel.
constexpr int stem_window = 4;
/// Each four lanes have two columns of sums. A warp's first pair only lends its right column to the next.
constexpr int pooled_by_a_warp = 7;
constexpr int most_stem_threads = 2 * group_threads;

struct StemWalk {
  [[nodiscard]] constexpr int conv_size() const { return fold.size - stem_window + 1; }
  [[nodiscard]] constexpr int pooled_size() const { return (conv_size() + 1) / 2; }
  [[nodiscard]] constexpr int folded_lines() const { return 2 * band + stem_window; }

  Fold fold;
  SquareConv conv;
  const std::uint8_t* images;
  void* output;
  DataType output_type;
  float pixel_factor;
  int band;  ///< of pooled rows, for each block
};

/// The grid is (samples, bands).
template <DataType Type, Multiplier By>
class StemWalker {
 public:
  __device__ explicit StemWalker(const StemWalk& walk)
      : walk_(walk),
        first_row_(blockIdx.y * walk.band),
        first_line_(inside(2 * first_row_ - 1)),
        column_(static_cast<int>(threadIdx.x / warp_size * pooled_by_a_warp + threadIdx.x % warp_size / 4) -
                1),
        folded_{dynamic_shared() + Weights::bytes_for(stem_window), walk.folded_lines() * walk.fold.size} {}

  __device__ void run() const {
    Weights::load(0, walk_.conv, stem_window, 1);
    await_earlier_kernels();
    fold_band();
    Weights::publish();

    Sums above = sums_of_line(2 * first_row_ - 1);
    const int end_row = std::min(first_row_ + walk_.band, walk_.pooled_size());
#pragma unroll 1
    for (int row = first_row_; row < end_row; ++row) {
      Sums highest = above;
      raise(highest, sums_of_line(2 * row));
      above = sums_of_line(2 * row + 1);
      raise(highest, above);
      store(highest, row);
    }
  }

 private:
  using Weights = Squares<Type, By>;
  using Sums = SquareSums<Type>;

  /// A tap outside the map reads its edge, which changes no maximum.
  [[nodiscard]] __device__ int inside(int place) const { return std::clamp(place, 0, walk_.conv_size() - 1); }

  /// A folded pixel is two runs of six bytes, from two rows of the image.
  __device__ void fold_band() const {
    const Fold& fold = walk_.fold;
    const int row_bytes = 3 * fold.image_size;
    const std::uint8_t* image = walk_.images + std::int64_t{blockIdx.x} * fold.image_size * row_bytes;
    for (int pixel = threadIdx.x; pixel < folded_.count; pixel += blockDim.x) {
      const int top = 2 * (first_line_ + pixel / fold.size) - fold.padding;
      const int left = 2 * (pixel % fold.size) - fold.padding;
      LaneValues values{};
#pragma unroll
      for (int i = 0; i < 12; ++i) {
        const int y = top + i / 6;
        const int x = left + i / 3 % 2;
        const bool in_image = y >= 0 && y < fold.image_size && x >= 0 && x < fold.image_size;
        const std::uint8_t byte = in_image ? image[y * row_bytes + 3 * x + i % 3] : 0;
        values[i] = in_image ? fold.normalise(byte, i % 3) : 0.0F;
      }
      folded_.store(pixel, run_of<Type>(values, Type, walk_.pixel_factor));
    }
  }

  [[nodiscard]] __device__ Sums sums_of_line(int line) const {
    // More rows of the window at once would take too many registers.
    constexpr int at_once = By == Multiplier::warps ? 1 : stem_window / size_of(Type);
    const int first = (inside(line) - first_line_) * walk_.fold.size + threadIdx.x % 4;
    Sums sums{};
#pragma unroll 1
    for (int y = 0; y < stem_window; y += at_once) {
      std::array<LaneRuns<Type>, at_once> taps;
#pragma unroll
      for (int i = 0; i < 2 * at_once; ++i)
        taps[i / 2][i % 2] =
            folded_.load(first + (y + i / 2) * walk_.fold.size + inside(2 * column_ + i % 2));
      Weights::multiply(taps, y, sums);
    }
    return sums;
  }

  __device__ static void raise(Sums& highest, const Sums& sums) {
#pragma unroll
    for (int i = 0; i < 2 * lane_channels; ++i)
      highest[i / 4][i % 4] = Larger{}(highest[i / 4][i % 4], sums[i / 4][i % 4]);
  }

  __device__ void store(const Sums& highest, int row) const {
    auto pooled = sums_of_pixel(highest, 0);
    const auto right = sums_of_pixel(highest, 1);
#pragma unroll
    for (int i = 0; i < lane_channels; ++i)
      pooled[i] = Larger{}(Larger{}(pooled[i], right[i]), __shfl_up_sync(whole_warp, right[i], 4));
    const int size = walk_.pooled_size();
    if (threadIdx.x % warp_size < 4 || column_ >= size) return;
    const std::int64_t pixel = (std::int64_t{blockIdx.x} * size + row) * size + column_;
    static_cast<LaneRun<Type>*>(walk_.output)[4 * pixel + threadIdx.x % 4] =
        run_of<Type>(rectified(RunScaling<Type>(walk_.conv, 0)(pooled)), walk_.output_type,
                     walk_.conv.scales.output_factor);
  }

  const StemWalk& walk_;
  int first_row_;   ///< of the pooled map
  int first_line_;  ///< of the convolution's output, and of the folded image
  int column_;      ///< of the pooled map
  SharedRuns<Type> folded_;
};

template <DataType Type, Multiplier By>
__global__ void __launch_bounds__(most_stem_threads, 2) walk_stem(const __grid_constant__ StemWalk walk) {
  if constexpr (Squares<Type, By>::is_compiled) StemWalker<Type, By>(walk).run();
}

constexpr int stem_threads(int pooled_size) {
  return ceil_div(pooled_size, 4 * pooled_by_a_warp) * group_threads;
}

bool is_usual_stem(const PooledStem& stem) {
  const ConvProblem& p = stem.folded.problem;
  return stem.op->conv.stride == 2 && p.kernel == stem_window && p.in_channels == lane_channels &&
         p.out_channels == square_channels && p.activation == Activation::relu &&
         (is_8_bit(p.type) ? p.type == DataType::int8 && is_8_bit(p.output_type) : p.output_type == p.type) &&
         stem_threads((p.out_size + 1) / 2) <= most_stem_threads;
}

/// A high band folds and multiplies less twice, and a low one gives a small batch enough blocks.
template <DataType Type, Multiplier By>
void add_bands(const PooledStem& stem, const std::string& multiplier, Candidates& plans) {
  const auto kernel = walk_stem<Type, By>;
  if (!has_mma(Type, architecture_of(kernel))) return;
  const auto& [p, arguments] = stem.folded;
  for (const int band : {8, 4, 2}) {
    const StemWalk walk{Fold(*stem.op, p),
                        SquareConv(arguments),
                        static_cast<const std::uint8_t*>(arguments.operands.input),
                        arguments.operands.output,
                        p.output_type,
                        stem.pixel_factor,
                        band};
    const int bytes = Squares<Type, By>::bytes_for(stem_window) +
                      SharedRuns<Type>::bytes_for(walk.folded_lines() * p.in_size);
    if (blocks_that_fit(bytes) == 0) continue;
    const Geometry geometry{dim3(p.samples, ceil_div(walk.pooled_size(), band)),
                            dim3(stem_threads(walk.pooled_size())), bytes, true};
    plans.push_back(ready_plan("own pooled stem by " + multiplier + ", rows " + std::to_string(band),
                               [=](const Arguments& /*unused*/, Stream& stream) {
                                 launch("walk_stem", kernel, geometry, stream, walk);
                               }));
  }
}

}  // namespace

Candidates pooled_stem_plans(const PooledStem& stem, const DeviceInfo& gpu) {
  Candidates plans;
  if (!is_usual_stem(stem)) return plans;
  with_factor_type(stem.folded.problem.type, [&]<DataType Type>(FactorType<Type>) {
    if constexpr (Type != DataType::fp32 && Type != DataType::fp8)
      for_multipliers(
          gpu, [&]<Multiplier By>(const std::string& name) { add_bands<Type, By>(stem, name, plans); });
  });
  return plans;
}

}  // namespace hpinfer::kernels::cuda
