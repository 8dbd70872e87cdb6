// Resize and the gradients of resize and average pools, from their tables of taps. All axes are
// done in one pass: a table is small enough to stay in the cache, and so is the box of input pixels
// that an output pixel reads.

#include "kernels/cuda/pool/pick.cuh"
#include "kernels/cuda/pool/tap_tables.hpp"
#include "kernels/cuda/pool/windows.cuh"

namespace opweave::kernels::cuda {
namespace {

struct TableSum : SumGather {
  __device__ TapRun run(int axis, std::int64_t position) const {
    return tables[axis].runs[position];
  }
  __device__ static WeightedTap tap(const TapRun& run, std::int64_t i) { return run.taps[i]; }

  TapTables tables;
};

struct NearestPixel {
  __device__ std::int64_t operator()(std::int64_t pixel) const {
    const PerAxis<std::int64_t> at = output.locate(pixel);
    return input.pixel_at(tables[0].taps[at[0]].source, tables[1].taps[at[1]].source,
                          tables[2].taps[at[2]].source);
  }

  ImageSize input;
  ImageSize output;
  TapTables tables;
};

}  // namespace

void sum_taps(const ImageWindows& windows, const TapTables& tables, const void* input, void* output,
              void* partials, StreamHandle stream) {
  launch_windows(windows, TableSum{{input, output}, tables}, partials, stream, input, output);
}

void pick_taps(const ImageWindows& windows, const TapTables& tables, const void* input,
               void* output, StreamHandle stream) {
  const PickJob<NearestPixel> job{{windows.input, windows.output, tables}, input, output};
  launch_pick(windows.images, size_of(windows.element), job, 0, stream);
}

}  // namespace opweave::kernels::cuda
