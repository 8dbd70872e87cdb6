#include <algorithm>
#include <cmath>
#include <functional>

#include "backends/reference/elementwise/formula.hpp"
#include "backends/reference/elementwise/program.hpp"

namespace opweave::reference {
namespace {

using Integer = std::int64_t;

Integer quotient(Integer a, Integer b) {
  if (b == -1) return -a;
  return b == 0 ? 0 : a / b;
}

double truncated_rest(double a, double b) { return std::fmod(a, b); }
Integer truncated_rest(Integer a, Integer b) { return b == 0 ? 0 : a - (quotient(a, b) * b); }

template <class T>
T floored_rest(T a, T b) {
  const T rest = truncated_rest(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double truncated_quotient(double a, double b) {
  return std::isfinite(a / b) ? std::round((a - std::fmod(a, b)) / b) : a / b;
}

double floored_quotient(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  return std::round((a - rest) / b) - (rest != floored_rest(a, b) ? 1 : 0);
}

Integer power(Integer a, Integer b) {
  if (b < 0) return a == 1 || a == -1 ? power(a, b & 1) : 0;
  return b == 0 ? 1 : power(a * a, b / 2) * (b % 2 == 1 ? a : 1);
}

/// What `a` gets of the gradient of maximum(a, b).
double share(double grad, double a, double b) {
  if (a == b) return grad / 2;
  return a < b ? 0 : grad;
}

/// The derivative of atan2(y, x) by `y`.
double angle_slope(double y, double x) { return x == 0 && y == 0 ? 0 : x / ((x * x) + (y * y)); }

template <class T>
T sum(const Call<T>& call, const T* values) {
  T total = values[0];
  for (std::size_t i = 1; i < call.in.size(); ++i) total += values[i];
  return total;
}

std::vector<Formulas> forward() {
  return {
      on_numbers("add", std::plus()),
      on_numbers("sub", std::minus()),
      on_numbers("mul", std::multiplies()),
      on_numbers("div", std::divides(), [](Integer a, Integer b) { return quotient(a, b); }),
      on_numbers("fmod", [](auto a, auto b) { return truncated_rest(a, b); }),
      on_numbers("remainder", [](auto a, auto b) { return floored_rest(a, b); }),
      on_numbers(
          "pow", [](double a, double b) { return std::pow(a, b); },
          [](Integer a, Integer b) { return power(a, b); }),
      on_floats("atan2", [](double a, double b) { return std::atan2(a, b); }),
      on_numbers("minimum", [](auto a, auto b) { return std::isnan(b) ? b : std::min(a, b); }),
      on_numbers("maximum", [](auto a, auto b) { return std::isnan(b) ? b : std::max(a, b); }),
      on_floats("prelu", [](double x, double w) { return x > 0 ? x : w * x; }),
      on_numbers("where", [](auto condition, auto a, auto b) { return condition != 0 ? a : b; }),
      on_numbers("equal", std::equal_to()),
      on_numbers("not_equal", std::not_equal_to()),
      on_numbers("less", [](auto a, auto b) { return a < b; }),
      on_numbers("less_equal", [](auto a, auto b) { return a <= b; }),
      on_numbers("greater", [](auto a, auto b) { return a > b; }),
      on_numbers("greater_equal", [](auto a, auto b) { return a >= b; }),
      on_numbers("logical_and", [](auto a, auto b) { return a != 0 && b != 0; }),
      on_numbers("logical_or", [](auto a, auto b) { return a != 0 || b != 0; }),
      on_numbers("logical_xor", [](auto a, auto b) { return (a != 0) != (b != 0); }),
      on_integers("bitwise_and", std::bit_and()),
      on_integers("bitwise_or", std::bit_or()),
      on_integers("bitwise_xor", std::bit_xor()),
      on_numbers("cast", [](auto x) { return x; }),
      {"add_n", {sum<double>}, sum<Integer>},
  };
}

std::vector<Formulas> backward() {
  const auto passed = [](double g) { return g; };
  return {
      on_floats("add_backward", passed, passed),
      on_floats("sub_backward", passed, std::negate()),
      on_floats(
          "mul_backward", [](double g, double, double b) { return g * b; },
          [](double g, double a) { return g * a; }),
      on_floats(
          "div_backward", [](double g, double, double b) { return g / b; },
          [](double g, double a, double b) { return -g * (a / b / b); }),
      on_floats("fmod_backward", passed,
                [](double g, double a, double b) { return -g * truncated_quotient(a, b); }),
      on_floats("remainder_backward", passed,
                [](double g, double a, double b) { return -g * floored_quotient(a, b); }),
      on_floats(
          "pow_backward",
          [](double g, double a, double b) { return b == 0 ? 0 : g * b * std::pow(a, b - 1); },
          [](double g, double a, double b) {
            return g * (a == 0 && b >= 0 ? 0 : std::pow(a, b) * std::log(a));
          }),
      on_floats(
          "atan2_backward", [](double g, double a, double b) { return g * angle_slope(a, b); },
          [](double g, double a, double b) { return -g * angle_slope(b, a); }),
      on_floats(
          "minimum_backward", [](double g, double a, double b) { return share(g, -a, -b); },
          [](double g, double a, double b) { return share(g, -b, -a); }),
      on_floats(
          "maximum_backward", [](double g, double a, double b) { return share(g, a, b); },
          [](double g, double a, double b) { return share(g, b, a); }),
      on_floats(
          "prelu_backward", [](double g, double x, double w) { return x > 0 ? g : g * w; },
          [](double g, double x) { return x > 0 ? 0 : g * x; }),
      on_floats(
          "where_backward", [](double g, double condition) { return condition != 0 ? g : 0; },
          [](double g, double condition) { return condition != 0 ? 0 : g; }),
  };
}

}  // namespace

std::vector<Formulas> binary_formulas() {
  std::vector<Formulas> all = forward();
  std::ranges::move(backward(), std::back_inserter(all));
  return all;
}

void add_elementwise_kernels(std::vector<Kernel>& kernels) {
  std::ranges::transform(binary_formulas(), std::back_inserter(kernels), kernel_of);
  kernels.push_back(program_kernel());
}

}  // namespace opweave::reference
