// Writes the tables of tap_tables.hpp. One launch covers all axes, with a thread for each TapRun
// and each tap. The input positions of taps never decrease along an axis, so a thread finds its
// place in a gradient's (transposed) table by binary search, and waits for no other thread.

#include "kernels/common/jobs/sort.hpp"
#include "kernels/common/resize_filter.hpp"
#include "kernels/cuda/pool/tap_tables.hpp"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kMostTaps = 4;

__device__ WeightedTap tap_of(const ResizeAxis& axis, std::int64_t position, int k) {
  WeightedTap taps[kMostTaps] = {};
  resize_taps(axis, position, taps);
  return taps[k];
}

/// The number of outputs whose tap `k` reads a position below `source`.
__device__ std::int64_t outputs_below(const ResizeAxis& axis, int k, std::int64_t source) {
  return count_leading(axis.output,
                       [&](std::int64_t out) { return tap_of(axis, out, k).source < source; });
}

// A Writer needs `entries(axis)` threads for an axis. Its `write` must do nothing for any others.

struct ResizeWriter {
  using Axis = ResizeAxis;

  static std::int64_t entries(const Axis& axis) { return axis.output; }

  __device__ static void write(const Axis& axis, const TapTable& table, std::int64_t i) {
    if (i >= axis.output) return;
    WeightedTap* const taps = table.taps + (i * axis.most_taps());
    std::int64_t count = 0;
    for_each_resize_tap(axis, i, [&](WeightedTap tap) { taps[count++] = tap; });
    table.runs[i] = {taps, count};
  }
};

/// The forward taps, sorted by their source, then by `k`, then by their output.
struct ResizeBackwardWriter {
  using Axis = ResizeAxis;

  static std::int64_t entries(const Axis& axis) { return axis.input + table_taps(axis); }

  __device__ static void write(const Axis& axis, const TapTable& table, std::int64_t i) {
    if (axis.is_filtered()) return write_filtered(axis, table, i);
    if (i < axis.input) return write_run(axis, table, i);
    i -= axis.input;
    if (i < table_taps(axis)) write_tap(axis, table, i / axis.taps(), i % axis.taps());
  }

  /// Before a source's taps, the table has room for all those of each window that has ended, and
  /// for the earlier ones of each window that holds it.
  __device__ static void write_filtered(const Axis& axis, const TapTable& table,
                                        std::int64_t source) {
    if (source >= axis.input) return;
    const std::int64_t passed = count_leading(
        axis.output, [&](std::int64_t out) { return FilterWindow(axis, out).end <= source; });
    const std::int64_t reached = count_leading(
        axis.output, [&](std::int64_t out) { return FilterWindow(axis, out).first <= source; });
    WeightedTap* taps = table.taps + (passed * axis.most_taps());
    for (std::int64_t out = passed; out < reached; ++out)
      taps += source - FilterWindow(axis, out).first;
    table.runs[source] = {taps, reached - passed};
    for (std::int64_t out = passed; out < reached; ++out) {
      const FilterWindow window(axis, out);
      *taps++ = {out, static_cast<float>(window.raw_weight(source) / window.total())};
    }
  }

  __device__ static void write_run(const Axis& axis, const TapTable& table, std::int64_t source) {
    std::int64_t first = 0;
    std::int64_t end = 0;
    for (int k = 0; k < axis.taps(); ++k) {
      first += outputs_below(axis, k, source);
      end += outputs_below(axis, k, source + 1);
    }
    table.runs[source] = {table.taps + first, end - first};
  }

  __device__ static void write_tap(const Axis& axis, const TapTable& table, std::int64_t out,
                                   int own) {
    const WeightedTap tap = tap_of(axis, out, own);
    std::int64_t place = out;
    for (int k = 0; k < axis.taps(); ++k) {
      if (k != own) place += outputs_below(axis, k, tap.source + (k < own ? 1 : 0));
    }
    table.taps[place] = {out, tap.weight};
  }
};

/// The taps are one list of all windows. Those that contain an input position are consecutive in
/// it.
struct AverageBackwardWriter {
  using Axis = PoolAxis;

  static std::int64_t entries(const Axis& axis) { return std::max(axis.input, axis.output); }

  __device__ static void write(const Axis& axis, const TapTable& table, std::int64_t i) {
    if (i < axis.output) table.taps[i] = {i, 1 / static_cast<float>(window_at(axis, i).divisor)};
    if (i >= axis.input) return;
    const std::int64_t passed = count_leading(axis.output, [&](std::int64_t out) {
      const PoolWindow window = window_at(axis, out);
      return window.first + window.count <= i;
    });
    const std::int64_t reached = count_leading(
        axis.output, [&](std::int64_t out) { return window_at(axis, out).first <= i; });
    table.runs[i] = {table.taps + passed, reached - passed};
  }
};

template <class Axis>
struct TablesJob {
  PerAxis<Axis> axes;
  TapTables tables;
};

template <class Writer>
__global__ void __launch_bounds__(kBlockSize)
    write_tables(const __grid_constant__ TablesJob<typename Writer::Axis> job) {
  const unsigned axis = blockIdx.x % kImageAxes;
  Writer::write(job.axes[axis], job.tables[axis],
                (block_index() / kImageAxes * kBlockSize) + threadIdx.x);
}

template <class Writer>
void launch_writer(const TablesJob<typename Writer::Axis>& job, StreamHandle stream) {
  std::int64_t most = 0;
  for (const auto& axis : job.axes) most = std::max(most, Writer::entries(axis));
  launch(write_tables<Writer>, kImageAxes * ceil_div(most, kBlockSize), kBlockSize, stream, job);
}

}  // namespace

void write_resize_taps(const PerAxis<ResizeAxis>& axes, const TapTables& tables,
                       StreamHandle stream) {
  launch_writer<ResizeWriter>({axes, tables}, stream);
}

void write_resize_backward_taps(const PerAxis<ResizeAxis>& axes, const TapTables& tables,
                                StreamHandle stream) {
  launch_writer<ResizeBackwardWriter>({axes, tables}, stream);
}

void write_average_backward_taps(const PerAxis<PoolAxis>& axes, const TapTables& tables,
                                 StreamHandle stream) {
  launch_writer<AverageBackwardWriter>({axes, tables}, stream);
}

}  // namespace opweave::kernels::cuda
