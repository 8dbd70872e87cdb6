#pragma once

#include "opweave/epilogue.hpp"
#include "opweave/output.hpp"

namespace opweave {

/// The matrix product over the last two axes; the axes before them broadcast. As in NumPy, a
/// vector on the left is a row and a vector on the right is a column, and the result lacks that
/// axis.
Array matmul(const Array& a, const Array& b, const Output& out = {}, const Epilogue& epilogue = {});

/// `x` [..., K] times the transpose of `weights` [M, K], plus `bias` [M].
Array linear(const Array& x, const Array& weights, const Array& bias = {}, const Output& out = {},
             const Epilogue& epilogue = {});

}  // namespace opweave
