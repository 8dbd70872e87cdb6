#pragma once

#include "opweave/explain.hpp"
#include "runtime/call/frame.hpp"

/// A frame's decisions in words.
namespace opweave {

Explanation explanation_of(const Frame& frame);

/// Throws if the call would copy behind the caller's back or fall back to the reference.
void enforce_strict(const Frame& frame);

}  // namespace opweave
