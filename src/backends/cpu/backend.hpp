#pragma once

#include <vector>

#include "opweave/extend/kernel.hpp"
#include "opweave/info.hpp"
#include "opweave/thread_pool.hpp"

/// The CPU backend: oneDNN's primitives ("onednn.*") and our own kernels ("highway.*").
namespace opweave::cpu {

void add_kernels(std::vector<Kernel>& kernels);
int default_thread_count();
ThreadPool* use_thread_pool(ThreadPool* pool);
BackendInfo describe();

// clang-format off
/// Each family `f` of our own kernels defines `add_f_kernels`. Of two kernels for one operator the
/// earlier is asked first, so the 8-bit ones come ahead of the general ones.
#define OW_CPU_FAMILIES(X) \
  X(int8) X(elementwise) X(attention) X(conv) X(dropout) X(index) \
  X(int8_gemm) X(loss) X(gemm) X(movement) X(norm) X(optimizer) \
  X(pool) X(rnn) X(reduce) X(resize) X(softmax) X(lowbit) \
  X(fft) X(random) X(sort) X(vision)
// clang-format on

#define OW_DECLARE(family) void add_##family##_kernels(std::vector<Kernel>& kernels);
OW_CPU_FAMILIES(OW_DECLARE)
#undef OW_DECLARE

}  // namespace opweave::cpu
