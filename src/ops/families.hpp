#pragma once

// clang-format off
/// Every family of operators. A family `f` defines `f_operators()` in src/ops, and
/// `add_f_kernels()` in src/backends/reference.
#define OW_OPERATOR_FAMILIES(X) \
  X(attention) X(conv) X(dropout) X(elementwise) X(index) X(loss) \
  X(gemm) X(movement) X(norm) X(optimizer) X(pool) X(int8) \
  X(rnn) X(reduce) X(resize) X(softmax) X(unary) X(lowbit) \
  X(fft) X(random) X(sort) X(vision)
// clang-format on
