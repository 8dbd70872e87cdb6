// Dispatches a call: describes it, finds its plan, decides about each operand, then runs or
// explains it.

#include <algorithm>
#include <utility>

#include "core/diagnostics.hpp"
#include "ops/inference.hpp"
#include "runtime/call/bind.hpp"
#include "runtime/call/execute.hpp"
#include "runtime/call/explanation.hpp"
#include "runtime/call/own_calls.hpp"
#include "runtime/call/recorder.hpp"
#include "runtime/call/recovery.hpp"
#include "runtime/call/verify.hpp"
#include "runtime/seeds.hpp"

namespace opweave {
namespace {

/// Occupies the context's next free Frame for the length of one call.
class ActiveCall {
 public:
  explicit ActiveCall(ContextState& context) : context_(context), frame_(next_frame(context)) {
    ++context.depth;
  }
  ActiveCall(const ActiveCall&) = delete;
  ActiveCall& operator=(const ActiveCall&) = delete;
  ~ActiveCall() {
    frame_.inputs.clear();
    frame_.binding.reset();
    --context_.depth;
  }

  Frame& describe(const Call& call) {
    frame_.describe(call, context_.planning, context_.policy.device);
    return frame_;
  }

  Frame& plan(const Call& call) {
    bind_plan(context_, describe(call), call.options);
    return frame_;
  }

 private:
  static Frame& next_frame(ContextState& context) {
    return context.depth < context.frames.size() ? context.frames[context.depth]
                                                 : context.frames.emplace_back();
  }

  ContextState& context_;
  Frame& frame_;
};

/// Carries an explanation out of the body that made the call. It is no std::exception, so that
/// the body's own handlers let it pass.
struct Explained {
  Explanation explanation;
};

/// Runs a call with the extra work that verify mode and the call log need.
void run_observed(ContextState& context, Frame& frame, OptionsView options,
                  std::span<Array> results) {
  std::optional<Options> reseeded;
  std::optional<Verification> verification;
  if (context.policy.verify && frame.capturing)
    fail(ErrorCode::invalid_argument, "verify mode cannot check a call that is being captured");
  if (context.policy.verify) {
    reseeded =
        with_device_seed(*frame.problem.op, *frame.route().candidate.kernel, options, frame.queue);
    verification.emplace(frame,
                         sample_of(context, frame, reseeded ? OptionsView(*reseeded) : options));
  }
  const auto start = CallLog::Clock::now();
  execute_with_recovery(context, frame, options, results);
  if (context.log != nullptr) {
    const auto end = CallLog::Clock::now();
    std::vector<Action> actions;
    actions.reserve(frame.outputs.size());
    for (const Frame::Result& output : frame.outputs) actions.push_back(output.decision.action);
    context.log->add(frame.problem, frame.route(), actions, start, end);
  }
  if (verification) verification->check(frame, results);
}

[[gnu::hot]] void run(ContextState& context, const Call& call, std::span<Array> results) {
  ActiveCall active(context);
  Frame& frame = active.describe(call);
  if (frame.problem.device.type != DeviceType::cpu) context.queues.begin_call(frame.problem.device);
  bind_plan(context, frame, call.options);
  if (!frame.binding->entry) return place_results(context, frame, results);
  if (context.policy.verify || context.log != nullptr)
    return run_observed(context, frame, call.options, results);
  execute_with_recovery(context, frame, call.options, results);
}

[[gnu::cold]] void invoke_with_fresh_seed(const Call& call, std::span<Array> results) {
  Options seeded;
  seeded.assign(call.op, call.options);
  seed_field(call.op)->put(seeded.data(), fresh_seed());
  invoke({call.op, call.inputs, seeded, call.outputs, call.epilogue}, results);
}

}  // namespace

[[gnu::hot]] void invoke(const Call& call, std::span<Array> results) {
  ContextState& context = ContextState::current();
  if (std::exchange(explaining, false)) throw Explained{explain(call)};
  if (results.size() != call.outputs.size()) {
    fail(ErrorCode::invalid_argument, call.op.name, ": got ", results.size(),
         " places for results, expected one for each of the ", call.outputs.size(), " outputs");
  }
  const auto within = [&](const Array& array) {
    return !call.inputs.empty() && std::less_equal()(&call.inputs.front(), &array) &&
           std::less_equal()(&array, &call.inputs.back());
  };
  try {
    if (Recorder* const recorder = Recorder::of(call)) {
      recorder->record(call, results);
    } else if (call.op.is_random && lacks_seed(call.op, call.options)) {
      invoke_with_fresh_seed(call, results);
    } else if (std::ranges::any_of(results, within)) {
      // `results` aliases `call.inputs`. Storing a result would release an input that must last
      // until the kernel is done, so the results are stored afterwards.
      std::vector<Array> separate(results.size());
      run(context, call, separate);
      std::ranges::move(separate, results.begin());
    } else {
      run(context, call, results);
    }
  } catch (const LateError&) {
    throw;
  } catch (const std::exception&) {
    rethrow_named(call.op, current_error());
  }
}

Explanation explain(const Call& call) {
  ActiveCall active(ContextState::current());
  return explanation_of(active.plan(call));
}

Explanation explain(const std::function<void()>& body) {
  explaining = true;
  try {
    body();
  } catch (Explained& explained) {
    return std::move(explained.explanation);
  } catch (...) {
    explaining = false;
    throw;
  }
  explaining = false;
  fail(ErrorCode::invalid_argument, "explain: the body called no operator ");
}

Specs infer(const OpDef& op, std::span<const Descriptor> inputs, OptionsView options) {
  std::vector<Array> arrays;
  for (const Descriptor& input : inputs)
    arrays.push_back(input ? stand_in({input.dtype(), input.shape()}) : Array());
  return infer({op, arrays, options, {}});
}

std::size_t count_outputs(const Call& call) {
  const Recorder::Peek peek;
  return infer(call).size();
}

Specs infer(const Call& call) {
  ActiveCall active(ContextState::current());
  return infer_outputs(
      active.describe({call.op, call.inputs, call.options, {}, call.epilogue}).problem);
}

}  // namespace opweave
