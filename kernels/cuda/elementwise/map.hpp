#pragma once

#include <vector>

#include "kernels/common/tape.hpp"
#include "kernels/cuda/elementwise/program_job.hpp"
#include "kernels/cuda/threads/nest.hpp"

namespace opweave::kernels::cuda {

/// The handles of the two kernels that NVRTC compiled from a tape.
struct CompiledTape {
  /// A thread takes `vector_width` elements. Each operand is contiguous or constant along them.
  const void* by_vector;
  /// A thread takes one element, at any strides.
  const void* by_element;
};

/// The elements in one vector access: 16 bytes of f32, or of a half type if the tape has a narrower
/// operand.
int vector_width(const Tape& tape);

/// An elementwise pass over operands of any types and strides. Each launch picks the widest
/// accesses that its addresses allow.
struct Map {
  /// A tape travels in the kernel's parameters, which have 4096 bytes.
  static constexpr int kMaxInstructions = 144;
  static constexpr int kMaxScalars = kMaxProgramScalars;

  Tape tape;
  /// Each simplified, with strides in bytes.
  std::vector<Box> boxes = {};
  /// Without these, the tape is interpreted.
  std::optional<CompiledTape> compiled = {};
};

/// Whether the tape is a copy, or one functor on all its inputs in order. The library has kernels
/// for those, so compiling one would gain nothing.
bool is_single_call(const Tape& tape);

/// Whether the functor with this number has a form for the domain.
bool has_functor(int number, Domain domain);

void launch(const Map& map, const Pointers& data, const Scalars& scalars, StreamHandle stream);

}  // namespace opweave::kernels::cuda
