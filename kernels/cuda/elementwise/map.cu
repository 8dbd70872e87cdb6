// Chooses the kernel for each box of a map: a plain move, a transposition, or vectors or single
// elements, compiled or interpreted.

#include "kernels/cuda/elementwise/job.cuh"
#include "kernels/cuda/movement/move.hpp"
#include "kernels/cuda/simd/packs.cuh"

namespace opweave::kernels::cuda {
namespace {

void advance(MapLaunch& launch, const Steps& bytes, std::int64_t times) {
  for (std::size_t i = 0; i < launch.tape.operands.size(); ++i) launch.data[i] += bytes[i] * times;
}

bool lies_in_vectors(const MapLaunch& launch, int width) {
  const std::span<const Loop> loops = launch.loops;
  if (loops.empty() || loops.back().size < width || launch.is_misaligned()) return false;
  // A second launch for the rest costs more than a small map does.
  if (loops.back().size % width != 0 && loops.back().size < kBlockSize) return false;
  for (std::size_t i = 0; i < launch.tape.operands.size(); ++i) {
    const std::int64_t size = size_of(launch.tape.operands[i].element);
    const std::int64_t alignment = vector_alignment(launch.tape.operands[i].element, width);
    if (loops.back().strides[i] == 0) continue;
    if (loops.back().strides[i] != size || !is_aligned(launch.data[i], alignment)) return false;
    for (const Loop& loop : loops.first(loops.size() - 1)) {
      if (loop.strides[i] % alignment != 0) return false;
    }
  }
  return true;
}

void launch_box(MapLaunch launch, const std::optional<CompiledTape>& compiled) {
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
  const auto by_element = [&] {
    compiled ? launch_compiled(compiled->by_element, launch) : launch_by_element(launch);
  };
  const int width = compiled ? vector_width(tape) : kPackSize;
  if (!(compiled || suits_packs(tape)) || !lies_in_vectors(launch, width)) return by_element();

  const Loop inner = loops.back();
  Loop packed[kMaxLoops];
  Loop& packs = *(std::ranges::copy(loops, packed).out - 1);
  launch.loops = {packed, loops.size()};
  packs.size /= width;
  for (std::int64_t& stride : packs.strides) stride *= width;
  compiled ? launch_compiled(compiled->by_vector, launch) : launch_by_pack(launch);
  if (inner.size % width == 0) return;
  advance(launch, packs.strides, packs.size);
  packs = {inner.size % width, inner.strides};
  by_element();
}

}  // namespace

int vector_width(const Tape& tape) {
  const auto is_narrow = [](const Tape::Operand& operand) { return size_of(operand.element) < 4; };
  return std::ranges::any_of(tape.operands, is_narrow) ? 8 : 4;
}

void launch(const Map& map, const Pointers& data, const Scalars& scalars, StreamHandle stream) {
  for (const Box& box : map.boxes) {
    MapLaunch launch{map.tape, box.loops, data, scalars, stream};
    advance(launch, box.offsets, 1);
    launch_box(launch, map.compiled);
  }
}

}  // namespace opweave::kernels::cuda
