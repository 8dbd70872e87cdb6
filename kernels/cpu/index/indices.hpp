#pragma once

#include <optional>
#include <vector>

#include "kernels/common/element.hpp"
#include "kernels/cpu/elementwise/loop_nest.hpp"

/// Passes over arrays of indices, ahead of a gather or a scatter.
namespace opweave::kernels {

/// How indices point into one axis of a table.
struct IndexedAxis {
  Element element;  ///< i32 or i64.
  /// Added to a negative index.
  std::int64_t size;
  std::int64_t stride;  ///< In elements.

  std::int64_t wrap(std::int64_t index) const { return index < 0 ? index + size : index; }
};

/// The largest index that is out of range, if any is. The nests walk {indices}.
std::optional<std::int64_t> find_index_out_of_range(const IndexedAxis& axis,
                                                    const std::vector<LoopNest>& nests,
                                                    const void* indices, int threads);

/// Adds each index's offset in the table to `offsets`. The nests walk {offsets, indices}.
void add_offsets(const IndexedAxis& axis, const std::vector<LoopNest>& nests, const void* indices,
                 std::int64_t* offsets, int threads);

}  // namespace opweave::kernels
