#pragma once

#include <span>

#include "runtime/context_state.hpp"

namespace opweave {

/// Executes a bound frame. If its plan fails or lacks memory, the next in the ranking runs and then
/// takes its place for every thread. A destination that may be half written is never tried again:
/// that call fails, and the next one gets the replacement.
void execute_with_recovery(ContextState& context, Frame& frame, OptionsView options,
                           std::span<Array> results);

}  // namespace opweave
