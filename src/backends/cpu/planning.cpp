#include "backends/cpu/planning.hpp"

#include <algorithm>

#include "backends/common/elementwise/mapper.hpp"
#include "opweave/invoke.hpp"

namespace opweave::cpu {
namespace {

Kernel widened(const Kernel& kernel, std::string_view suffix,
               std::optional<Problem> (*widen)(const Problem&)) {
  Kernel result = kernel;
  result.name += suffix;
  result.variants = [kernel, widen](const Problem& problem) -> std::vector<std::string> {
    const std::optional<Problem> wide = widen(problem);
    if (!wide) return {};
    return kernel.variants ? kernel.variants(*wide) : std::vector<std::string>{""};
  };
  result.plan = [kernel, widen](const Problem& problem, const std::string& variant) {
    return kernel.plan(widen(problem).value_or(problem), variant);
  };
  return result;
}

}  // namespace

Kernel highway_kernel(const std::string& op, Planner planner) {
  return {.name = "highway." + op,
          .op = op,
          .plan = [planner = std::move(planner)](const Problem& problem, const std::string&) {
            return planner(problem);
          }};
}

bool is_aligned_but_for(const Problem& problem, std::initializer_list<int> inputs) {
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (problem.has(i) && problem.inputs[i].alignment < size_of(problem.input(i).dtype()) &&
        std::ranges::count(inputs, i) == 0) {
      return false;
    }
  }
  return std::ranges::all_of(problem.outputs, [](const Problem::Result& output) {
    return !output.destination || output.alignment >= size_of(output.destination.dtype());
  });
}

void add_with_halves(std::vector<Kernel>& kernels, const Kernel& kernel) {
  kernels.push_back(kernel);
  if (const OpDef& op = find_operator(kernel.op); op.takes_epilogue && op.flops) {
    kernels.push_back(widened(kernel, "_to_f32", [](const Problem& problem) {
      return only_clamps_after(problem, 0) ? std::nullopt : in_f32(problem, problem.input_count());
    }));
  }
  kernels.push_back(
      widened(kernel, "_in_f32", [](const Problem& problem) { return in_f32(problem, 0); }));
}

}  // namespace opweave::cpu
