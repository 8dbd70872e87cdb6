#include "backends/cpu/pool/separable.hpp"

#include <algorithm>

#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {
namespace {

ImageLayout layout_for(const Problem& problem) {
  const Descriptor& input = problem.input(0);
  // One pixel is both row-major and channels-last, so there the result decides.
  const bool one_pixel = !input.is_blocked() && input.shape().from(2).product() == 1;
  if (one_pixel && problem.outputs.size() == 1 && problem.wants(0)) {
    return ImageLayout(Plan(problem).outputs[0].descriptor);
  }
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    if (problem.wants(i) && !problem.destination(i)) return ImageLayout::for_input(problem, 0, i);
  }
  return ImageLayout(input);
}

}  // namespace

ImagePlanner::ImagePlanner(const Problem& problem)
    : problem_(problem), layout_(layout_for(problem)) {}

Plan ImagePlanner::plan() const {
  const auto arrange = [&](Descriptor& d) {
    if (d) d = layout_.describe(d.dtype(), d.shape());
  };
  Plan result(problem_);
  for (Descriptor& input : result.inputs) arrange(input);
  for (Plan::Result& output : result.outputs) arrange(output.descriptor);
  return result;
}

Plan ImagePlanner::plan(const kernels::WeightedSum& sum) const {
  Plan result = plan();
  result.workspace = kernels::workspace_bytes(sum);
  result.run = [sum](const Arguments& a) {
    kernels::run(sum, a.input<float>(0), a.output<float>(), a.workspace);
  };
  return result;
}

int ImagePlanner::threads() const {
  return kernels::threads_for(std::max(problem_.input(0).size(), problem_.result().shape.product()),
                              problem_.threads());
}

}  // namespace opweave::cpu
