#include "backends/cpu/functor_plans.hpp"

#include <numeric>

#include "backends/cpu/elementwise.hpp"

namespace opweave::cpu {
namespace {

kernels::Map map_of(std::string_view functor, const MapOperand& output,
                    const std::vector<int>& inputs, const Plan& plan, int threads,
                    const Descriptor& workspace) {
  std::vector<MapOperand> operands = {output};
  for (const int i : inputs) {
    operands.push_back({i == FunctorPass::kWorkspace ? workspace : plan.inputs[i]});
  }
  return functor.empty() ? make_copy(operands[1].descriptor, output, threads)
                         : make_map(functor, operands, threads);
}

}  // namespace

FunctorPass::FunctorPass(std::string_view functor, const MapOperand& output,
                         std::vector<int> inputs, const Plan& plan, int threads,
                         const Descriptor& workspace)
    : map_(map_of(functor, output, inputs, plan, threads, workspace)), inputs_(std::move(inputs)) {}

void FunctorPass::run(const Arguments& arguments, void* output,
                      const kernels::Scalars& scalars) const {
  kernels::Pointers data = pointers(output);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const int input = inputs_[i];
    data[1 + i] = pointers(input == kWorkspace ? arguments.workspace : arguments.inputs[input])[0];
  }
  map_.run(data, scalars);
}

Plan plan_functor(const Problem& problem, std::string_view functor, ScalarsOf scalars) {
  Plan plan = elementwise_layouts(problem);
  std::vector<int> inputs(plan.inputs.size());
  std::iota(inputs.begin(), inputs.end(), 0);
  const Plan::Result& output = plan.outputs[0];
  plan.run = [pass = FunctorPass(functor, {output.descriptor, output.accumulates}, inputs, plan,
                                 problem.threads()),
              scalars, dtype = output.descriptor.dtype()](const Arguments& arguments) {
    pass.run(arguments, arguments.outputs[0],
             scalars != nullptr ? scalars(arguments.options, dtype) : kernels::Scalars{});
  };
  return plan;
}

Descriptor unrounded_like(const Descriptor& model) {
  const DType dtype = is_half(model.dtype()) ? DType::f32 : model.dtype();
  return model.strided_like(dtype, model.shape());
}

}  // namespace opweave::cpu
