// Dropout. One Philox call gives the random numbers for four consecutive row-major positions, and
// costs about as much as loading and storing those elements. So a thread always takes consecutive
// positions: a pack of eight if they are adjacent in memory, and otherwise a group of four at any
// stride, with neighbouring threads adjacent in memory.

#include "kernels/cuda/elementwise/dropout.hpp"
#include "kernels/cuda/simd/packed_loops.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

enum Operand : std::uint8_t { kOut, kX, kPosition, kInRun, kOperands };

constexpr int kGroup = 4;

struct DropoutJob {
  DeviceMask mask;
  std::byte* out;
  const std::byte* x;
  Element element;
  bool accumulate;
  Nest<kOperands> nest = {};
  std::int64_t starts[kOperands] = {};
  /// For `drop_groups`: the size and strides of the loop along which positions are consecutive.
  std::int64_t run = 1;
  std::int64_t out_step = 0;
  std::int64_t x_step = 0;
};

__global__ void __launch_bounds__(kBlockSize) drop_packs(const __grid_constant__ DropoutJob job) {
  if (global_thread() >= job.nest.count) return;
  const DropoutMask mask = job.mask.load();
  const auto offsets = job.nest.offsets(global_thread());
  const PackBits bits = fetch(job.x + job.starts[kX] + offsets[kX], job.element);
  const std::int64_t group = (job.starts[kPosition] + offsets[kPosition]) / kGroup;
  const philox::Block numbers[] = {mask.numbers(group), mask.numbers(group + 1)};
  Pack pack = unpack(bits, job.element);
#pragma unroll
  for (int i = 0; i < kPackSize; ++i)
    pack[i] *= mask.factor_for(numbers[i / kGroup].words[i % kGroup]);
  store_pack(job.out + job.starts[kOut] + offsets[kOut], job.element, 0, pack, job.accumulate);
}

/// Word `i` of a block. Indexing by a run-time value would move the words out of registers.
__device__ std::uint32_t word_of(const philox::Block& block, int i) {
  const auto& [a, b, c, d] = block.words;
  return i == 0 ? a : i == 1 ? b : i == 2 ? c : d;
}

__global__ void __launch_bounds__(kBlockSize) drop_groups(const __grid_constant__ DropoutJob job) {
  if (global_thread() >= job.nest.count) return;
  const DropoutMask mask = job.mask.load();
  const auto offsets = job.nest.offsets(global_thread());
  const std::int64_t count = job.run - offsets[kInRun];
  const std::byte* const x = job.x + job.starts[kX] + offsets[kX];
  std::uint32_t bits[kGroup] = {};
#pragma unroll
  for (int i = 0; i < kGroup; ++i) {
    if (i < count) bits[i] = load_bits(x + (i * job.x_step), size_of(job.element));
  }
  const std::int64_t first = job.starts[kPosition] + offsets[kPosition];
  const int skew = static_cast<int>(first % kGroup);
  const philox::Block low = mask.numbers(first / kGroup);
  const philox::Block high = skew == 0 ? low : mask.numbers((first / kGroup) + 1);
  std::byte* const out = job.out + job.starts[kOut] + offsets[kOut];
#pragma unroll
  for (int i = 0; i < kGroup; ++i) {
    if (i >= count) break;
    const int word = skew + i;
    const std::uint32_t number = word < kGroup ? word_of(low, word) : word_of(high, word - kGroup);
    const float value =
        job.element == Element::f32 ? same_bits<float>(bits[i]) : widen(job.element, bits[i]);
    store_float(out + (i * job.out_step), job.element, 0, value * mask.factor_for(number),
                job.accumulate);
  }
}

void launch_box(const Box& box, DropoutJob job, StreamHandle stream) {
  LoopList loops(box.loops);
  Steps starts = box.offsets;
  std::copy_n(starts.begin(), kOperands, job.starts);
  if (repays_packs(loops) && lies_in_packs(loops, kOut, job.out + starts[kOut], job.element) &&
      lies_in_packs(loops, kX, job.x + starts[kX], job.element) &&
      loops.has_runs(kPosition, 1, kGroup) && starts[kPosition] % kGroup == 0) {
    job.nest = Nest<kOperands>(take_packs(loops, starts).all());
    launch_each(drop_packs, job.nest.count, stream, job);
    std::copy_n(starts.begin(), kOperands, job.starts);
  }
  for (Loop& loop : loops.all()) {
    if (loop.strides[kPosition] != 1) continue;
    job.run = loop.size;
    job.out_step = loop.strides[kOut];
    job.x_step = loop.strides[kX];
    loop = {ceil_div(loop.size, kGroup),
            {kGroup * job.out_step, kGroup * job.x_step, kGroup, kGroup}};
  }
  job.nest = Nest<kOperands>(loops.all());
  launch_each(drop_groups, job.nest.count, stream, job);
}

}  // namespace

void launch(const Dropout& dropout, const DeviceMask& mask, const void* x, void* out,
            StreamHandle stream) {
  const DropoutJob job{mask, static_cast<std::byte*>(out), static_cast<const std::byte*>(x),
                       dropout.element, dropout.accumulate};
  for (const Box& box : dropout.boxes) launch_box(box, job, stream);
}

}  // namespace opweave::kernels::cuda
