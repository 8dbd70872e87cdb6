#pragma once

#include <initializer_list>

#include "opweave/extend/problem.hpp"
#include "opweave/extend/text.hpp"

#pragma GCC visibility push(default)

/// Checks for OpDef::infer. Their errors name the operator, the operand, what came and what was
/// expected.
namespace opweave {

/// Checks on one input, which pass if it is absent: `Expect(problem, 0).floating().rank(3, 5)`.
class Expect {
 public:
  Expect(const Problem& problem, int input) : problem_(problem), input_(input) {}

  const Expect& floating() const;
  const Expect& dtype(std::initializer_list<DType> allowed) const;
  const Expect& dtype_of(int other) const;
  /// The input is a parameter, such as a scale, for input `other`. It must have that input's dtype,
  /// or may be f32 if that is a half type.
  const Expect& parameter_of(int other) const;
  const Expect& rank(int least, int most = kMaxRank) const;
  const Expect& shape(const Shape& expected) const;
  const Expect& broadcasts_to(const Shape& target) const;

  /// Fails with "<op>: <input> has shape <shape>, expected <expected>".
  template <class... Parts>
  [[noreturn]] void wrong_shape(const Parts&... expected) const {
    mismatch(ErrorCode::shape, text(expected...));
  }
  template <class... Parts>
  [[noreturn]] void wrong_dtype(const Parts&... expected) const {
    mismatch(ErrorCode::dtype, text(expected...));
  }

 private:
  [[noreturn]] void mismatch(ErrorCode code, const std::string& expected) const;

  const Problem& problem_;
  int input_;
};

/// Unless `valid`, fails with "<op>: <name> is <value>, expected <expected>".
void expect_option(std::string_view op, bool valid, std::string_view name, const Value& value,
                   std::string_view expected);

/// `axis` counted from the front, after checking it against `rank`.
int expect_axis(std::string_view op, std::int64_t axis, int rank);

/// The shape that the operator's inputs broadcast to, as in NumPy.
Shape broadcast_inputs(const Problem& problem);

}  // namespace opweave

#pragma GCC visibility pop
