// Strided copies and fills. Bytes move in the widest unit, up to 16, that divides every address,
// stride and contiguous run. A thread has four units in flight, a block's width apart, so that each
// access of a warp is contiguous.

#include <bit>

#include "kernels/cuda/movement/move.hpp"
#include "kernels/cuda/simd/elements.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kUnitsPerThread = 4;
constexpr std::uint64_t kWidestUnit = 16;

struct MoveJob {
  Nest<2> nest;
  std::byte* to;
  /// Null for a fill.
  const std::byte* from;
  uint4 pattern;
};

template <class Unit>
__global__ void move_units(const __grid_constant__ MoveJob job) {
  const std::int64_t first = (block_index() * kUnitsPerThread * kBlockSize) + threadIdx.x;
  Unit units[kUnitsPerThread] = {};
  std::int64_t targets[kUnitsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (first + (i * kBlockSize) >= job.nest.count) break;
    const auto offsets = job.nest.offsets(first + (i * kBlockSize));
    targets[i] = offsets[0];
    if (job.from != nullptr) {
      units[i] = *reinterpret_cast<const Unit*>(job.from + offsets[1]);
    } else {
      memcpy(&units[i], &job.pattern, sizeof(Unit));
    }
  }
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (first + (i * kBlockSize) < job.nest.count)
      *reinterpret_cast<Unit*>(job.to + targets[i]) = units[i];
  }
}

void launch_move(std::span<const Loop> loops, std::int64_t size, MoveJob job, StreamHandle stream) {
  std::int64_t run = size;
  if (!loops.empty() && loops.back().strides[0] == size &&
      (job.from == nullptr || loops.back().strides[1] == size)) {
    run *= loops.back().size;
    loops = loops.first(loops.size() - 1);
  }
  std::uint64_t multiples = kWidestUnit | reinterpret_cast<std::uintptr_t>(job.to) |
                            reinterpret_cast<std::uintptr_t>(job.from);
  for (const Loop& loop : loops) multiples |= loop.strides[0] | loop.strides[1];
  // A single long run is split in two, so that an odd tail does not force a narrow unit on all of
  // it.
  const std::int64_t widest = std::int64_t{1} << std::countr_zero(multiples);
  if (const std::int64_t tail = run % widest;
      loops.empty() && tail != 0 && run > kBlockSize * widest) {
    launch_move({}, run - tail, job, stream);
    job.to += run - tail;
    if (job.from != nullptr) job.from += run - tail;
    return launch_move({}, tail, job, stream);
  }
  const std::int64_t unit = std::int64_t{1} << std::countr_zero(multiples | run);

  Loop all[kMaxLoops + 1];
  std::ranges::copy(loops, all);
  all[loops.size()] = {run / unit, {unit, unit}};
  job.nest = Nest<2>(std::span(all, loops.size() + (run > unit ? 1 : 0)));
  const auto kernel = unit == 16  ? move_units<uint4>
                      : unit == 8 ? move_units<std::uint64_t>
                      : unit == 4 ? move_units<std::uint32_t>
                      : unit == 2 ? move_units<std::uint16_t>
                                  : move_units<std::uint8_t>;
  launch_each(kernel, ceil_div(job.nest.count, kUnitsPerThread), stream, job);
}

}  // namespace

void move(std::span<const Loop> loops, std::int64_t size, std::byte* to, const std::byte* from,
          StreamHandle stream) {
  launch_move(loops, size, {{}, to, from, {}}, stream);
}

void fill(std::span<const Loop> loops, std::int64_t size, std::byte* to, std::uint64_t bits,
          StreamHandle stream) {
  std::uint8_t bytes[sizeof(uint4)];
  for (std::size_t i = 0; i < sizeof bytes; ++i) bytes[i] = bits >> (8 * (i % size));
  MoveJob job{{}, to, nullptr, {}};
  memcpy(&job.pattern, bytes, sizeof bytes);
  launch_move(loops, size, job, stream);
}

std::uint64_t bits_of(Element element, double value) { return to_bits(element, value); }
std::uint64_t bits_of(Element element, std::int64_t value) { return to_bits(element, value); }

}  // namespace opweave::kernels::cuda
