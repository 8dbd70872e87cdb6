#include "backends/common/epilogue_passes.hpp"

namespace opweave {

EpiloguePasses::EpiloguePasses(Mapper mapper, const Problem& problem, Plan& plan,
                               std::size_t first) {
  const Descriptor& output = plan.outputs[0].descriptor;
  for (const auto& [function, operand] : std::span(problem.epilogue).subspan(first)) {
    std::vector<MapOperand> operands = {{output}, {output}};
    if (operand >= 0)
      operands.push_back({plan.inputs[operand] = addressable(plan.inputs[operand])});
    const std::string_view name = choices(function)[static_cast<int>(function)];
    passes_.push_back({mapper.map(problem, name, output.shape(), operands), operand});
  }
}

void EpiloguePasses::run(const Arguments& arguments) const {
  const void* const output = arguments.outputs[0];
  for (const auto& [map, operand] : passes_) {
    map(pointers(output, output, operand >= 0 ? arguments.inputs[operand] : nullptr), {},
        arguments.queue);
  }
}

}  // namespace opweave
