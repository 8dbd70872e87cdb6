#include "backends/common/elementwise/mapper.hpp"

namespace opweave {

std::vector<std::string_view> steps_of(std::string_view chain) {
  std::vector<std::string_view> steps;
  while (!chain.empty()) {
    steps.push_back(chain.substr(0, chain.find('+')));
    chain.remove_prefix(std::min(chain.size(), steps.back().size() + 1));
  }
  return steps;
}

std::string chain_of(std::string_view head, const Problem& problem, std::size_t first) {
  std::string chain(head);
  for (const Problem::Step& step : std::span(problem.epilogue).subspan(first))
    chain +=
        text(chain.empty() ? "" : "+", choices(step.function)[static_cast<int>(step.function)]);
  return chain;
}

Planners mapped_planners(Mapper mapper) {
  Planners planners;
  add_broadcast_backward_planners(planners, mapper);
  add_elementwise_planners(planners, mapper);
  add_movement_planners(planners, mapper);
  add_quantization_planners(planners, mapper);
  add_unary_planners(planners, mapper);
  return planners;
}

}  // namespace opweave
