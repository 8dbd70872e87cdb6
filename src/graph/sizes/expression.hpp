#pragma once

#include <span>
#include <string>
#include <vector>

#include "opweave/size.hpp"

namespace opweave {

/// What a symbolic Size stands for: an atom, or a polynomial over atoms. Expressions are kept in a
/// canonical form, so that `(n * 12 * 32) / 32` and `12 * n` are one expression.
struct SizeExpression {
  enum class Kind : std::uint8_t {
    symbol,
    polynomial,
    quotient,     ///< Of its two operands, rounded down.
    least,        ///< Of its two operands.
    greatest,     ///< Of its two operands.
    broadcast,    ///< The first of its operands that is not 1, or else 1.
    is_zero,      ///< 1 if its operand is, and otherwise 0.
    is_negative,  ///< Likewise.
  };
  /// A coefficient times some atoms.
  struct Term {
    std::int64_t coefficient;
    std::vector<Size> factors;
  };
  /// Bounds that hold in every run. Either may be infinite.
  struct Range {
    long double low;
    long double high;
  };

  Kind kind;
  Range range;
  /// Identifies the trace whose symbols these are.
  std::uint64_t trace = 0;
  int symbol = 0;
  std::vector<Size> operands = {};
  std::vector<Term> terms = {};
  /// The expression written out. Equal expressions have equal texts.
  std::string text = {};
};

}  // namespace opweave

namespace opweave::graph {

Size make_symbol(std::uint64_t trace, int number, std::int64_t example, bool may_be_negative);
/// The atom of this kind, or something simpler that equals it. Throws for the wrong operands.
Size make_atom(SizeExpression::Kind kind, std::span<const Size> operands);

/// Comparisons as sizes that are 1 or 0. They record no guard.
Size is_zero(const Size& size);
Size is_negative(const Size& size);

/// The quotient, if the divisor is one term that divides each term of the dividend.
std::optional<Size> exact_quotient(const Size& dividend, const Size& divisor);

/// The size with each symbol replaced by its entry in `symbols`. With numbers there, it is a
/// number.
Size substitute(const Size& size, std::span<const Size> symbols);
Sizes substitute(const Sizes& sizes, std::span<const Size> symbols);

/// A text that is equal for two sizes exactly if they are identical.
std::string key_of(const Size& size);
std::string key_of(const Sizes& sizes);

/// Whether the two are one number or one expression, and so equal in every run. It records no
/// guard.
bool identical(const Size& a, const Size& b);
bool identical(const Sizes& a, const Sizes& b);

/// Equality for a rewrite that needs it. True is recorded as a guard if need be. False records
/// nothing, and means only "not known to be equal". A symbolic size that merely happens to be 0 or
/// 1 now is not the same as that number, since the next run would fail such a guard.
bool same(const Size& a, const Size& b);
bool same(const Sizes& a, const Sizes& b);

}  // namespace opweave::graph
