#include "runtime/call/recovery.hpp"

#include "core/diagnostics.hpp"
#include "runtime/call/bind.hpp"
#include "runtime/call/execute.hpp"
#include "runtime/call/explanation.hpp"

namespace opweave {
namespace {

/// Executes the frame once, and gives the plan's failure if it had one. Any other error is thrown.
[[gnu::hot]] std::optional<Error> attempt(ContextState& context, Frame& frame, OptionsView options,
                                          std::span<Array> results) {
  if (context.policy.strict) enforce_strict(frame);
  // Every plan needs memory for the results, so a failure to allocate it is not this plan's fault.
  place_results(context, frame, results);
  try {
    execute(context, frame, options, results);
    return std::nullopt;
  } catch (const std::exception&) {
    if (!is_plan_failure(current_error())) throw;
    return current_error();
  }
}

[[noreturn]] void give_up(const Frame& frame, const PlanCache::Entry& original,
                          const Error& failure) {
  std::string outlook = "the next call will use another kernel";
  try {
    PlanCache::shared().replace(frame.key, original,
                                frame.binding->entry->after_failure(frame.problem, failure));
  } catch (const Error&) {
    outlook = "no other kernel can take its place";
  }
  fail(failure.code(), frame.route().candidate,
       " failed, and a destination may be partly written (", outlook, "): ", failure.what());
}

}  // namespace

[[gnu::hot]] void execute_with_recovery(ContextState& context, Frame& frame, OptionsView options,
                                        std::span<Array> results) {
  std::optional<Error> failure = attempt(context, frame, options, results);
  if (!failure) return;

  const PlanCache::Entry original = frame.binding->entry;
  while (failure) {
    if (frame.destination_touched) give_up(frame, original, *failure);
    rebind(frame, frame.binding->entry->after_failure(frame.problem, *failure));
    ++context.stats.plan_builds;
    failure = attempt(context, frame, options, results);
  }
  // The cache is updated only after a success. If every candidate had failed, the best plan would
  // have been replaced for nothing.
  PlanCache::shared().replace(frame.key, original, frame.binding->entry);
}

}  // namespace opweave
