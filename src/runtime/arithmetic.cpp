// The elementwise functions that take a C++ number in place of an array.

#include "opweave/arithmetic.hpp"

#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

/// The number as an operand of `function`, with the dtype and device of `array`.
Array beside(const Array& array, Scalar number, std::string_view function) {
  if (!array) fail(ErrorCode::invalid_argument, function, ": got no array beside the number");
  try {
    return Array::scalar(number, array.dtype(), array.device());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::dtype) throw;
    fail(error.code(), function, ": ", error.what());
  }
}

}  // namespace

#define OPWEAVE_WITH_NUMBERS(function)                          \
  Array function(const Array& a, Scalar b, const Output& out) { \
    return function(a, beside(a, b, #function), out);           \
  }                                                             \
  Array function(Scalar a, const Array& b, const Output& out) { \
    return function(beside(b, a, #function), b, out);           \
  }

OPWEAVE_WITH_NUMBERS(add)
OPWEAVE_WITH_NUMBERS(sub)
OPWEAVE_WITH_NUMBERS(mul)
OPWEAVE_WITH_NUMBERS(div)
OPWEAVE_WITH_NUMBERS(fmod)
OPWEAVE_WITH_NUMBERS(remainder)
OPWEAVE_WITH_NUMBERS(pow)
OPWEAVE_WITH_NUMBERS(atan2)
OPWEAVE_WITH_NUMBERS(minimum)
OPWEAVE_WITH_NUMBERS(maximum)
OPWEAVE_WITH_NUMBERS(equal)
OPWEAVE_WITH_NUMBERS(not_equal)
OPWEAVE_WITH_NUMBERS(less)
OPWEAVE_WITH_NUMBERS(less_equal)
OPWEAVE_WITH_NUMBERS(greater)
OPWEAVE_WITH_NUMBERS(greater_equal)
OPWEAVE_WITH_NUMBERS(bitwise_and)
OPWEAVE_WITH_NUMBERS(bitwise_or)
OPWEAVE_WITH_NUMBERS(bitwise_xor)

Array where(const Array& condition, const Array& a, Scalar b, const Output& out) {
  return where(condition, a, beside(a, b, "where"), out);
}

Array where(const Array& condition, Scalar a, const Array& b, const Output& out) {
  return where(condition, beside(b, a, "where"), b, out);
}

}  // namespace opweave
