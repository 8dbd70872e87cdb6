#include "backends/common/elementwise/mapper.hpp"

namespace opweave {

EpiloguePass::EpiloguePass(Mapper mapper, const Problem& problem, Plan& plan, std::size_t first) {
  if (is_finished_after(problem, first) || !problem.wants(0)) return;
  const MapOperand output{plan.outputs[0].descriptor};
  TapeBuilder builder;
  const TapeBuilder::Value head = builder.load(LoweredTape::kOutput, output);
  builder.store(builder.add_program(problem, plan, head, first)[0], output);
  pass_.emplace(mapper, problem, std::move(builder).finish());
}

Planners mapped_planners(Mapper mapper) {
  Planners planners;
  add_elementwise_planners(planners, mapper);
  add_movement_planners(planners, mapper);
  add_quantization_planners(planners, mapper);
  return planners;
}

}  // namespace opweave
