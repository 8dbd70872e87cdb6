#pragma once

#include "opweave/extend/kernel.hpp"

/// For kernels that take every operand in its own strides, so that no view or broadcast is copied.
namespace opweave {

/// `d`, or a strided layout in its place if it is blocked or opaque.
inline Descriptor without_blocks(const Descriptor& d) {
  return !d || d.is_strided() ? d : d.strided_like(d.dtype(), d.shape());
}

/// The strides in bytes of `d` broadcast to `rank` axes. They are zero if it has no elements.
inline Dims broadcast_byte_strides(const Descriptor& d, int rank) {
  Dims strides = Dims::filled(rank, 0);
  for (int axis = 0; d.size() > 0 && axis < d.rank(); ++axis) {
    if (d.shape()[axis] == 1) continue;
    strides[rank - d.rank() + axis] = d.strides()[axis] * size_of(d.dtype());
  }
  return strides;
}

/// Plans an output to be written or accumulated in its destination's strides. Without a
/// destination, it takes the axis order of input `model`. It may overwrite that input.
inline void write_like_input(const Problem& problem, Plan& plan, int output, int model) {
  if (!problem.wants(output)) return;
  const auto& [dtype, shape] = problem.result(output);
  const Descriptor& destination = problem.destination(output);
  plan.outputs[output] = {
      destination ? without_blocks(destination) : plan.inputs[model].strided_like(dtype, shape),
      problem.accumulates(output),
      {model}};
}

}  // namespace opweave
