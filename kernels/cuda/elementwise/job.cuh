#pragma once

#include "kernels/cuda/elementwise/map.hpp"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {

/// One launch of a tape over some loops.
struct MapLaunch {
  bool is_misaligned() const {
    for (std::size_t i = 0; i < tape.operands.size(); ++i) {
      if (!is_aligned(data[i], size_of(tape.operands[i].element))) return true;
    }
    return false;
  }

  const Tape& tape;
  std::span<const Loop> loops;
  Pointers data;
  const Scalars& scalars;
  StreamHandle stream;
};

/// A launch as a kernel's parameters. Smaller ones are faster to launch, so a kernel is compiled
/// for a few sizes.
template <int kMostOperands, int kMostInstructions, int kMostScalars, int kMostSlots>
struct MapJob {
  static constexpr int kOperands = kMostOperands;
  static constexpr int kSlots = kMostSlots;

  static bool holds(const Tape& tape) {
    return std::ssize(tape.operands) <= kOperands &&
           std::ssize(tape.instructions) <= kMostInstructions &&
           std::ssize(tape.scalars) <= kMostScalars && tape.slots <= kSlots;
  }

  explicit MapJob(const MapLaunch& from)
      : nest(from.loops),
        operand_count(static_cast<int>(from.tape.operands.size())),
        outputs(from.tape.outputs),
        instruction_count(static_cast<int>(from.tape.instructions.size())),
        misaligned(from.is_misaligned()) {
    std::copy_n(from.data.begin(), operand_count, data);
    std::ranges::copy(from.tape.operands, operands);
    std::ranges::copy(from.tape.instructions, instructions);
    std::ranges::copy(from.tape.scalars, scalars);
    std::copy_n(from.scalars.begin(), Tape::kRunTimeScalars, scalars);
  }

  /// Whether an input has one value along the innermost loop.
  __device__ bool repeats(int operand) const { return nest.strides[0][operand] == 0; }

  Nest<kOperands> nest;
  std::byte* data[kOperands] = {};
  double scalars[kMostScalars] = {};
  Tape::Operand operands[kOperands];
  Tape::Instruction instructions[kMostInstructions];
  int operand_count;
  int outputs;
  int instruction_count;
  bool misaligned;
};

/// A thread takes one element of any type.
void launch_by_element(const MapLaunch& launch);

/// Whether the tape is short enough for `launch_by_pack`, and computes only in f32.
bool suits_packs(const Tape& tape);
/// A thread takes a pack of eight values, as floats. The innermost loop counts packs.
void launch_by_pack(const MapLaunch& launch);

/// `kernel` is one of the tape's CompiledTape. The innermost loop counts what a thread takes.
void launch_compiled(const void* kernel, const MapLaunch& launch);

}  // namespace opweave::kernels::cuda
