#pragma once

#include "opweave/extend/expect.hpp"

namespace opweave {

/// The dtypes that an elementwise operator takes. Its result has the operands' dtype, except that
/// of a predicate, which is bool.
enum class Operands : std::uint8_t { floats, numbers, bits, any, predicate };

inline bool may_give_floats(Operands operands) {
  return operands != Operands::bits && operands != Operands::predicate;
}

/// Checks an input's dtype and gives the result's.
inline DType expect_operands(const Problem& problem, int input, Operands operands) {
  const DType dtype = problem.input(input).dtype();
  const Expect expect(problem, input);
  if (operands == Operands::floats) expect.floating();
  if (operands == Operands::numbers && dtype == DType::boolean) expect.wrong_dtype("a number type");
  if (operands == Operands::bits && is_floating(dtype)) expect.wrong_dtype("an integer or bool");
  return operands == Operands::predicate ? DType::boolean : dtype;
}

}  // namespace opweave
