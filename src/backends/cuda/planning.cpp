#include "backends/cuda/planning.hpp"

#include "backends/cuda/device/devices.hpp"
#include "core/checked.hpp"

namespace opweave::cuda {

Kernel own_kernel(const std::string& op, Planner planner) {
  return {.name = "cuda." + op,
          .op = op,
          .plan = [planner = std::move(planner)](const Problem& problem,
                                                 const std::string&) { return planner(problem); },
          .device = DeviceType::cuda};
}

void decline_f64(const Problem& problem) {
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (problem.has(i) && problem.input(i).dtype() == DType::f64)
      decline(problem.input_name(i), " is f64, and it takes f32, f16 or bf16");
  }
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    if (problem.wants(i) && problem.result(i).dtype == DType::f64)
      decline(problem.output_name(i), " is f64, and it gives f32, f16 or bf16");
  }
}

int multiprocessors(const Problem& problem) {
  return facts_of(problem.device.index).multiprocessors;
}

// The workspace itself is only aligned to kStorageAlignment, so each part reserves extra bytes for
// `address` to round it up to kAlignment.
}  // namespace opweave::cuda
