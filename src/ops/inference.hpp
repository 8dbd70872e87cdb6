#pragma once

#include "opweave/error.hpp"
#include "opweave/extend/problem.hpp"

namespace opweave {

/// An array for a call that is only to be inferred, which reads no element.
Array stand_in(const Spec& spec);

/// Checks the problem's options, inputs and epilogue, and gives the specs of its outputs.
Specs infer_outputs(const Problem& problem);

/// Gives the operator's name to an error from below it, such as an overflowing size.
[[noreturn]] void rethrow_named(const OpDef& op, const Error& error);

}  // namespace opweave
