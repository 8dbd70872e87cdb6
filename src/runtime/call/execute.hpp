#pragma once

#include <span>

#include "runtime/context_state.hpp"

namespace opweave {

/// Gives each output its array: the destination, new memory, or none.
void place_results(ContextState& context, const Frame& frame, std::span<Array> results);

/// Carries out a frame's decisions. All memory is obtained before anything is written.
void execute(ContextState& context, Frame& frame, OptionsView options, std::span<Array> results);

}  // namespace opweave
