#pragma once

#include <type_traits>

#include "backends/reference/tensor.hpp"

/// Elementwise kernels from lambdas that take one value of each input, after the options if the
/// kernel names their type.
namespace opweave::reference {

template <class T>
using Formula = T (*)(const Call<T>& call, const T* values);

/// An operator's formulas: one for each output on floats, and one on integers if it takes those.
struct Formulas {
  std::string op;
  std::vector<Formula<double>> real;
  Formula<std::int64_t> exact = nullptr;
};

std::vector<Formulas> binary_formulas();
std::vector<Formulas> unary_formulas();

/// Runs the formulas over the shape that the inputs broadcast to. A smaller output gets sums over
/// the axes along which it broadcasts.
Kernel kernel_of(const Formulas& formulas);

template <class Function, class T, class Options = void>
T evaluate(const Call<T>& call, const T* v) {
  const auto with = [v]<class... First>(const First&... first) -> T {
    if constexpr (std::is_invocable_v<Function, First..., T>) {
      return Function()(first..., v[0]);
    } else if constexpr (std::is_invocable_v<Function, First..., T, T>) {
      return Function()(first..., v[0], v[1]);
    } else {
      return Function()(first..., v[0], v[1], v[2]);
    }
  };
  if constexpr (std::is_void_v<Options>) {
    return with();
  } else {
    return with(call.options.template as<Options>());
  }
}

template <class Options = void, class... Functions>
Formulas on_floats(const std::string& op, Functions...) {
  return {op, {evaluate<Functions, double, Options>...}};
}

template <class Function>
Formulas on_integers(const std::string& op, Function) {
  return {op, {}, evaluate<Function, std::int64_t>};
}

/// With one function, it serves both floats and integers.
template <class OnFloats, class OnIntegers = OnFloats>
Formulas on_numbers(const std::string& op, OnFloats, OnIntegers = {}) {
  return {op, {evaluate<OnFloats, double>}, evaluate<OnIntegers, std::int64_t>};
}

}  // namespace opweave::reference
