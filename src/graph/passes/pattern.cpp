#include "graph/passes/pattern.hpp"

#include <algorithm>
#include <cmath>

namespace opweave::graph::patterns {
namespace {

/// How far, relatively, a number may be from what an exporter wrote for it.
double tolerance_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::bf16 ? 0x1p-8 : 0x1p-11;
  return dtype == DType::f32 ? 0x1p-21 : 0x1p-50;
}

bool is_own(const Rewriter& r, ValueId value, const Match& found) {
  return value == found.root || r.uses(value) == 1;
}

/// Matches each value against the pattern at its position. Leaves `found` as it was unless all
/// match.
bool fit_in_order(const Rewriter& r, std::span<const Pattern> patterns,
                  std::span<const ValueId> values, Match& found) {
  Match trial = found;
  const auto fits = [&](const Pattern& pattern, ValueId value) { return pattern(r, value, trial); };
  if (!std::ranges::equal(patterns, values, fits)) return false;
  found = std::move(trial);
  return true;
}

bool fit_in_any_order(const Rewriter& r, std::span<const Pattern> patterns,
                      std::vector<ValueId> values, Match& found) {
  std::ranges::sort(values);
  do {
    if (fit_in_order(r, patterns, values, found)) return true;
  } while (std::ranges::next_permutation(values).found);
  return false;
}

}  // namespace

double Factor::read(Rewriter& r) const {
  const double value = r.scalar(constant).value();
  return divides ? 1 / value : value;
}

bool Match::numbers_agree(Rewriter& r) const {
  return std::ranges::all_of(numbers, [&](const auto& item) {
    const auto& [factor, expected] = item;
    return std::abs(factor.read(r) - expected) <=
           std::abs(expected) * tolerance_of(r.type(factor.constant).dtype);
  });
}

std::optional<Match> match(const Rewriter& r, const Pattern& pattern, ValueId value) {
  Match found{.root = value};
  if (!is_floating(r.type(value).dtype) || r.is_constant(value) || !pattern(r, value, found))
    return std::nullopt;
  return found;
}

Pattern variable(char name, Pattern pattern) {
  return [name, pattern = std::move(pattern)](const Rewriter& r, ValueId value, Match& found) {
    return (!pattern || pattern(r, value, found)) &&
           found.variables.try_emplace(name, value).first->second == value;
  };
}

Pattern scalar() {
  return [](const Rewriter& r, ValueId value, Match&) { return is_scalar(r, value); };
}

Pattern number(double value) {
  return [value](const Rewriter& r, ValueId constant, Match& found) {
    found.numbers.emplace_back(Factor{constant}, value);
    return is_scalar(r, constant);
  };
}

Pattern call(std::string_view op, std::vector<Pattern> operands) {
  return [op, operands = std::move(operands)](const Rewriter& r, ValueId value, Match& found) {
    const Node* const node = r.made_by(value, op);
    if (node == nullptr || !is_own(r, value, found)) return false;
    return op == "add" || op == "mul" ? fit_in_any_order(r, operands, node->inputs, found)
                                      : fit_in_order(r, operands, node->inputs, found);
  };
}

Pattern times(double coefficient, std::vector<Pattern> factors) {
  return
      [coefficient, factors = std::move(factors)](const Rewriter& r, ValueId value, Match& found) {
        std::optional<Factor> factor;
        std::vector<ValueId> terms = {value};
        for (std::size_t i = 0; i < terms.size() && terms.size() <= factors.size();) {
          const bool own = is_own(r, terms[i], found);
          if (const auto scaled = as_scaled(r, terms[i]); own && scaled) {
            if (factor) return false;
            terms[i] = scaled->first;
            factor = scaled->second;
          } else if (const Node* product = r.made_by(terms[i], "mul"); own && product != nullptr) {
            terms[i] = product->inputs[0];
            terms.push_back(product->inputs[1]);
          } else {
            ++i;
          }
        }
        if (!factor || terms.size() != factors.size()) return false;
        found.numbers.emplace_back(*factor, coefficient);
        return fit_in_any_order(r, factors, terms, found);
      };
}

Pattern one_of(std::vector<Pattern> alternatives) {
  return [alternatives = std::move(alternatives)](const Rewriter& r, ValueId value, Match& found) {
    return std::ranges::any_of(alternatives, [&](const Pattern& pattern) {
      return fit_in_order(r, {&pattern, 1}, {&value, 1}, found);
    });
  };
}

bool runs_along(const Sizes& operand, const Sizes& result, int axis) {
  const int own = axis - (result.size() - operand.size());
  return operand.size() <= result.size() && own >= 0 &&
         identical(operand.product(), operand[own]) && same(operand[own], result[axis]);
}

bool is_scalar(const Rewriter& r, ValueId value) {
  return value != kNone && r.is_constant(value) && r.is_single(value);
}

std::optional<std::pair<ValueId, Factor>> as_scaled(const Rewriter& r, ValueId value) {
  const Node* const quotient = r.made_by(value, "div");
  const Node* const node = quotient != nullptr ? quotient : r.made_by(value, "mul");
  if (node == nullptr) return std::nullopt;
  const int side = quotient != nullptr || is_scalar(r, node->inputs[1]) ? 1 : 0;
  const ValueId other = node->inputs[1 - side];
  if (!is_scalar(r, node->inputs[side]) || !same(r.type(other), r.type(value))) return std::nullopt;
  return std::pair(other, Factor{node->inputs[side], quotient != nullptr});
}

}  // namespace opweave::graph::patterns
