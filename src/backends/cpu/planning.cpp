#include "backends/cpu/planning.hpp"

#include <algorithm>

namespace opweave::cpu {
namespace {

/// The problem with f32 for every half type, or nothing if it has none.
std::optional<Problem> in_f32(Problem problem) {
  bool changed = false;
  const auto widen = [&](Descriptor& d) {
    if (!d || !is_half(d.dtype())) return;
    d = d.like(DType::f32, d.shape());
    changed = true;
  };
  for (Problem::Input& input : problem.inputs) widen(input.descriptor);
  for (Problem::Result& output : problem.outputs) {
    if (!output.spec || !is_half(output.spec->dtype)) continue;
    changed = true;
    output.spec->dtype = DType::f32;
    widen(output.destination);
    if (output.request == Request::accumulate) output.request = Request::write;
  }
  return changed ? std::optional(std::move(problem)) : std::nullopt;
}

}  // namespace

Kernel highway_kernel(const std::string& op, Planner planner) {
  return {.name = "highway." + op,
          .op = op,
          .plan = [planner = std::move(planner)](const Problem& problem, const std::string&) {
            return planner(problem);
          }};
}

void add_with_halves(std::vector<Kernel>& kernels, const Kernel& kernel) {
  Kernel widened = kernel;
  widened.name += "_in_f32";
  widened.variants = [kernel](const Problem& problem) -> std::vector<std::string> {
    const std::optional<Problem> wide = in_f32(problem);
    if (!wide) return {};
    return kernel.variants ? kernel.variants(*wide) : std::vector<std::string>{""};
  };
  widened.plan = [kernel](const Problem& problem, const std::string& variant) {
    return kernel.plan(in_f32(problem).value_or(problem), variant);
  };
  kernels.push_back(kernel);
  kernels.push_back(std::move(widened));
}

}  // namespace opweave::cpu
