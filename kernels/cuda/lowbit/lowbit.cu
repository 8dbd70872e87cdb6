// The weights are dequantized in registers, eight at a time, and multiplied in f32. With
// few rows a warp takes one row of the weights, so that its loads are adjacent. With more, a block
// computes a square tile of the result from slabs of both factors in shared memory.

#include "kernels/cuda/lowbit/lowbit.hpp"
#include "kernels/cuda/simd/elements.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kFewRows = 4;
constexpr int kTile = 64;
constexpr int kSlab = 32;
/// Each thread of a block has so many rows and columns of the tile.
constexpr int kPerThread = 4;
constexpr int kThreadsAcross = kTile / kPerThread;
/// The elements that `dequantize` gives at once. They lie in one group.
constexpr int kRun = 8;

static_assert(kThreadsAcross * kThreadsAcross == kBlockSize && kTile * kSlab == kRun * kBlockSize);

/// Elements `k` to `k + kRun` of a row, for a `k` that is a multiple of kRun. They are zero outside
/// the matrix.
__device__ void dequantize(const LowBitArrays& w, std::int64_t row, std::int64_t k,
                           float (&values)[kRun]) {
  const LowBitFormat& f = w.format;
  for (float& value : values) value = 0;
  if (row >= f.rows || k >= f.depth) return;
  const std::int64_t group = (row * f.groups) + (k >> f.group_shift);
  const float scale = load_float(w.scales.data, w.scales.element, group);
  const float zero_point = w.zero_points.data == nullptr
                               ? f.default_zero_point()
                               : load<float>(w.zero_points.data, w.zero_points.element, group);
  const std::uint8_t* const from = w.codes + (row * f.row_bytes) + f.byte_of(k);
  const int count = k + kRun <= f.depth ? kRun : static_cast<int>(f.depth - k);
  std::uint64_t bytes = 0;
  if (count == kRun && reinterpret_cast<std::uintptr_t>(from) % f.bits == 0) {
    bytes = load_bits(from, f.bits);
  } else {
    for (int i = 0; i <= f.byte_of(count - 1); ++i) bytes |= std::uint64_t{from[i]} << (8 * i);
  }
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const int code = f.code_in(static_cast<std::uint8_t>(bytes >> (8 * f.byte_of(i))), i);
    if (i < count) values[i] = (static_cast<float>(code) - zero_point) * scale;
  }
}

struct Product {
  __device__ float x_at(std::int64_t row, std::int64_t k) const {
    const std::int64_t depth = weights.format.depth;
    return row < rows && k < depth ? load_float(x.data, x.element, (row * depth) + k) : 0;
  }

  __device__ void write(std::int64_t row, std::int64_t column, float sum) const {
    if (row >= rows || column >= weights.format.rows) return;
    if (bias.data != nullptr) sum += load_float(bias.data, bias.element, column);
    store_float(result.data, result.element, (row * weights.format.rows) + column, sum,
                result.accumulate);
  }

  TypedData x;
  std::int64_t rows;
  LowBitArrays weights;
  TypedData bias;
  TypedResult result;
};

__global__ void multiply_few_rows(const __grid_constant__ Product job) {
  const std::int64_t column = global_thread() / kWarpSize;
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  float sums[kFewRows] = {};
  for (std::int64_t k = lane * kRun; k < job.weights.format.depth; k += kWarpSize * kRun) {
    float weights[kRun];
    dequantize(job.weights, column, k, weights);
#pragma unroll
    for (int r = 0; r < kFewRows; ++r) {
      if (r >= job.rows) break;
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[r] += job.x_at(r, k + i) * weights[i];
    }
  }
#pragma unroll
  for (int r = 0; r < kFewRows; ++r) {
    if (r >= job.rows) break;
    const float sum = combine_in_warp(sums[r], Plus());
    if (lane == 0) job.write(r, column, sum);
  }
}

__global__ void multiply_tiles(const __grid_constant__ Product job) {
  // The extra column keeps the threads that fill a slab on different banks.
  __shared__ float left[kSlab][kTile + 1];
  __shared__ float right[kSlab][kTile + 1];
  const std::int64_t across = ceil_div(job.weights.format.rows, kTile);
  const std::int64_t row = block_index() / across * kTile;
  const std::int64_t column = block_index() % across * kTile;
  const auto thread = static_cast<int>(threadIdx.x);
  const int line = thread / (kSlab / kRun);
  const int first = thread % (kSlab / kRun) * kRun;
  const int down = thread / kThreadsAcross;
  const int along = thread % kThreadsAcross;
  float sums[kPerThread][kPerThread] = {};
  for (std::int64_t k = 0; k < job.weights.format.depth; k += kSlab) {
    float weights[kRun];
    dequantize(job.weights, column + line, k + first, weights);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      left[first + i][line] = job.x_at(row + line, k + first + i);
      right[first + i][line] = weights[i];
    }
    __syncthreads();
    for (int i = 0; i < kSlab; ++i) {
#pragma unroll
      for (int r = 0; r < kPerThread; ++r) {
#pragma unroll
        for (int c = 0; c < kPerThread; ++c)
          sums[r][c] +=
              left[i][down + (r * kThreadsAcross)] * right[i][along + (c * kThreadsAcross)];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int r = 0; r < kPerThread; ++r) {
#pragma unroll
    for (int c = 0; c < kPerThread; ++c)
      job.write(row + down + (r * kThreadsAcross), column + along + (c * kThreadsAcross),
                sums[r][c]);
  }
}

struct Rounding {
  TypedData x;
  float* rounded;
  std::int64_t depth;
  std::int64_t block;
  Divisor blocks_in_row;
  std::int64_t rows;
};

/// A warp takes one block.
__global__ void round_blocks(const __grid_constant__ Rounding job) {
  std::int64_t row = global_thread() / kWarpSize;
  const std::int64_t k = job.blocks_in_row.split(row) * job.block;
  if (row >= job.rows) return;
  const std::int64_t first = (row * job.depth) + k + (threadIdx.x % kWarpSize);
  const std::int64_t end = (row * job.depth) + std::min(k + job.block, job.depth);
  // As integers, the magnitudes keep their order, and a NaN is the greatest.
  const auto greater = [](std::uint32_t a, std::uint32_t b) { return a > b ? a : b; };
  std::uint32_t bits = 0;
  for (std::int64_t i = first; i < end; i += kWarpSize)
    bits = greater(bits, same_bits<std::uint32_t>(fabsf(load_float(job.x.data, job.x.element, i))));
  const auto largest = same_bits<float>(combine_in_warp(bits, greater));
  const float scale = std::isfinite(largest) ? largest / kLargestActivation : NAN;
  for (std::int64_t i = first; i < end; i += kWarpSize) {
    const float value = load_float(job.x.data, job.x.element, i);
    const float steps = largest == 0 ? 0 : __fmul_rn(value / largest, kLargestActivation);
    job.rounded[i] = round_to_even(steps) * scale;
  }
}

struct Lookup {
  LowBitArrays weights;
  TypedData indices;
  std::int64_t count;
  TypedResult result;
  Divisor runs_in_row;
};

__global__ void embed_runs(const __grid_constant__ Lookup job) {
  const LowBitFormat& f = job.weights.format;
  std::int64_t item = global_thread();
  const std::int64_t k = job.runs_in_row.split(item) * kRun;
  if (item >= job.count) return;
  const auto index = load<std::int64_t>(job.indices.data, job.indices.element, item);
  if (index < -f.rows || index >= f.rows) return;
  float values[kRun];
  dequantize(job.weights, index < 0 ? index + f.rows : index, k, values);
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (k + i >= f.depth) break;
    store_float(job.result.data, job.result.element, (item * f.depth) + k + i, values[i],
                job.result.accumulate);
  }
}

struct Quantization {
  LowBitFormat format;
  bool symmetric;
  TypedData x;
  std::uint8_t* codes;
  void* scales;
  std::uint8_t* zero_points;
};

/// A thread takes one group. Weights are quantized once, so its scattered loads matter little.
__global__ void quantize_groups(const __grid_constant__ Quantization job) {
  const LowBitFormat& f = job.format;
  const std::int64_t place = global_thread();
  if (place >= f.rows * f.groups) return;
  const std::int64_t row = place / f.groups;
  const Element element = job.x.element;
  const GroupParameters group = quantize_group(
      f, job.symmetric, place % f.groups,
      [&](std::int64_t k) { return load_float(job.x.data, element, (row * f.depth) + k); },
      [&](float scale) { return from_bits<float>(element, to_bits(element, scale)); },
      job.codes == nullptr ? nullptr : job.codes + (row * f.row_bytes));
  if (job.scales != nullptr) store_float(job.scales, element, place, group.scale);
  if (job.zero_points != nullptr)
    job.zero_points[place] = static_cast<std::uint8_t>(group.zero_point);
}

}  // namespace

void round_activations(const LowBitFormat& format, const TypedData& x, std::int64_t rows,
                       float* rounded, StreamHandle stream) {
  const std::int64_t blocks = ceil_div(format.depth, format.activation_block);
  launch_each(round_blocks, rows * blocks * kWarpSize, stream,
              Rounding{x, rounded, format.depth, format.activation_block, blocks, rows});
}

void multiply_lowbit(const TypedData& x, std::int64_t rows, const LowBitArrays& weights,
                     const TypedData& bias, const TypedResult& result, StreamHandle stream) {
  const Product job{x, rows, weights, bias, result};
  const std::int64_t columns = weights.format.rows;
  if (rows <= kFewRows) return launch_each(multiply_few_rows, columns * kWarpSize, stream, job);
  launch(multiply_tiles, ceil_div(rows, kTile) * ceil_div(columns, kTile), kBlockSize, stream, job);
}

void embed_lowbit(const LowBitArrays& weights, const TypedData& indices, std::int64_t count,
                  const TypedResult& result, StreamHandle stream) {
  const std::int64_t runs = ceil_div(weights.format.depth, kRun);
  launch_each(embed_runs, count * runs, stream, Lookup{weights, indices, count, result, runs});
}

void quantize_lowbit(const LowBitFormat& format, bool symmetric, const TypedData& x,
                     std::uint8_t* codes, void* scales, std::uint8_t* zero_points,
                     StreamHandle stream) {
  launch_each(quantize_groups, format.rows * format.groups, stream,
              Quantization{format, symmetric, x, codes, scales, zero_points});
}

}  // namespace opweave::kernels::cuda
