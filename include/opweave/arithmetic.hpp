#pragma once

#include <utility>

#include "opweave/ops/elementwise.hpp"

#pragma GCC visibility push(default)

/// C++'s operators on arrays, and numbers as operands: `2 * x + y`, `maximum(x, 0)`. Each is one
/// call of a function in ops/elementwise.hpp, and has its rules. A number takes the dtype of the
/// array beside it.
namespace opweave {

/// The bool array that a comparison gives. As a condition an Array says whether it exists, which
/// would make `if (x == 0)` always true, so that does not compile. Write `(x == 0).item<bool>()`.
class BoolArray : public Array {
 public:
  explicit BoolArray(Array array) : Array(std::move(array)) {}
  explicit operator bool() const = delete;
};

#define OPWEAVE_WITH_NUMBERS(function)                              \
  Array function(const Array& a, Scalar b, const Output& out = {}); \
  Array function(Scalar a, const Array& b, const Output& out = {});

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

Array where(const Array& condition, const Array& a, Scalar b, const Output& out = {});
Array where(const Array& condition, Scalar a, const Array& b, const Output& out = {});
// NOLINTBEGIN(bugprone-macro-parentheses): `Result` is a type.
#define OPWEAVE_BINARY(Result, symbol, function)                                                   \
  inline Result operator symbol(const Array& a, const Array& b) { return Result(function(a, b)); } \
  inline Result operator symbol(const Array& a, Scalar b) { return Result(function(a, b)); }       \
  inline Result operator symbol(Scalar a, const Array& b) { return Result(function(a, b)); }
// NOLINTEND(bugprone-macro-parentheses)
/// As for C++'s numbers, `/` truncates an integer quotient, and `%` has the sign of its left side.
OPWEAVE_BINARY(Array, +, add)
OPWEAVE_BINARY(Array, -, sub)
OPWEAVE_BINARY(Array, *, mul)
OPWEAVE_BINARY(Array, /, div)
OPWEAVE_BINARY(Array, %, fmod)
OPWEAVE_BINARY(Array, &, bitwise_and)
OPWEAVE_BINARY(Array, |, bitwise_or)
OPWEAVE_BINARY(Array, ^, bitwise_xor)
OPWEAVE_BINARY(BoolArray, ==, equal)
OPWEAVE_BINARY(BoolArray, !=, not_equal)
OPWEAVE_BINARY(BoolArray, <, less)
OPWEAVE_BINARY(BoolArray, <=, less_equal)
OPWEAVE_BINARY(BoolArray, >, greater)
OPWEAVE_BINARY(BoolArray, >=, greater_equal)

#define OPWEAVE_IN_PLACE(symbol, function)                                                 \
  inline void operator symbol(const Array& a, const Array& b) { function(a, b, into(a)); } \
  inline void operator symbol(const Array& a, Scalar b) { function(a, b, into(a)); }

/// These write the elements of the left side, so every handle and view of it sees the change.
OPWEAVE_IN_PLACE(+=, add)
OPWEAVE_IN_PLACE(-=, sub)
OPWEAVE_IN_PLACE(*=, mul)
OPWEAVE_IN_PLACE(/=, div)
OPWEAVE_IN_PLACE(%=, fmod)
OPWEAVE_IN_PLACE(&=, bitwise_and)
OPWEAVE_IN_PLACE(|=, bitwise_or)
OPWEAVE_IN_PLACE(^=, bitwise_xor)

#undef OPWEAVE_WITH_NUMBERS
#undef OPWEAVE_BINARY
#undef OPWEAVE_IN_PLACE

inline Array operator-(const Array& x) { return neg(x); }
inline Array operator~(const Array& x) { return bitwise_not(x); }

/// Comparisons combine into another BoolArray: `(x > 0) & (x < 1)`.
inline BoolArray operator~(const BoolArray& x) { return BoolArray(logical_not(x)); }
inline BoolArray operator&(const BoolArray& a, const BoolArray& b) {
  return BoolArray(logical_and(a, b));
}
inline BoolArray operator|(const BoolArray& a, const BoolArray& b) {
  return BoolArray(logical_or(a, b));
}
inline BoolArray operator^(const BoolArray& a, const BoolArray& b) {
  return BoolArray(logical_xor(a, b));
}

}  // namespace opweave

#pragma GCC visibility pop
