#pragma once

#include <map>

#include "graph/passes/rewriter.hpp"

/// Formulas to look for in a Rewriter's old function:
///
///     const Pattern swish = call("mul", {variable('x'), call("sigmoid", {variable('x')})});
///     if (auto found = match(r, swish, value); found && found->numbers_agree(r))
///       r.replace(value, silu(r[(*found)['x']]));
///
/// Matching looks only at structure. The constants are compared in a separate step, since a weight
/// that was read can no longer be refitted. Each call inside a formula must have no other use.
namespace opweave::graph::patterns {

/// A constant of one element that multiplies or divides.
struct Factor {
  double read(Rewriter& r) const;

  ValueId constant = kNone;
  bool divides = false;
};

struct Match {
  ValueId operator[](char name) const { return variables.at(name); }
  /// Whether each matched constant equals the pattern's number, within its dtype's rounding. It
  /// stops reading constants at the first that differs.
  bool numbers_agree(Rewriter& r) const;

  ValueId root = kNone;
  std::map<char, ValueId> variables = {};
  std::vector<std::pair<Factor, double>> numbers = {};
};

using Pattern = std::function<bool(const Rewriter&, ValueId, Match&)>;

std::optional<Match> match(const Rewriter& r, const Pattern& pattern, ValueId value);

/// Any value that fits `pattern`, and the same one wherever the name occurs.
Pattern variable(char name, Pattern pattern = {});
/// A constant of one element, with any value or with this one.
Pattern scalar();
Pattern number(double value);
/// The operands of "add" and "mul" may come in either order.
Pattern call(std::string_view op, std::vector<Pattern> operands);
/// The product of a number and these, in any order and grouping. A divisor may stand for the
/// number.
Pattern times(double coefficient, std::vector<Pattern> factors);
/// The first of the alternatives that matches.
Pattern one_of(std::vector<Pattern> alternatives);

bool is_scalar(const Rewriter& r, ValueId value);
/// Whether `operand` has one value for each position on this axis of `result`, and no other axes.
bool runs_along(const Sizes& operand, const Sizes& result, int axis);

/// The other operand and the factor, if `value` multiplies or divides by a scalar.
std::optional<std::pair<ValueId, Factor>> as_scaled(const Rewriter& r, ValueId value);

}  // namespace opweave::graph::patterns
