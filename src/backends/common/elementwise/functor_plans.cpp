#include "backends/common/elementwise/functor_plans.hpp"

#include <numeric>

namespace opweave {

FunctorPass::FunctorPass(Mapper mapper, const Problem& problem, const Plan& plan,
                         std::string_view functor, const MapOperand& output,
                         std::vector<int> inputs, const Descriptor& workspace)
    : inputs_(std::move(inputs)) {
  std::vector<MapOperand> operands = {output};
  for (const int i : inputs_) operands.push_back({i == kWorkspace ? workspace : plan.inputs[i]});
  map_ = mapper.map(problem, functor, output.descriptor.shape(), operands);
}

void FunctorPass::run(const Arguments& arguments, void* output,
                      const kernels::Scalars& scalars) const {
  kernels::Pointers data = pointers(output);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const int input = inputs_[i];
    data[1 + i] = pointers(input == kWorkspace ? arguments.workspace : arguments.inputs[input])[0];
  }
  map_(data, scalars, arguments.queue);
}

Plan plan_functor(Mapper mapper, const Problem& problem, std::string_view functor,
                  ScalarsOf scalars) {
  Plan plan = elementwise_layouts(problem);
  std::vector<int> inputs(plan.inputs.size());
  std::iota(inputs.begin(), inputs.end(), 0);
  const Plan::Result& output = plan.outputs[0];
  plan.run = [pass = FunctorPass(mapper, problem, plan, chain_of(functor, problem),
                                 {output.descriptor, output.accumulates}, inputs),
              scalars, dtype = output.descriptor.dtype()](const Arguments& arguments) {
    pass.run(arguments, arguments.outputs[0],
             scalars != nullptr ? scalars(arguments.options, dtype) : kernels::Scalars{});
  };
  return plan;
}

}  // namespace opweave
