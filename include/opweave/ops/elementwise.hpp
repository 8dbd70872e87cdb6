#pragma once

#include "opweave/output.hpp"

/// Operands have one dtype and broadcast as in NumPy. Integer arithmetic wraps around.
namespace opweave {

/// `max(x, 0)`, keeping NaN.
Array relu(const Array& x, const Output& out = {});

/// For bool, `add` is "or" and `mul` is "and".
Array add(const Array& a, const Array& b, const Output& out = {});
Array mul(const Array& a, const Array& b, const Output& out = {});

}  // namespace opweave
