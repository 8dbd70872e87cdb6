#pragma once

#include "backends/common/items.hpp"
#include "kernels/common/lowbit.hpp"
#include "ops/lowbit/lowbit.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave {

/// The problem's matrix, as the kernels take it.
inline kernels::LowBitFormat lowbit_format(const Problem& problem) {
  const auto [bits, is_signed, rows, depth, row_bytes, shift, groups, block] =
      lowbit_matrix(problem);
  return {bits, is_signed, rows, depth, row_bytes, shift, groups, block};
}

}  // namespace opweave
