#pragma once

#include "kernels/common/axis_lines.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/nest.hpp"

/// Passes over arrays of indices, ahead of a gather or a scatter.
///
/// A *position* is one element of the index arrays. Positions are grouped into *lines*, such that
/// only positions of the same line can index the same place. A position's *key* is the row-major
/// number of the place that it selects on the indexed axes. Its *entry* is
/// `(key << shift) | number`, where `number` counts the positions of its line.
namespace opweave::kernels::cuda {

inline constexpr int kMaxIndexArrays = 8;

struct Indices {
  struct Array {
    /// From a position's row-major number to the offset of its index, in elements.
    Nest<1> walk;
    Element element;
    /// The size of the axis that it indexes.
    std::int64_t size;
    const void* data;
  };

  Array arrays[kMaxIndexArrays];
  int count;
  AxisLines lines;
  int shift;

  std::int64_t positions() const { return lines.outer * lines.length * lines.inner; }
};

/// Looks for an out-of-range index, writes the outcome to `check_result` for later kernels, and
/// reports a bad index to the host. Unless `entries` is null, it also writes each position's entry.
/// `workspace` has `fold_workspace(indices.positions())` bytes.
void check_indices(const Indices& indices, std::int64_t* entries, OutOfRange* check_result,
                   const ErrorReport& report, void* workspace, StreamHandle stream);

/// Sorts each line of entries. Gives `entries` or `spare`, whichever holds the result.
const std::int64_t* sort_entries(const AxisLines& lines, std::int64_t* entries, std::int64_t* spare,
                                 StreamHandle stream);

}  // namespace opweave::kernels::cuda
