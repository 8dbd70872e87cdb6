#pragma once

#include <initializer_list>
#include <span>

#include "opweave/ops/conv.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/movement.hpp"

#pragma GCC visibility push(default)

/// Shorter ways to write arrays and calls.
namespace opweave {
namespace detail {

template <class T>
using List = std::initializer_list<T>;

/// Throws unless a nested list has as many items as the first one at its depth.
void expect_list_size(std::int64_t size, std::int64_t expected);

template <class T>
void measure_list(const T&, Shape&) {}
template <class T>
void measure_list(List<T> list, Shape& shape) {
  shape.push_back(std::ssize(list));
  if (list.size() > 0) measure_list(*list.begin(), shape);
}

template <class T>
void flatten_list(T value, const std::int64_t*, T*& next) {
  *next++ = value;
}
template <class Item, class T>
void flatten_list(List<Item> list, const std::int64_t* sizes, T*& next) {
  expect_list_size(std::ssize(list), *sizes);
  for (const Item& item : list) flatten_list(item, sizes + 1, next);
}

template <class T, class Item>
Array array_from_list(List<Item> list) {
  Shape shape;
  measure_list(list, shape);
  Array result = Array::empty({dtype_of<T>(), shape});
  T* next = reinterpret_cast<T*>(result.mutable_data());
  flatten_list(list, shape.begin(), next);
  return result;
}

}  // namespace detail

/// A row-major array on the CPU from lists nested up to four deep: `array({{1.f, 2.f},
/// {3.f, 4.f}})`. The dtype is that of the numbers' C++ type. Lists at one depth must have one
/// length.
template <class T>
Array array(detail::List<T> values) {
  return detail::array_from_list<T>(values);
}
template <class T>
Array array(detail::List<detail::List<T>> values) {
  return detail::array_from_list<T>(values);
}
template <class T>
Array array(detail::List<detail::List<detail::List<T>>> values) {
  return detail::array_from_list<T>(values);
}
template <class T>
Array array(detail::List<detail::List<detail::List<detail::List<T>>>> values) {
  return detail::array_from_list<T>(values);
}

// Operators that take a list of arrays also take it in braces: `concat({a, b})`.

inline Array add_n(std::initializer_list<Array> arrays, const Output& out = {}) {
  return add_n(std::span(arrays), out);
}
inline Array concat(std::initializer_list<Array> arrays, const ConcatOptions& options = {},
                    const Output& out = {}) {
  return concat(std::span(arrays), options, out);
}
inline Array index(const Array& x, std::initializer_list<Array> indices,
                   const IndexOptions& options = {}, const Output& out = {}) {
  return index(x, std::span(indices), options, out);
}
inline Array index_put(const Array& x, const Array& source, std::initializer_list<Array> indices,
                       const ScatterOptions& options = {}, const Output& out = {}) {
  return index_put(x, source, std::span(indices), options, out);
}

// Layers without their bias or their destination: `conv(x, w, {.padding = 1}, Epilogue().relu())`.
// They are templates so that a call with `{}`, which fits several forms, takes the full one.

template <class = void>
Array conv(const Array& x, const Array& weights, const ConvOptions& options, const Output& out = {},
           const Epilogue& epilogue = {}) {
  return conv(x, weights, Array(), options, out, epilogue);
}
template <class = void>
Array conv(const Array& x, const Array& weights, const ConvOptions& options,
           const Epilogue& epilogue) {
  return conv(x, weights, Array(), options, Output(), epilogue);
}
template <class = void>
Array conv(const Array& x, const Array& weights, const Array& bias, const ConvOptions& options,
           const Epilogue& epilogue) {
  return conv(x, weights, bias, options, Output(), epilogue);
}

template <class = void>
Array conv_transpose(const Array& x, const Array& weights, const ConvTransposeOptions& options,
                     const Output& out = {}, const Epilogue& epilogue = {}) {
  return conv_transpose(x, weights, Array(), options, out, epilogue);
}
template <class = void>
Array conv_transpose(const Array& x, const Array& weights, const ConvTransposeOptions& options,
                     const Epilogue& epilogue) {
  return conv_transpose(x, weights, Array(), options, Output(), epilogue);
}
template <class = void>
Array conv_transpose(const Array& x, const Array& weights, const Array& bias,
                     const ConvTransposeOptions& options, const Epilogue& epilogue) {
  return conv_transpose(x, weights, bias, options, Output(), epilogue);
}

template <class = void>
Array matmul(const Array& a, const Array& b, const Epilogue& epilogue) {
  return matmul(a, b, Output(), epilogue);
}
template <class = void>
Array linear(const Array& x, const Array& weights, const Array& bias, const Epilogue& epilogue) {
  return linear(x, weights, bias, Output(), epilogue);
}
template <class = void>
Array linear(const Array& x, const Array& weights, const Epilogue& epilogue) {
  return linear(x, weights, Array(), Output(), epilogue);
}

}  // namespace opweave

#pragma GCC visibility pop
