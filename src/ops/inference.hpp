#pragma once

#include "opweave/error.hpp"
#include "opweave/extend/problem.hpp"

namespace opweave {

/// A placeholder array for shape inference, which reads no element.
Array stand_in(const Spec& spec);

/// Checks the problem's options, inputs and epilogue, and gives the specs of its outputs.
Specs infer_outputs(const Problem& problem);

/// Rethrows an error from lower-level code, such as an overflowing size, with the operator's name.
[[noreturn]] void rethrow_named(const OpDef& op, const Error& error);

}  // namespace opweave
