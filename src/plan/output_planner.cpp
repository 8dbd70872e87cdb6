#include "plan/output_planner.hpp"

#include <algorithm>

namespace opweave {
namespace {

Aliasing::Kind aliasing_between(Region destination, Region input) {
  if (overlap(destination, input, kQuickSearch) == Overlap::no) return Aliasing::Kind::apart;
  const bool same_elements =
      input.data == destination.data && input.descriptor->matches(*destination.descriptor);
  return same_elements ? Aliasing::Kind::exact : Aliasing::Kind::partial;
}

}  // namespace

std::string OutputNames::of(int output) const {
  return problem != nullptr ? problem->output_name(output) : text("output ", output);
}

void check_destination(OutputNames names, int output, const Descriptor& destination,
                       const Spec& result) {
  const auto reject = [&](ErrorCode code, const auto&... what) {
    fail(code, names.owner, ": ", names.of(output), what...);
  };
  if (destination.dtype() != result.dtype)
    reject(ErrorCode::dtype, " has dtype ", destination.dtype(), ", expected ", result.dtype);
  if (destination.shape() != result.shape)
    reject(ErrorCode::shape, " has shape ", destination.shape(), ", expected ", result.shape);
  if (destination.is_row_major()) return;
  if (const Overlap found = self_overlap(destination); found != Overlap::no) {
    reject(ErrorCode::overlap, found == Overlap::yes ? " overlaps" : " may overlap", " itself (",
           destination, "), expected a place of its own for each element");
  }
}

void check_destination(const Problem& problem, int output) {
  if (!problem.destination(output)) return;
  if (!problem.outputs[output].spec) {
    fail(ErrorCode::invalid_argument, problem.op->name, ": ", problem.output_name(output),
         " has a destination, but this call has no such result");
  }
  check_destination(names_in(problem), output, problem.destination(output), problem.result(output));
}

void check_writable(OutputNames names, int output, const Array& destination) {
  if (!destination.is_read_only() || destination.size() == 0) return;
  fail(ErrorCode::read_only, names.owner, ": ", names.of(output), " is ",
       destination.is_frozen() ? "frozen" : "read-only", ", expected an array that can be written");
}

void check_apart(OutputNames names, std::span<const Region> destinations, RegionIndex& index) {
  if (destinations.size() < 2) return;
  index.assign(destinations.size(), [&](std::size_t i) { return destinations[i]; });
  for (int a = 1; a < std::ssize(destinations); ++a) {
    index.for_each_near(destinations[a], [&](int b) {
      if (b >= a) return;
      const Overlap found = overlap(destinations[a], destinations[b], kThoroughSearch);
      if (found == Overlap::no) return;
      fail(ErrorCode::overlap, names.owner, ": ", names.of(a),
           found == Overlap::yes ? " overlaps " : " may overlap ", names.of(b),
           ", expected separate destinations");
    });
  }
}

Aliasing aliasing_of(Region destination, std::span<const Region> inputs, const RegionIndex& index) {
  using enum Aliasing::Kind;
  Aliasing found;
  index.for_each_near(destination, [&](int i) {
    const Aliasing::Kind kind = aliasing_between(destination, inputs[i]);
    if (kind == apart) return;
    found = kind == exact && found.kind == apart ? Aliasing{exact, i} : Aliasing{partial};
  });
  return found;
}

Action action_from_temporary(Request request) {
  return request == Request::skip         ? Action::nothing
         : request == Request::accumulate ? Action::add_back
                                          : Action::copy_back;
}

Action best_action(Request request, Aliasing::Kind aliasing) {
  if (request != Request::skip && aliasing == Aliasing::Kind::apart) return Action::direct;
  if (request == Request::write && aliasing == Aliasing::Kind::exact) return Action::in_place;
  return action_from_temporary(request);
}

[[gnu::hot]] OutputDecision plan_output(const Problem& problem, const Route& route, int output,
                                        Region destination, std::span<const Region> inputs) {
  using enum OutputDecision::Reason;
  const Plan::Result& written = route.plan.outputs[output];
  if (!written.descriptor) return {Action::nothing, not_wanted};

  const Request request = problem.outputs[output].request;
  const Action via_temporary = action_from_temporary(request);
  if (!route.deliveries[output].usable) return {via_temporary, other_layout};
  if (destination.descriptor == nullptr) return {Action::direct, new_memory};
  if (problem.accumulates(output) && !written.accumulates)
    return {via_temporary, cannot_accumulate};

  OutputDecision decision{Action::direct, no_overlap};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Action best = best_action(request, aliasing_between(destination, inputs[i]));
    if (best == Action::direct) continue;
    if (best != Action::in_place || std::ranges::count(written.may_overwrite, i) == 0)
      return {via_temporary, overlaps_input, i};
    decision = {Action::in_place, overwrites_input, i};
  }
  return decision;
}

OutputDecision plan_output_when_apart(const Problem& problem, const Route& route, int output) {
  const Descriptor& destination = problem.destination(output);
  return plan_output(problem, route, output, {nullptr, destination ? &destination : nullptr}, {});
}

[[gnu::hot]] bool wants_compact_temporary(const OutputDecision& decision, const Route& route,
                                          int output) {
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
