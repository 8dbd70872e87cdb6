// Dynamic quantization in two launches, each with just enough blocks to fill the device. In the
// first, each block writes the minimum and maximum of its part of the input. In the second, each
// block combines those few ranges for itself, and quantizes its part.

#include <algorithm>

#include "kernels/common/dynamic_range.hpp"
#include "kernels/cuda/int8/dynamic_quantize.hpp"
#include "kernels/cuda/int8/quantization_params.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr std::int64_t kBlocksPerMultiprocessor = 8;

struct DynamicJob {
  DynamicQuantization work;
  /// The number of leading packs that are vectorized. The remaining values go one by one.
  std::int64_t packs;
  const float* x;
  std::uint8_t* out;
  float* scale;
  std::uint8_t* zero_point;
  ValueRange* ranges;
};

/// A grid-stride loop. It calls `pack` with the index at which each pack starts, and `value` with
/// the index of each remaining value.
template <class VisitPack, class VisitValue>
__device__ void walk(const DynamicJob& job, const VisitPack& pack, const VisitValue& value) {
  const std::int64_t threads = job.work.blocks * kBlockSize;
  for (std::int64_t i = global_thread(); i < job.packs; i += threads) pack(i * kPackSize);
  for (std::int64_t i = (job.packs * kPackSize) + global_thread(); i < job.work.size; i += threads)
    value(i);
}

__device__ ValueRange joined_in_block(const ValueRange& own) {
  const float2 all = combine_in_block(float2{own.low, own.high}, [](float2 a, float2 b) {
    ValueRange range{a.x, a.y};
    range.join({b.x, b.y});
    return float2{range.low, range.high};
  });
  return {all.x, all.y};
}

__global__ void __launch_bounds__(kBlockSize) find_ranges(const __grid_constant__ DynamicJob job) {
  ValueRange range;
  walk(
      job,
      [&](std::int64_t i) {
        const Pack pack = load_pack(job.x, Element::f32, i);
#pragma unroll
        for (const float value : pack.values) range.join({value, value});
      },
      [&](std::int64_t i) { range.join({job.x[i], job.x[i]}); });
  range = joined_in_block(range);
  if (threadIdx.x == 0) job.ranges[block_index()] = range;
}

__global__ void __launch_bounds__(kBlockSize) fit_range(const __grid_constant__ DynamicJob job) {
  ValueRange range;
  for (std::int64_t i = threadIdx.x; i < job.work.blocks; i += kBlockSize)
    range.join(job.ranges[i]);
  range = joined_in_block(range);
  if (global_thread() == 0) {
    if (job.scale != nullptr) *job.scale = range.scale();
    if (job.zero_point != nullptr) *job.zero_point = range.zero_point();
  }
  if (job.out == nullptr) return;
  const LoadedQuantization params{Element::u8, range.scale(),
                                  static_cast<float>(range.zero_point())};
  walk(
      job,
      [&](std::int64_t i) {
        Pack pack = load_pack(job.x, Element::f32, i);
#pragma unroll
        for (float& value : pack.values) value = params.whole(value / params.scale);
        put_bytes(job.out + i, params.element, pack);
      },
      [&](std::int64_t i) {
        job.out[i] = narrow_to_byte(params.element, params.whole(job.x[i] / params.scale));
      });
}

}  // namespace

DynamicQuantization::DynamicQuantization(std::int64_t count, int multiprocessors)
    : size(count),
      blocks(std::clamp<std::int64_t>(ceil_div(count, kBlockSize * kPackSize), 1,
                                      multiprocessors * kBlocksPerMultiprocessor)) {}

void DynamicQuantization::run(const float* x, std::uint8_t* out, float* scale,
                              std::uint8_t* zero_point, void* workspace,
                              StreamHandle stream) const {
  const bool in_packs = is_aligned(x, kPackAlignment) && is_aligned(out, kPackSize);
  const DynamicJob job{*this,      in_packs ? size / kPackSize : 0,    x, out, scale,
                       zero_point, static_cast<ValueRange*>(workspace)};
  launch(find_ranges, blocks, kBlockSize, stream, job);
  launch(fit_range, out != nullptr ? blocks : 1, kBlockSize, stream, job);
}

}  // namespace opweave::kernels::cuda
