#include "backends/common/elementwise/epilogue_pass.hpp"

namespace opweave {

bool keeps_rounded_values(const Problem& problem, std::size_t first) {
  return std::ranges::all_of(std::span(problem.epilogue).subspan(first), [](Problem::Step step) {
    return step.function == Epilogue::Function::relu || step.function == Epilogue::Function::relu6;
  });
}

EpiloguePasses::EpiloguePasses(Mapper mapper, const Problem& problem, Plan& plan,
                               std::size_t first) {
  const std::string chain = chain_of("", problem, first);
  if (chain.empty()) return;
  const Descriptor& output = plan.outputs[0].descriptor;
  std::vector<MapOperand> operands = {{output}, {output}};
  for (const auto& [function, operand] : std::span(problem.epilogue).subspan(first)) {
    if (operand < 0) continue;
    operands.push_back({plan.inputs[operand] = addressable(plan.inputs[operand])});
    operands_.push_back(operand);
  }
  map_ = mapper.map(problem, chain, output.shape(), operands);
}

void EpiloguePasses::run(const Arguments& arguments) const {
  if (!map_) return;
  kernels::Pointers data = pointers(arguments.outputs[0], arguments.outputs[0]);
  for (std::size_t i = 0; i < operands_.size(); ++i)
    data[2 + i] = pointers(arguments.inputs[operands_[i]])[0];
  map_(data, {}, arguments.queue);
}

}  // namespace opweave
