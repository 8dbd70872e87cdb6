#include "ops/widening.hpp"

#include <algorithm>

namespace opweave {

bool is_widened(const Problem& problem) {
  const auto is_half_input = [](const Problem::Input& input) {
    return input.descriptor && is_half(input.descriptor.dtype());
  };
  if (!problem.op->widens || std::ranges::none_of(problem.inputs, is_half_input)) return false;
  // An f32 result beside half inputs need not be widened: the gradient of an f32 scale is not.
  std::optional<Specs> inferred;
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    const Descriptor& destination = problem.destination(i);
    if (!problem.wants(i) || !destination || destination.dtype() != DType::f32) continue;
    if (!inferred) inferred = problem.op->infer(problem);
    const std::optional<Spec>& spec = inferred->at(i);
    if (spec && widens_to(*problem.op, spec->dtype, destination.dtype())) return true;
  }
  return false;
}

}  // namespace opweave
