#include "plan/route.hpp"

#include <algorithm>

#include "core/diagnostics.hpp"
#include "core/driver.hpp"
#include "core/layout/zeroing.hpp"
#include "ops/planning_policy.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/movement.hpp"
#include "plan/shown_problem.hpp"

namespace opweave {
namespace {

bool can_use(const Plan& plan, const Descriptor& wanted, const Descriptor& given, int alignment) {
  return wanted.matches(given) &&
         (plan.takes_misaligned || given.size() == 0 || alignment >= size_of(given.dtype()));
}

Problem on_one_thread(Problem problem) {
  Policy policy = problem.policy();
  policy.threads = 1;
  problem.planning = std::make_shared<PlanningPolicy>(policy);
  return problem;
}

Plan restored_or_new(const Problem& problem, const Candidate& candidate,
                     const std::shared_ptr<const std::string>& serialized, std::string* why_new) {
  const auto& [kernel, variant] = candidate;
  if (!serialized || !kernel->restore) return kernel->plan(problem, variant);
  try {
    return kernel->restore(problem, variant, serialized);
  } catch (const std::exception& error) {
    // A kernel declines what another release stored, and that is no fault.
    if (current_error().code() != ErrorCode::unsupported) *why_new = error.what();
    return kernel->plan(problem, variant);
  }
}

/// Builds a candidate's plan and checks that it fits the problem, since the kernel may be a user's.
Plan checked_plan(const Problem& problem, const Candidate& candidate,
                  const std::shared_ptr<const std::string>& serialized = {},
                  std::string* why_new = nullptr) {
  Plan plan = candidate.kernel->needs_team && !problem.has_team()
                  ? restored_or_new(on_one_thread(problem), candidate, serialized, why_new)
                  : restored_or_new(problem, candidate, serialized, why_new);
  bool sound = plan.run && plan.workspace >= 0 && plan.inputs.size() == problem.inputs.size() &&
               plan.outputs.size() == problem.outputs.size();
  for (int i = 0; sound && i < std::ssize(plan.inputs); ++i) {
    // A plan that has no use for an input leaves it as it is.
    sound = problem.has(i) ? plan.inputs[i] && plan.inputs[i].shape() == problem.input(i).shape()
                           : !plan.inputs[i];
  }
  for (int i = 0; sound && i < std::ssize(plan.outputs); ++i) {
    const Plan::Result& output = plan.outputs[i];
    sound = problem.wants(i)
                ? output.descriptor && output.descriptor.shape() == problem.result(i).shape &&
                      (!output.accumulates || problem.accumulates(i))
                : !output.descriptor;
  }
  if (!sound) fail(ErrorCode::internal, "its plan does not fit the problem");
  return plan;
}

void check_against_policy(const Plan& plan, const Policy& policy) {
  if (policy.workspace_limit && plan.workspace > *policy.workspace_limit) {
    decline("it needs ", plan.workspace, " bytes of workspace, over the limit of ",
            *policy.workspace_limit);
  }
  if (policy.deterministic && !plan.deterministic) decline("it is not deterministic");
  if (plan.precision > policy.precision) {
    decline("it computes in ", choices(plan.precision)[static_cast<int>(plan.precision)]);
  }
}

/// Declines a plan that would round a widened result to a half type.
void check_unrounded(const Plan& plan, const Problem& problem) {
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    const Descriptor& written = plan.outputs[i].descriptor;
    if (written && problem.result(i).dtype == DType::f32 &&
        (is_half(written.dtype()) || plan.rounds_to_half) && is_widened(problem))
      decline("it would round ", problem.output_name(i), " to a half type");
  }
}

Route::Delivery plan_delivery(const Problem& problem, const Plan& plan, int output) {
  Route::Delivery delivery;
  if (!problem.wants(output)) return delivery;
  const Descriptor& written = plan.outputs[output].descriptor;
  Problem::Result target = problem.outputs[output];
  if (!target.destination) {
    const bool deliverable = written.dtype() == problem.result(output).dtype &&
                             (written.is_strided() || problem.policy().allow_opaque);
    delivery.fresh = deliverable ? written : result_like(problem, output, written);
    delivery.usable = deliverable;
    if (deliverable) return delivery;
    target.destination = delivery.fresh;
  } else {
    delivery.usable = can_use(plan, written, target.destination, target.alignment);
  }
  // Whether the destination overlaps an input is not known until the call.
  delivery.commit = plan_conversion(problem, {written}, target);
  return delivery;
}

[[gnu::hot]] void run_and_clear_padding(const Plan& plan, const Arguments& arguments,
                                        const Stream& stream) {
  plan.run(arguments);
  // NaN times a padded weight of zero is NaN, so no kernel can promise to leave the padding zero.
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    const Descriptor& written = plan.outputs[i].descriptor;
    if (written && written.is_blocked()) clear_padding(written, arguments.outputs[i], stream);
  }
}

}  // namespace

std::string to_string(const Candidate& candidate) {
  return text(candidate.kernel->name, candidate.variant.empty() ? "" : "/", candidate.variant);
}

// The policy's `only` and `deny` are about the operators that the caller runs, so they do not apply
// to conversions.
Plan plan_conversion(const Problem& parent, const Problem::Input& from, Problem::Result to) {
  Problem problem;
  problem.op = &find_operator("copy");
  problem.settings.assign(*problem.op, CopyOptions{to.destination.dtype()});
  to.spec = Spec{to.destination.dtype(), to.destination.shape()};
  problem.inputs = {from};
  problem.outputs = {to};
  problem.device = parent.device;
  problem.planning = parent.planning;
  std::vector<std::string> reasons;
  for (const Kernel* kernel : kernels_of("copy")) {
    if (kernel->device != problem.device.type) continue;
    try {
      Plan plan = checked_plan(problem, {kernel, ""});
      if (can_use(plan, plan.inputs[0], from.descriptor, from.alignment) &&
          can_use(plan, plan.outputs[0].descriptor, to.destination, to.alignment) &&
          plan.outputs[0].accumulates == problem.accumulates(0)) {
        return plan;
      }
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      reasons.push_back(text(kernel->name, ": ", error.what()));
    }
  }
  decline("no kernel converts ", from.descriptor, " to ", to.destination, " (", join(reasons, "; "),
          ")");
}

std::optional<Problem> without_gaps(const Problem& problem) {
  const auto input_is_copied = [](const Problem::Input& input) {
    return input.descriptor && input.alignment < size_of(input.descriptor.dtype());
  };
  const auto output_is_copied = [](const Problem::Result& output) {
    return output.destination && output.compact;
  };
  if (std::ranges::none_of(problem.inputs, input_is_copied) &&
      std::ranges::none_of(problem.outputs, output_is_copied)) {
    return std::nullopt;
  }
  const auto close_gaps = [](Descriptor& d) {
    if (!d.is_dense()) d = d.like(d.dtype(), d.shape());
  };
  Problem dense = problem;
  for (Problem::Input& input : dense.inputs) {
    if (input_is_copied(input)) close_gaps(input.descriptor);
  }
  for (Problem::Result& output : dense.outputs) {
    if (output_is_copied(output)) close_gaps(output.destination);
  }
  return dense;
}

Route build_route(const Problem& problem, const Candidate& candidate,
                  const std::shared_ptr<const std::string>& serialized) {
  const std::optional<Problem> shown = as_shown_to(*candidate.kernel, problem);
  std::string why_new;
  Route route{candidate, checked_plan(shown ? *shown : problem, candidate, serialized, &why_new)};
  route.restore_failure = std::move(why_new);
  route.staging.reserve(problem.inputs.size());
  check_against_policy(route.plan, problem.policy());
  check_unrounded(route.plan, problem);
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    const Problem::Input& given = problem.inputs[i];
    const Descriptor& wanted = route.plan.inputs[i];
    std::optional<Plan>& staging = route.staging.emplace_back();
    if (problem.has(i) && wanted.size() > 0 &&
        !can_use(route.plan, wanted, given.descriptor, given.alignment)) {
      staging = plan_conversion(problem, given, {.destination = wanted});
    }
  }
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    route.deliveries.push_back(plan_delivery(problem, route.plan, i));
  }
  return route;
}

[[gnu::hot]] void run_plan(const Plan& plan, const Arguments& arguments) {
  if (arguments.queue == nullptr) return run_and_clear_padding(plan, arguments, {});
  const Stream& stream = arguments.queue->stream;
  const CurrentDevice current(*driver_of(stream));
  run_and_clear_padding(plan, arguments, stream);
}

[[gnu::hot]] void run_conversion(const Plan& plan, const void* from, void* to, void* workspace,
                                 std::any& state, Queue* queue) {
  const CopyOptions options{plan.outputs[0].descriptor.dtype()};
  run_plan(plan, {{&from, 1}, {&to, 1}, workspace, options, state, queue});
}

}  // namespace opweave
