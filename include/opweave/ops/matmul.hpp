#pragma once

#include "opweave/elementwise.hpp"
#include "opweave/ops/gradients.hpp"
#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Matrix multiplication over the last two axes; the axes before them broadcast. As in NumPy, a
/// vector on the left is a row and a vector on the right is a column, and the result lacks that
/// axis. The factors have one dtype, which may be an integer type; integer sums wrap around. Half
/// factors are summed in f32, and an f32 destination gets that sum unrounded.
Array matmul(const Array& a, const Array& b, const Output& out = {}, const Epilogue& epilogue = {});

/// One T for the gradient of each operand.
template <class T>
struct MatmulGradients {
  T a = {};
  T b = {};
};

/// The gradients of `matmul`, given the gradient of its result. Each is summed over the axes along
/// which its operand was broadcast. Skip the one that is not needed.
MatmulGradients<Array> matmul_backward(const Array& grad, const Array& a, const Array& b,
                                       const MatmulGradients<Output>& out = {});

/// `x` [..., K] times the transpose of `weights` [M, K], plus `bias` [M].
Array linear(const Array& x, const Array& weights, const Array& bias = {}, const Output& out = {},
             const Epilogue& epilogue = {});

/// The gradients of `linear`, given the gradient of its result. Skip the ones that are not needed.
LayerGradients<Array> linear_backward(const Array& grad, const Array& x, const Array& weights,
                                      const LayerGradients<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
