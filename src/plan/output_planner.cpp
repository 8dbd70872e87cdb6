#include "plan/output_planner.hpp"

#include <algorithm>

namespace opweave {

void check_destination(const Problem& problem, int output) {
  const Descriptor& destination = problem.destination(output);
  if (!destination) return;
  const auto reject = [&](ErrorCode code, const auto&... what) {
    fail(code, problem.op->name, ": ", problem.output_name(output), what...);
  };
  if (!problem.outputs[output].spec) {
    reject(ErrorCode::invalid_argument, " has a destination, but this call has no such result");
  }
  const auto& [dtype, shape] = problem.result(output);
  if (destination.dtype() != dtype) {
    reject(ErrorCode::dtype, " has dtype ", destination.dtype(), ", expected ", dtype);
  }
  if (destination.shape() != shape) {
    reject(ErrorCode::shape, " has shape ", destination.shape(), ", expected ", shape);
  }
  if (const Overlap found = self_overlap(destination); found != Overlap::no) {
    reject(ErrorCode::overlap, found == Overlap::yes ? " overlaps" : " may overlap", " itself (",
           destination, "), expected a place of its own for each element");
  }
}

void check_apart(const Problem& problem, std::span<const Region> destinations, RegionIndex& index) {
  if (destinations.size() < 2) return;
  index.assign(destinations.size(), [&](std::size_t i) { return destinations[i]; });
  for (int a = 1; a < std::ssize(destinations); ++a) {
    index.for_each_near(destinations[a], [&](int b) {
      if (b >= a) return;
      const Overlap found = overlap(destinations[a], destinations[b], kThoroughSearch);
      if (found == Overlap::no) return;
      fail(ErrorCode::overlap, problem.op->name, ": ", problem.output_name(a),
           found == Overlap::yes ? " overlaps " : " may overlap ", problem.output_name(b),
           ", expected separate destinations");
    });
  }
}

OutputDecision plan_output(const Problem& problem, const Route& route, int output,
                           Region destination, std::span<const Region> inputs) {
  using enum OutputDecision::Reason;
  const Plan::Result& written = route.plan.outputs[output];
  if (!written.descriptor) return {Action::nothing, not_wanted};

  const bool accumulate = problem.accumulates(output);
  const Action detour = accumulate ? Action::add_back : Action::copy_back;
  if (!route.deliveries[output].usable) return {detour, other_layout};
  if (destination.descriptor == nullptr) return {Action::direct, new_memory};
  if (accumulate && !written.accumulates) return {detour, cannot_accumulate};

  OutputDecision decision{Action::direct, no_overlap};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Region input = inputs[i];
    if (overlap(destination, input, kQuickSearch) == Overlap::no) continue;
    const bool same_elements =
        input.data == destination.data && input.descriptor->matches(*destination.descriptor);
    if (accumulate || !same_elements || std::ranges::count(written.may_overwrite, i) == 0) {
      return {detour, overlaps_input, i};
    }
    decision = {Action::in_place, overwrites_input, i};
  }
  return decision;
}

bool needs_temporary_when_apart(const Problem& problem, const Route& route, int output) {
  const Descriptor& destination = problem.destination(output);
  return plan_output(problem, route, output, {nullptr, destination ? &destination : nullptr}, {})
      .needs_temporary();
}

bool wants_compact_temporary(const OutputDecision& decision, const Route& route, int output) {
  if (!decision.needs_temporary()) return false;
  const Descriptor& written = route.plan.outputs[output].descriptor;
  return written.extent().size() > 2 * written.size() * size_of(written.dtype()) &&
         !written.is_dense();
}

std::string reason_for(const OutputDecision& decision, const Problem& problem, const Route& route,
                       int output) {
  using enum OutputDecision::Reason;
  const Descriptor& written = route.plan.outputs[output].descriptor;
  const Descriptor& target =
      problem.destination(output) ? problem.destination(output) : route.deliveries[output].fresh;
  switch (decision.reason) {
    case not_wanted: return "it is skipped or empty";
    case new_memory: return text("it is a new array, ", written);
    case no_overlap: return "it has the kernel's layout and overlaps no input";
    case overwrites_input:
      return text("the kernel may overwrite ", problem.input_name(decision.input));
    case cannot_accumulate: return text(route.candidate, " cannot accumulate here");
    case overlaps_input: return text("it overlaps ", problem.input_name(decision.input));
    case other_layout:
      if (written.matches(target)) return "its address is not a multiple of the element size";
      return text("it is ", target, ", and ", route.candidate, " writes ", written);
  }
  return {};
}

}  // namespace opweave
