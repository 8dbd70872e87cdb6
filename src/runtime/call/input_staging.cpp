#include "runtime/call/input_staging.hpp"

#include "runtime/packed_weights.hpp"

namespace opweave {

[[gnu::hot]] Staging plan_input(const Problem& problem, const Route& route, int input) {
  if (!route.staging[input]) return Staging::none;
  const bool kept = problem.inputs[input].frozen &&
                    PackedWeights::shared().fits(route.plan.inputs[input].extent().size());
  return kept ? Staging::packed : Staging::reorder;
}

std::string reorder_reason(const Problem& problem, const Route& route, int input) {
  const Descriptor& wanted = route.plan.inputs[input];
  if (wanted.matches(problem.input(input)))
    return "its address is not a multiple of the element size";
  return text("it is ", problem.input(input), ", and ", route.candidate, " reads ", wanted,
              problem.inputs[input].frozen ? ", which is over the limit for packed weights"
              : wanted.is_strided()        ? ""
                                           : "; freeze it if it is constant");
}

}  // namespace opweave
