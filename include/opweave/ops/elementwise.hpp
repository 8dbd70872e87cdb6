#pragma once

#include <span>

#include "opweave/ops/unary.hpp"
#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Operands have one dtype and broadcast as in NumPy. Integer arithmetic wraps around. A result has
/// the layout of the first input that has its shape.
namespace opweave {

/// For bool, `add` is "or", `mul` is "and", and `sub` is an error.
Array add(const Array& a, const Array& b, const Output& out = {});
Array sub(const Array& a, const Array& b, const Output& out = {});
Array mul(const Array& a, const Array& b, const Output& out = {});

/// The sum of one or more arrays, from left to right. Half types are rounded once.
Array add_n(std::span<const Array> arrays, const Output& out = {});

/// `a / b`. An integer quotient is truncated, and is 0 where `b` is 0.
Array div(const Array& a, const Array& b, const Output& out = {});

/// The remainder of a division: `fmod` has the sign of `a`, and `remainder` that of `b`, as
/// Python's `%` does. For integers both are 0 where `b` is 0.
Array fmod(const Array& a, const Array& b, const Output& out = {});
Array remainder(const Array& a, const Array& b, const Output& out = {});

/// `a` to the power `b`, as in C. A negative power of an integer other than 1 and -1 is 0.
Array pow(const Array& a, const Array& b, const Output& out = {});

/// The angle of the point whose y is `a` and whose x is `b`, in radians from -pi to pi. It takes
/// floats only, and treats zeros and infinities as the C library does.
Array atan2(const Array& a, const Array& b, const Output& out = {});

/// NaN if either is NaN.
Array minimum(const Array& a, const Array& b, const Output& out = {});
Array maximum(const Array& a, const Array& b, const Output& out = {});

/// `x > 0 ? x : weights * x`, for floats. The weights broadcast to `x`: [C, 1, 1] has one for each
/// channel of an image.
Array prelu(const Array& x, const Array& weights, const Output& out = {});

/// `condition ? a : b`, for a bool condition.
Array where(const Array& condition, const Array& a, const Array& b, const Output& out = {});

/// These give bool. Only `not_equal` is true of NaN.
Array equal(const Array& a, const Array& b, const Output& out = {});
Array not_equal(const Array& a, const Array& b, const Output& out = {});
Array less(const Array& a, const Array& b, const Output& out = {});
Array less_equal(const Array& a, const Array& b, const Output& out = {});
Array greater(const Array& a, const Array& b, const Output& out = {});
Array greater_equal(const Array& a, const Array& b, const Output& out = {});

/// These give bool. Anything but zero is true.
Array logical_and(const Array& a, const Array& b, const Output& out = {});
Array logical_or(const Array& a, const Array& b, const Output& out = {});
Array logical_xor(const Array& a, const Array& b, const Output& out = {});

/// These take integers and bool only.
Array bitwise_and(const Array& a, const Array& b, const Output& out = {});
Array bitwise_or(const Array& a, const Array& b, const Output& out = {});
Array bitwise_xor(const Array& a, const Array& b, const Output& out = {});

struct CastOptions {
  DType dtype = DType::f32;
};

/// The elements of `x` in another dtype, converted as `copy` converts them.
Array cast(const Array& x, const CastOptions& options, const Output& out = {});

/// One T for the gradient of each operand. A gradient has its operand's shape: it is summed over
/// the axes along which the operand was broadcast. Skip the ones that are not needed.
template <class T>
struct BinaryGradients {
  T a = {};
  T b = {};
};

BinaryGradients<Array> add_backward(const Array& grad, const Shape& a_shape, const Shape& b_shape,
                                    const BinaryGradients<Output>& out = {});
BinaryGradients<Array> sub_backward(const Array& grad, const Shape& a_shape, const Shape& b_shape,
                                    const BinaryGradients<Output>& out = {});
BinaryGradients<Array> where_backward(const Array& grad, const Array& condition,
                                      const Shape& a_shape, const Shape& b_shape,
                                      const BinaryGradients<Output>& out = {});

BinaryGradients<Array> mul_backward(const Array& grad, const Array& a, const Array& b,
                                    const BinaryGradients<Output>& out = {});
BinaryGradients<Array> div_backward(const Array& grad, const Array& a, const Array& b,
                                    const BinaryGradients<Output>& out = {});
BinaryGradients<Array> fmod_backward(const Array& grad, const Array& a, const Array& b,
                                     const BinaryGradients<Output>& out = {});
BinaryGradients<Array> remainder_backward(const Array& grad, const Array& a, const Array& b,
                                          const BinaryGradients<Output>& out = {});
BinaryGradients<Array> pow_backward(const Array& grad, const Array& a, const Array& b,
                                    const BinaryGradients<Output>& out = {});

/// Both gradients are 0 where `a` and `b` are both 0.
BinaryGradients<Array> atan2_backward(const Array& grad, const Array& a, const Array& b,
                                      const BinaryGradients<Output>& out = {});

/// Equal operands share the gradient evenly.
BinaryGradients<Array> minimum_backward(const Array& grad, const Array& a, const Array& b,
                                        const BinaryGradients<Output>& out = {});
BinaryGradients<Array> maximum_backward(const Array& grad, const Array& a, const Array& b,
                                        const BinaryGradients<Output>& out = {});

/// `a` is the gradient of `x`, and `b` that of the weights.
BinaryGradients<Array> prelu_backward(const Array& grad, const Array& x, const Array& weights,
                                      const BinaryGradients<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
