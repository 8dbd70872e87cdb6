#include "plan/check.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "plan/output_planner.hpp"

namespace opweave {

bool check_problem(Problem& problem) {
  const Specs specs = infer_outputs(problem);
  if (specs.size() != problem.outputs.size()) {
    fail(ErrorCode::invalid_argument, problem.op->name, ": got ", problem.outputs.size(),
         " outputs, expected ", specs.size());
  }
  for (int i = 0; i < std::ssize(specs); ++i) {
    const std::optional<Spec>& spec = problem.outputs[i].spec = specs[i];
    check_destination(problem, i);
    if (!spec || spec->shape.product() == 0)
      problem.outputs[i] = {.request = Request::skip, .spec = specs[i]};
  }
  return std::ranges::any_of(problem.outputs,
                             [](const auto& output) { return output.request != Request::skip; });
}

}  // namespace opweave
