// Chooses the kernel for each box of a map: a plain move, a transposition, packs or single
// elements.

#include "kernels/cuda/elementwise/job.cuh"
#include "kernels/cuda/movement/move.hpp"
#include "kernels/cuda/simd/packs.cuh"

namespace opweave::kernels::cuda {
namespace {

void advance(MapLaunch& launch, const Steps& bytes, std::int64_t times) {
  for (std::size_t i = 0; i < launch.tape.operands.size(); ++i) launch.data[i] += bytes[i] * times;
}

bool lies_in_packs(const MapLaunch& launch) {
  const std::span<const Loop> loops = launch.loops;
  if (loops.empty() || loops.back().size < kPackSize || launch.is_misaligned()) return false;
  // A second launch for the rest costs more than a small map does.
  if (loops.back().size % kPackSize != 0 && loops.back().size < kBlockSize) return false;
  for (std::size_t i = 0; i < launch.tape.operands.size(); ++i) {
    const std::int64_t size = size_of(launch.tape.operands[i].element);
    const std::int64_t alignment = std::min<std::int64_t>(kPackAlignment, size * kPackSize);
    if (loops.back().strides[i] == 0) continue;
    if (loops.back().strides[i] != size || !is_aligned(launch.data[i], alignment)) return false;
    for (const Loop& loop : loops.first(loops.size() - 1)) {
      if (loop.strides[i] % alignment != 0) return false;
    }
  }
  return true;
}

void launch_box(MapLaunch launch) {
  const Tape& tape = launch.tape;
  const std::span<const Loop> loops = launch.loops;
  if (tape.is_copy()) {
    const Tape::Operand& to = tape.operands[0];
    if (!launch.is_misaligned() &&
        transpose(tape, loops, launch.data[0], launch.data[1], launch.stream))
      return;
    if (to.element == tape.operands[1].element && !to.accumulate)
      return move(loops, size_of(to.element), launch.data[0], launch.data[1], launch.stream);
  }
  if (!suits_packs(tape) || !lies_in_packs(launch)) return launch_by_element(launch);

  const Loop inner = loops.back();
  Loop packed[kMaxLoops];
  Loop& packs = *(std::ranges::copy(loops, packed).out - 1);
  launch.loops = {packed, loops.size()};
  packs.size /= kPackSize;
  for (std::int64_t& stride : packs.strides) stride *= kPackSize;
  launch_by_pack(launch);
  if (inner.size % kPackSize == 0) return;
  advance(launch, packs.strides, packs.size);
  packs = {inner.size % kPackSize, inner.strides};
  launch_by_element(launch);
}

}  // namespace

void launch(const Map& map, const Pointers& data, const Scalars& scalars, StreamHandle stream) {
  for (const Box& box : map.boxes) {
    MapLaunch launch{map.tape, box.loops, data, scalars, stream};
    advance(launch, box.offsets, 1);
    launch_box(launch);
  }
}

}  // namespace opweave::kernels::cuda
