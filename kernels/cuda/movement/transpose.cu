// A change of layout through shared memory: a block reads a tile along the input's contiguous loop
// ("rows") and writes it along the output's ("columns"). A tile has up to 4096 elements, so that
// each thread has 16 loads in flight. It is 64 x 64 unless one side is short, as a block of 8
// channels is, and then the other side grows. Its pitch is odd, which spreads a column over all 32
// banks.

#include <bit>

#include "kernels/cuda/movement/move.hpp"
#include "kernels/cuda/simd/elements.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kTileBits = 12;
constexpr int kPerThread = (1 << kTileBits) / kBlockSize;
/// A tile narrower than this gets no padding column, which would take too large a fraction of the
/// shared memory.
constexpr int kPaddedFrom = 8;

/// One of the two transposed dimensions. A tile has `1 << bits` elements along it.
struct Side {
  std::int64_t size;
  /// The stride of the operand that is not contiguous along this side.
  std::int64_t stride;
  int bits;
  Divisor tiles;
};

struct TransposeJob {
  Nest<2> outer;
  Side rows;
  Side columns;
  std::byte* to;
  const std::byte* from;
  Element to_element;
  Element from_element;
  bool accumulate;
};

/// T is the type that elements are converted through, or void if their bits are copied unchanged.
template <class Word, class T>
__global__ void transpose_tiles(const __grid_constant__ TransposeJob job) {
  __shared__ Word tile[(1 << kTileBits) / kPaddedFrom * (kPaddedFrom + 1)];
  const int height = 1 << job.rows.bits;
  const int width = 1 << job.columns.bits;
  const int pitch = width + (width >= kPaddedFrom ? 1 : 0);
  std::int64_t index = block_index();
  const std::int64_t left = job.columns.tiles.split(index) * width;
  const std::int64_t top = job.rows.tiles.split(index) * height;
  const int rows = static_cast<int>(std::min<std::int64_t>(height, job.rows.size - top));
  const int columns = static_cast<int>(std::min<std::int64_t>(width, job.columns.size - left));
  const auto offsets = job.outer.offsets(index);

  const std::byte* const from = job.from + offsets[1] + (left * job.columns.stride);
  Word words[kPerThread] = {};
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int at = (i * kBlockSize) + static_cast<int>(threadIdx.x);
    const int row = at & (height - 1);
    const int column = at >> job.rows.bits;
    if (row < rows && column < columns)
      words[i] = reinterpret_cast<const Word*>(from + (column * job.columns.stride))[top + row];
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int at = (i * kBlockSize) + static_cast<int>(threadIdx.x);
    if (at < height * width) tile[((at & (height - 1)) * pitch) + (at >> job.rows.bits)] = words[i];
  }
  __syncthreads();

  std::byte* const to = job.to + offsets[0] + (top * job.rows.stride);
  for (int at = static_cast<int>(threadIdx.x); at < rows * width; at += kBlockSize) {
    const int row = at >> job.columns.bits;
    const int column = at & (width - 1);
    if (column >= columns) continue;
    const Word word = tile[(row * pitch) + column];
    if constexpr (std::is_void_v<T>) {
      reinterpret_cast<Word*>(to + (row * job.rows.stride))[left + column] = word;
    } else {
      store(to + (row * job.rows.stride), job.to_element, left + column,
            from_bits<T>(job.from_element, word), job.accumulate);
    }
  }
}

using TransposeKernel = void (*)(TransposeJob);

/// Null for conversions that are too rare to compile: those of integers and f64.
TransposeKernel kernel_for(const Tape& copy) {
  const std::int64_t size = size_of(copy.operands[1].element);
  if (copy.operands[0].element == copy.operands[1].element && !copy.operands[0].accumulate) {
    return size == 8   ? transpose_tiles<std::uint64_t, void>
           : size == 4 ? transpose_tiles<std::uint32_t, void>
           : size == 2 ? transpose_tiles<std::uint16_t, void>
                       : transpose_tiles<std::uint8_t, void>;
  }
  if (copy.operands[0].domain != Domain::f32) return nullptr;
  return size == 4   ? transpose_tiles<std::uint32_t, float>
         : size == 2 ? transpose_tiles<std::uint16_t, float>
                     : transpose_tiles<std::uint8_t, float>;
}

int bits_to_cover(std::int64_t size) {
  return std::bit_width(static_cast<std::uint64_t>(size - 1));
}

Side side_of(const Loop& loop, int crossing_operand, int bits) {
  return {loop.size, loop.strides[crossing_operand], bits, ceil_div(loop.size, 1 << bits)};
}

}  // namespace

bool transpose(const Tape& copy, std::span<const Loop> loops, std::byte* to, const std::byte* from,
               StreamHandle stream) {
  const TransposeKernel kernel = kernel_for(copy);
  if (kernel == nullptr || loops.empty() ||
      loops.back().strides[0] != size_of(copy.operands[0].element))
    return false;
  const Loop& columns = loops.back();
  const auto rows = std::ranges::find(loops, size_of(copy.operands[1].element),
                                      [](const Loop& loop) { return loop.strides[1]; });
  if (rows >= loops.end() - 1 || columns.strides[1] == 0) return false;

  const int most_rows = bits_to_cover(rows->size);
  const int column_bits =
      std::min(bits_to_cover(columns.size), kTileBits - std::min(most_rows, kTileBits / 2));
  const int row_bits = std::min(most_rows, kTileBits - column_bits);
  Loop outer[kMaxLoops];
  const Loop* const end =
      std::copy(rows + 1, loops.end() - 1, std::copy(loops.begin(), rows, outer));
  const TransposeJob job{Nest<2>(std::span<const Loop>(outer, end)),
                         side_of(*rows, 0, row_bits),
                         side_of(columns, 1, column_bits),
                         to,
                         from,
                         copy.operands[0].element,
                         copy.operands[1].element,
                         copy.operands[0].accumulate};
  launch(kernel, job.outer.count * job.rows.tiles.value() * job.columns.tiles.value(), kBlockSize,
         stream, job);
  return true;
}

}  // namespace opweave::kernels::cuda
