#pragma once

#include "call.hpp"

/// The two forms of attention's operands: [batch, length, heads * size] and
/// [batch, heads, length, size].
namespace opweave::onnx {

/// An array that has four axes already is left as it is.
inline Array split_heads(const Array& x, const Size& heads) {
  if (x.rank() == 4) return x;
  const Sizes s = sizes_of(x);
  return reshape(x, {s[0], s[1], heads, s[2] / heads}).transpose(1, 2);
}

inline Array merge_heads(const Array& x) {
  const Sizes s = sizes_of(x);
  return reshape(x.transpose(1, 2), {s[0], s[2], s[1] * s[3]});
}

}  // namespace opweave::onnx
