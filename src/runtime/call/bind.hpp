#pragma once

#include "plan/tuning/trial.hpp"
#include "runtime/context_state.hpp"

namespace opweave {

/// Finds the Binding for a frame that `Frame::describe` has filled in and, if there is anything to
/// compute, calls `Frame::decide`. The first call with a key is also checked here.
void bind_plan(ContextState& context, Frame& frame, OptionsView options);

/// Throws for a call that is first made while its stream is being captured. Building, timing or
/// loading a plan would end the caller's capture with an error of the driver's.
[[noreturn]] void reject_cold_capture(const Problem& problem);

/// Moves the frame to another entry for the same problem.
void rebind(Frame& frame, PlanCache::Entry entry);

/// The frame's inputs for a trial run. The Sample is valid until the frame is executed.
Sample sample_of(ContextState& context, Frame& frame, OptionsView options);

}  // namespace opweave
