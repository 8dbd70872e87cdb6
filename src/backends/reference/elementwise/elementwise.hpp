#pragma once

#include "backends/reference/tensor.hpp"

namespace opweave::reference {

/// One of an epilogue's steps that have no operand.
double activate(Epilogue::Function function, double x);

/// Applies the problem's epilogue to the call's first output.
void apply_epilogue(Real& call);

}  // namespace opweave::reference
