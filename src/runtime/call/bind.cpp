#include "runtime/call/bind.hpp"

#include "plan/check.hpp"
#include "plan/choose.hpp"

namespace opweave {
namespace {

void bind_anew(ContextState& context, Frame& frame, OptionsView options) {
  Problem& problem = frame.problem;
  // The key is of the problem as it was described, before checking skips any output.
  const std::optional<Problem> described =
      context.log != nullptr ? std::optional(problem) : std::nullopt;
  PlanCache::Entry entry;
  if (check_problem(problem)) {
    if (frame.capturing) reject_cold_capture(problem);
    if (described) context.log->record(*described, frame.key);
    const TrialScope trials(frame.queue);
    entry = choose_plan(problem, frame.key, sample_of(context, frame, options),
                        {context.policy, context.store.get(), context.stats});
  }
  frame.binding = std::make_shared<Binding>(problem, std::move(entry));
  context.plans.insert(frame.key, frame.binding);
}

void give_second_chance(Frame& frame) {
  const PlanCache::Entry stand_in = frame.binding->entry;
  try {
    const PlanCache::Entry next = stand_in->with_second_chance(frame.problem);
    PlanCache::shared().replace(frame.key, stand_in, next);
    rebind(frame, next);
  } catch (const Error& error) {
    // The retry failed, so the call goes on with the entry that it has.
    if (!is_plan_failure(error)) throw;
  }
}

[[gnu::hot]] void bind_as_described(ContextState& context, Frame& frame, OptionsView options) {
  frame.key.clear();
  frame.problem.encode(frame.key);
  frame.binding = context.plans.find(frame.key);
  if (frame.binding) {
    ++context.stats.plan_hits;
    frame.binding->complete(frame.problem);
  } else {
    bind_anew(context, frame, options);
    if (!frame.binding->entry) return;
  }
  if (!frame.capturing && frame.binding->entry->second_chance_is_due()) {
    give_second_chance(frame);
    ++context.stats.plan_builds;
  }
  frame.decide();
}

}  // namespace

[[gnu::hot]] void bind_plan(ContextState& context, Frame& frame, OptionsView options) {
  const Device device = frame.problem.device;
  frame.queue = device.type == DeviceType::cpu ? nullptr : context.queues.of(device).get();
  frame.capturing = frame.queue != nullptr && frame.queue->stream.is_capturing();
  bind_as_described(context, frame, options);
  if (frame.scratch_bytes == 0 || !frame.binding->entry) return;
  bool changed = false;
  for (int i = 0; i < std::ssize(frame.outputs); ++i) {
    Frame::Result& output = frame.outputs[i];
    if (!wants_compact_temporary(output.decision, frame.route(), i)) continue;
    changed = frame.problem.outputs[i].compact = true;
    output.cause_of_compacting = output.decision;
  }
  if (changed) bind_as_described(context, frame, options);
}

void reject_cold_capture(const Problem& problem) {
  fail(ErrorCode::invalid_argument, problem.op->name, ": the stream is being captured, and this ",
       "context has not run ", problem, "; make the same call once before the capture");
}

void rebind(Frame& frame, PlanCache::Entry entry) {
  frame.binding = std::make_shared<Binding>(frame.problem, std::move(entry));
  frame.decide();
}

Sample sample_of(ContextState& context, Frame& frame, OptionsView options) {
  frame.input_data.clear();
  for (const Frame::Input& input : frame.inputs) {
    frame.input_data.push_back(input.array == nullptr ? nullptr : input.array->data());
  }
  return {frame.input_data, options,
          [&context](std::int64_t bytes, Device device) {
            return context.memory.allocate(bytes, device);
          },
          frame.queue};
}

}  // namespace opweave
