#pragma once

#include "kernels/common/axis_lines.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/nest.hpp"

/// Passes over arrays of indices, ahead of a gather or a scatter.
///
/// Positions form lines, and only two of one line can pick the same place. A position's *key* is
/// the row-major number of what it picks on the indexed axes. Its *entry* has the key above
/// `shift` bits that hold the position's number in its line.
namespace opweave::kernels::cuda {

inline constexpr int kMaxIndexArrays = 8;

struct Indices {
  struct Array {
    /// From a position's row-major number to the offset of its index, in elements.
    Nest<1> walk;
    Element element;
    /// Of the axis that it indexes.
    std::int64_t size;
    const void* data;
  };

  Array arrays[kMaxIndexArrays];
  int count;
  AxisLines lines;
  int shift;

  std::int64_t positions() const { return lines.outer * lines.length * lines.inner; }
};

/// Sets `verdict` and reports any index that is out of range. Unless `entries` is null, it gets one
/// for each position. `workspace` is that of a fold over the positions.
void check_indices(const Indices& indices, std::int64_t* entries, OutOfRange* verdict,
                   const ErrorReport& report, void* workspace, StreamHandle stream);

/// Sorts each line of entries. Gives `entries` or `spare`, whichever holds the result.
const std::int64_t* sort_entries(const AxisLines& lines, std::int64_t* entries, std::int64_t* spare,
                                 StreamHandle stream);

}  // namespace opweave::kernels::cuda
