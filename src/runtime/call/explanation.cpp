#include "runtime/call/explanation.hpp"

#include <cmath>

namespace opweave {

Explanation explanation_of(const Frame& frame) {
  const Problem& problem = frame.problem;
  Explanation result;
  result.problem = to_string(problem);
  if (!frame.binding->entry) return result;

  const Route& route = frame.route();
  result.kernel = to_string(route.candidate);
  result.detail = route.plan.detail;
  result.rejections = frame.binding->entry->ranking().rejections();
  result.timings = frame.binding->entry->ranking().timings();
  result.workspace = route.plan.workspace;
  result.scratch = frame.scratch_bytes;
  result.flops = problem.op->flops ? problem.op->flops(problem) : 0;
  for (int i = 0; i < std::ssize(frame.inputs); ++i) {
    const Staging staging = frame.inputs[i].staging;
    if (staging == Staging::none) continue;
    result.conversions.push_back({problem.input_name(i), problem.input(i), route.plan.inputs[i],
                                  staging == Staging::packed});
  }
  for (int i = 0; i < std::ssize(frame.outputs); ++i) {
    const OutputDecision decision =
        frame.outputs[i].cause_of_compacting.value_or(frame.outputs[i].decision);
    result.outputs.push_back(
        {problem.output_name(i), decision.action, reason_for(decision, problem, route, i)});
  }
  return result;
}

std::string to_string(const Explanation& e) {
  if (e.kernel.empty()) return text(e.problem, "\n  nothing to compute\n");
  std::string result = text(e.problem, "\n");
  for (const auto& [kernel, reason] : e.rejections)
    result += text("  not ", kernel, ": ", reason, "\n");
  for (const auto& [kernel, seconds] : e.timings) {
    result += text("  timed ", kernel, ": ", std::round(1e7 * seconds) / 10, " us\n");
  }
  result += text("  runs ", e.kernel, e.detail.empty() ? "" : text(" (", e.detail, ")"), "\n");
  for (const auto& [operand, from, to, kept] : e.conversions) {
    result += text("  ", operand, ": ", kept ? "packed once" : "reordered", " from ", from, " to ",
                   to, "\n");
  }
  for (const auto& [operand, action, reason] : e.outputs) {
    result += text("  ", operand, ": ", action, ", because ", reason, "\n");
  }
  return text(result, "  scratch memory: ", e.scratch, " bytes\n");
}

void enforce_strict(const Frame& frame) {
  const Problem& problem = frame.problem;
  const Route& route = frame.route();
  const auto forbid = [&](const auto&... what) {
    fail(ErrorCode::strict, problem.op->name, ": the strict policy forbids ", what...);
  };
  if (const auto fallback = frame.binding->entry->fallback(problem)) forbid(*fallback);
  for (int i = 0; i < std::ssize(frame.inputs); ++i) {
    if (frame.inputs[i].staging != Staging::reorder) continue;
    forbid("reordering ", problem.input_name(i), ": ", reorder_reason(problem, route, i));
  }
  for (int i = 0; i < std::ssize(frame.outputs); ++i) {
    const OutputDecision decision =
        frame.outputs[i].cause_of_compacting.value_or(frame.outputs[i].decision);
    if (!decision.needs_temporary()) continue;
    forbid("a temporary for ", problem.output_name(i), " (", decision.action,
           "): ", reason_for(decision, problem, route, i));
  }
}

}  // namespace opweave
