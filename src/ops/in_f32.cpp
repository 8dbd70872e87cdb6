#include "ops/in_f32.hpp"

namespace opweave {

std::optional<Problem> in_f32(Problem problem, int first_input, bool (*is_narrow)(DType)) {
  bool changed = false;
  const auto widen = [&](Descriptor& d, int& alignment) {
    if (!d || !is_narrow(d.dtype())) return;
    d = d.like(DType::f32, d.shape());
    // The kernel gets the dispatcher's copy, which is aligned wherever the original lies.
    alignment = kMaxAlignment;
    changed = true;
  };
  for (Problem::Input& input : std::span(problem.inputs).subspan(first_input))
    widen(input.descriptor, input.alignment);
  for (Problem::Result& output : problem.outputs) {
    if (!output.spec || !is_narrow(output.spec->dtype)) continue;
    changed = true;
    output.spec->dtype = DType::f32;
    widen(output.destination, output.alignment);
    if (output.request == Request::accumulate) output.request = Request::write;
  }
  return changed ? std::optional(std::move(problem)) : std::nullopt;
}

}  // namespace opweave
