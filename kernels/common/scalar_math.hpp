#pragma once

#include "kernels/common/element.hpp"

/// The words that functors.inc is written in, for single values.
namespace opweave::kernels::scalar {

/// `value` in the type of `like`.
template <class T>
OW_HOST_DEVICE T constant(T /*like*/, double value) {
  return convert<T>(value);
}

template <class T>
OW_HOST_DEVICE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

}  // namespace opweave::kernels::scalar
