// The algebra of sizes. Each result is simplified as it is made, by collecting the terms of a
// polynomial and by the ranges of its atoms.

#include "graph/sizes/expression.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "core/checked.hpp"
#include "graph/sizes/conditions.hpp"

namespace opweave {
namespace {

using graph::identical;
using graph::key_of;
using Kind = SizeExpression::Kind;
using Range = SizeExpression::Range;
using Term = SizeExpression::Term;
using Terms = std::vector<Term>;

constexpr long double kInfinity = std::numeric_limits<long double>::infinity();
/// A longer expression is fixed to its present value. That bounds the depth of every recursion over
/// an expression, and the time that a reshape takes to evaluate it.
constexpr std::size_t kLongestText = 2000;

bool are_numbers(const Size& a, const Size& b) { return a.number() && b.number(); }
bool is_kind(const Size& size, Kind kind) {
  return size.expression() != nullptr && size.expression()->kind == kind;
}

Range range_of(const Size& size) {
  const auto number = static_cast<long double>(size.example());
  return size.number() ? Range{number, number} : size.expression()->range;
}

Range operator*(Range a, Range b) {
  const auto times = [](long double x, long double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

void join_trace(SizeExpression& expression, const Size& operand) {
  if (operand.number()) return;
  if (expression.trace != 0 && expression.trace != operand.expression()->trace)
    fail(ErrorCode::invalid_argument, "got sizes of two graphs, expected those of one");
  expression.trace = operand.expression()->trace;
}

Size finished(SizeExpression expression, std::int64_t example) {
  const bool is_too_long = expression.text.size() > kLongestText;
  Size size(example, std::make_shared<const SizeExpression>(std::move(expression)));
  if (!is_too_long) return size;
  const auto fix_all = [](std::span<const Size> parts) {
    for (const Size& part : parts) part.fix();
  };
  fix_all(size.expression()->operands);
  for (const Term& term : size.expression()->terms) fix_all(term.factors);
  return example;
}

Size atom(Kind kind, std::vector<Size> operands, Range range, std::int64_t example) {
  SizeExpression expression{kind, range};
  expression.text = text("f", static_cast<int>(kind), "(");
  for (const Size& operand : operands) {
    join_trace(expression, operand);
    expression.text += key_of(operand) + ",";
  }
  expression.text.back() = ')';
  expression.operands = std::move(operands);
  return finished(std::move(expression), example);
}

void sort(std::vector<Size>& sizes) {
  std::ranges::sort(sizes, {}, [](const Size& size) { return key_of(size); });
}

Terms terms_of(const Size& size) {
  if (size.number()) return {{size.example(), {}}};
  return is_kind(size, Kind::polynomial) ? size.expression()->terms : Terms{{1, {size}}};
}

Size polynomial(Terms terms) {
  std::map<std::string, Term> collected;
  SizeExpression expression{Kind::polynomial, {0, 0}};
  for (Term& term : terms) {
    for (const Size& factor : term.factors) join_trace(expression, factor);
    sort(term.factors);
    std::string key;
    for (const Size& factor : term.factors) key += "*" + key_of(factor);
    Term& sum = collected.try_emplace(key, 0, term.factors).first->second;
    sum.coefficient = checked_add(sum.coefficient, term.coefficient);
  }
  std::int64_t example = 0;
  for (auto& [key, term] : collected) {
    if (term.coefficient == 0) continue;
    std::int64_t value = term.coefficient;
    Range range = range_of(value);
    for (const Size& factor : term.factors) {
      value = checked_mul(value, factor.example());
      range = range * range_of(factor);
    }
    example = checked_add(example, value);
    expression.range = {expression.range.low + range.low, expression.range.high + range.high};
    expression.text += text("+", term.coefficient, key);
    expression.terms.push_back(std::move(term));
  }
  if (std::ranges::all_of(expression.terms, [](const Term& t) { return t.factors.empty(); }))
    return example;
  if (const Term& first = expression.terms[0];
      expression.terms.size() == 1 && first.coefficient == 1 && first.factors.size() == 1) {
    return first.factors[0];
  }
  return finished(std::move(expression), example);
}

std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  if (b == 0) fail(ErrorCode::invalid_argument, "the size ", a, " is divided by 0");
  if (b == -1) return checked_mul(a, b);
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Size quotient_atom(const Size& a, const Size& b) {
  const std::int64_t example = floor_div(a.example(), b.example());
  if (are_numbers(a, b)) return example;
  const bool is_natural = range_of(a).low >= 0 && range_of(b).low >= 0;
  return atom(Kind::quotient, {a, b},
              is_natural ? Range{0, range_of(a).high} : Range{-kInfinity, kInfinity}, example);
}

/// Whether `a <= b` in every run, as far as their ranges tell.
bool is_at_most(const Size& a, const Size& b) {
  if (range_of(a).high <= range_of(b).low) return true;
  return !a.number() && !b.number() && range_of(b - a).low >= 0;
}

Size extreme(Kind kind, const Size& a, const Size& b) {
  const bool least = kind == Kind::least;
  if (is_at_most(a, b)) return least ? a : b;
  if (is_at_most(b, a)) return least ? b : a;
  const auto pick = [&](auto x, auto y) { return least ? std::min(x, y) : std::max(x, y); };
  std::vector operands = {a, b};
  sort(operands);
  return atom(kind, std::move(operands),
              {pick(range_of(a).low, range_of(b).low), pick(range_of(a).high, range_of(b).high)},
              pick(a.example(), b.example()));
}

Size broadcast_atom(std::span<const Size> sizes) {
  std::vector<Size> operands;
  std::int64_t example = 1;
  for (const Size& size : sizes) {
    if (size.number() && size.example() != 1) return size;
    if (example == 1) example = size.example();
    if (size.number()) continue;
    const std::span<const Size> parts =
        is_kind(size, Kind::broadcast) ? size.expression()->operands : std::span(&size, 1);
    operands.insert(operands.end(), parts.begin(), parts.end());
  }
  sort(operands);
  const auto repeats =
      std::ranges::unique(operands, [](const Size& a, const Size& b) { return identical(a, b); });
  operands.erase(repeats.begin(), repeats.end());
  if (operands.size() < 2) return operands.empty() ? 1 : operands[0];
  return atom(Kind::broadcast, std::move(operands), {0, kInfinity}, example);
}

/// The present value of a comparison, which becomes a guard unless it is a number.
bool decide(const Size& truth) {
  const bool holds = truth.example() != 0;
  graph::require(holds ? truth : 1 - truth);
  return holds;
}

}  // namespace

std::int64_t Size::fix() const {
  if (!number()) graph::require(graph::is_zero(*this - example_));
  return example_;
}

Size operator+(const Size& a, const Size& b) {
  if (are_numbers(a, b)) return checked_add(a.example(), b.example());
  Terms terms = terms_of(a);
  std::ranges::move(terms_of(b), std::back_inserter(terms));
  return polynomial(std::move(terms));
}

Size operator*(const Size& a, const Size& b) {
  if (are_numbers(a, b)) return checked_mul(a.example(), b.example());
  Terms terms;
  for (const Term& x : terms_of(a)) {
    for (const Term& y : terms_of(b)) {
      Term& term = terms.emplace_back(checked_mul(x.coefficient, y.coefficient), x.factors);
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return polynomial(std::move(terms));
}

Size operator-(const Size& a) { return a * -1; }
Size operator-(const Size& a, const Size& b) { return a + -b; }

Size operator/(const Size& a, const Size& b) {
  if (b == 0 || are_numbers(a, b)) return floor_div(a.example(), b.example());
  if (const std::optional<Size> exact = graph::exact_quotient(a, b)) return *exact;
  if (!b.number() || b.example() < 0) return quotient_atom(a, b);
  Terms whole;
  Terms rest;
  for (Term& term : terms_of(a)) {
    const bool divides = term.coefficient % b.example() == 0;
    if (divides) term.coefficient /= b.example();
    (divides ? whole : rest).push_back(std::move(term));
  }
  return polynomial(std::move(whole)) + quotient_atom(polynomial(std::move(rest)), b);
}

Size operator%(const Size& a, const Size& b) { return a - (a / b * b); }

Size min_of(const Size& a, const Size& b) { return extreme(Kind::least, a, b); }
Size max_of(const Size& a, const Size& b) { return extreme(Kind::greatest, a, b); }

Size broadcast_of(const Size& a, const Size& b) {
  if (identical(a, b)) return a;
  const Size fit = graph::is_zero(a - b) + graph::is_zero(a - 1) + graph::is_zero(b - 1);
  if (fit.example() == 0)
    fail(ErrorCode::shape, "the sizes ", a, " and ", b, " do not broadcast together");
  graph::require(fit);
  return broadcast_atom(std::array{a, b});
}

bool operator==(const Size& a, const Size& b) {
  if (are_numbers(a, b)) return a.example() == b.example();
  return decide(graph::is_zero(a - b));
}

bool operator<(const Size& a, const Size& b) {
  if (range_of(a).high < range_of(b).low) return true;
  if (range_of(a).low >= range_of(b).high) return false;
  return decide(graph::is_negative(a - b));
}

std::string to_string(const Size& size) { return text(size.example()); }

Size Sizes::product() const {
  Size product = 1;
  for (const Size& size : sizes_) product = product * size;
  return product;
}

bool Sizes::is_symbolic() const {
  return std::ranges::any_of(sizes_, [](const Size& size) { return !size.number(); });
}

Dims Sizes::fix() const {
  for (const Size& size : sizes_) size.fix();
  return example();
}

Dims Sizes::example() const {
  Dims numbers;
  for (const Size& size : sizes_) numbers.push_back(size.example());
  return numbers;
}

std::string to_string(const Sizes& sizes) { return text("[", join(sizes), "]"); }

Sizes broadcast_of(const Sizes& a, const Sizes& b) {
  Sizes result = a.size() >= b.size() ? a : b;
  const Sizes& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    Size& size = result[result.size() - shorter.size() + i];
    size = broadcast_of(size, shorter[i]);
  }
  return result;
}

Size graph::make_symbol(std::uint64_t trace, int number, std::int64_t example,
                        bool may_be_negative) {
  return finished({.kind = Kind::symbol,
                   .range = {may_be_negative ? -kInfinity : 0, kInfinity},
                   .trace = trace,
                   .symbol = number,
                   .text = text("s", number)},
                  example);
}

Size graph::make_atom(Kind kind, std::span<const Size> operands) {
  if (kind == Kind::broadcast) return broadcast_atom(operands);
  if (operands.size() == 1 && kind == Kind::is_zero) return is_zero(operands[0]);
  if (operands.size() == 1 && kind == Kind::is_negative) return is_negative(operands[0]);
  if (operands.size() == 2 && kind == Kind::quotient) return operands[0] / operands[1];
  if (operands.size() == 2 && (kind == Kind::least || kind == Kind::greatest))
    return extreme(kind, operands[0], operands[1]);
  fail(ErrorCode::store, "a size is malformed");
}

Size graph::is_zero(const Size& size) {
  const auto [low, high] = range_of(size);
  if (low > 0 || high < 0 || size.number()) return size.example() == 0 ? 1 : 0;
  // `a - b` and `b - a` make one guard.
  return atom(Kind::is_zero, {terms_of(size).back().coefficient < 0 ? -size : size}, {0, 1},
              size.example() == 0 ? 1 : 0);
}

Size graph::is_negative(const Size& size) {
  const auto [low, high] = range_of(size);
  const std::int64_t example = size.example() < 0 ? 1 : 0;
  return low >= 0 || high < 0 ? example : atom(Kind::is_negative, {size}, {0, 1}, example);
}

std::optional<Size> graph::exact_quotient(const Size& dividend, const Size& divisor) {
  const Terms by = terms_of(divisor);
  if (by.size() != 1 || by[0].coefficient <= 0) return std::nullopt;
  Terms terms = terms_of(dividend);
  for (auto& [coefficient, factors] : terms) {
    if (coefficient % by[0].coefficient != 0) return std::nullopt;
    coefficient /= by[0].coefficient;
    for (const Size& factor : by[0].factors) {
      const auto found =
          std::ranges::find_if(factors, [&](const Size& own) { return identical(own, factor); });
      if (found == factors.end()) return std::nullopt;
      factors.erase(found);
    }
  }
  return polynomial(std::move(terms));
}

Size graph::substitute(const Size& size, std::span<const Size> symbols) {
  if (size.number()) return size;
  const SizeExpression& expression = *size.expression();
  if (expression.kind == Kind::symbol) return symbols[expression.symbol];
  if (expression.kind != Kind::polynomial) {
    std::vector<Size> operands;
    operands.reserve(expression.operands.size());
    for (const Size& operand : expression.operands)
      operands.push_back(substitute(operand, symbols));
    return make_atom(expression.kind, operands);
  }
  Size sum;
  for (const auto& [coefficient, factors] : expression.terms) {
    Size term = coefficient;
    for (const Size& factor : factors) term = term * substitute(factor, symbols);
    sum = sum + term;
  }
  return sum;
}

Sizes graph::substitute(const Sizes& sizes, std::span<const Size> symbols) {
  Sizes result = sizes;
  for (Size& size : result) size = substitute(size, symbols);
  return result;
}

std::string graph::key_of(const Size& size) {
  return size.number() ? std::to_string(size.example()) : size.expression()->text;
}

std::string graph::key_of(const Sizes& sizes) {
  std::string key = "[";
  for (const Size& size : sizes) key += key_of(size) + ",";
  return key + "]";
}

bool graph::identical(const Size& a, const Size& b) {
  if (a.number() || b.number()) return a.number() == b.number();
  return a.expression()->text == b.expression()->text;
}

bool graph::identical(const Sizes& a, const Sizes& b) {
  return std::ranges::equal(a, b, [](const Size& x, const Size& y) { return identical(x, y); });
}

namespace {

bool is_likely_equal(const Size& a, const Size& b) {
  return a.example() == b.example() &&
         (a.example() > 1 || a.number().has_value() == b.number().has_value());
}

}  // namespace

bool graph::same(const Size& a, const Size& b) { return is_likely_equal(a, b) && a == b; }

bool graph::same(const Sizes& a, const Sizes& b) {
  return std::ranges::equal(a, b, is_likely_equal) && a == b;
}

}  // namespace opweave
