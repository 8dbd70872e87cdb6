#pragma once

#include "kernels/common/pool_window.hpp"
#include "kernels/common/resize_taps.hpp"
#include "kernels/cuda/pool/images.hpp"

/// Operators that read each axis's taps from a table. A tap is an input position with its weight. A
/// plan holds no device memory, so a small launch writes the tables before each run. That also
/// keeps f64 out of the main kernels.
namespace opweave::kernels::cuda {

/// The taps of one output position.
struct alignas(16) TapRun {
  const WeightedTap* taps;
  std::int64_t count;
};

struct TapTable {
  /// One for each position of the operator's output.
  TapRun* runs;
  WeightedTap* taps;
};

using TapTables = PerAxis<TapTable>;

/// How many taps the table of this axis holds, in either direction.
OW_HOST_DEVICE inline std::int64_t table_taps(const ResizeAxis& axis) {
  return axis.output * axis.most_taps();
}
OW_HOST_DEVICE inline std::int64_t table_taps(const PoolAxis& axis) { return axis.output; }

void write_resize_taps(const PerAxis<ResizeAxis>& axes, const TapTables& tables,
                       StreamHandle stream);
void write_resize_backward_taps(const PerAxis<ResizeAxis>& axes, const TapTables& tables,
                                StreamHandle stream);
void write_average_backward_taps(const PerAxis<PoolAxis>& axes, const TapTables& tables,
                                 StreamHandle stream);

/// Writes each output pixel as the weighted sum of its taps. `partials` is a workspace of
/// `windows.partial_bytes()` bytes.
void sum_taps(const ImageWindows& windows, const TapTables& tables, const void* input, void* output,
              void* partials, StreamHandle stream);

/// Nearest resize: copies the single tap of each position, for elements of any type.
void pick_taps(const ImageWindows& windows, const TapTables& tables, const void* input,
               void* output, StreamHandle stream);

}  // namespace opweave::kernels::cuda
