#include "plan/check.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/widening.hpp"
#include "plan/output_planner.hpp"

namespace opweave {

bool check_problem(Problem& problem) {
  Specs specs = infer_outputs(problem);
  if (specs.size() != problem.outputs.size()) {
    fail(ErrorCode::invalid_argument, problem.op->name, ": got ", problem.outputs.size(),
         " outputs, expected ", specs.size());
  }
  for (int i = 0; i < std::ssize(specs); ++i) {
    std::optional<Spec>& spec = specs[i];
    if (const Descriptor& destination = problem.destination(i);
        spec && destination && widens_to(*problem.op, spec->dtype, destination.dtype()))
      spec->dtype = destination.dtype();
    problem.outputs[i].spec = spec;
    check_destination(problem, i);
    if (!spec || spec->shape.product() == 0)
      problem.outputs[i] = {.request = Request::skip, .spec = spec};
  }
  return std::ranges::any_of(problem.outputs,
                             [](const auto& output) { return output.request != Request::skip; });
}

}  // namespace opweave
