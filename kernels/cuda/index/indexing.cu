// Gather, and the scatter that overwrites. Rows are copied in the widest unit, up to 16 bytes, that
// their alignment allows, and threads follow the memory order of the array that is written. In a
// gather each load must first wait for its index, so a thread keeps four units in flight: a quarter
// of a row apart if rows are long, and otherwise a block's width apart.

#include "kernels/cuda/index/indexing.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

using enum IndexedWalk::Operand;

constexpr int kUnitsPerThread = 4;

struct GatherJob {
  __device__ std::int64_t pick_at(std::int64_t i) const {
    return pick_element == Element::i32 ? static_cast<const std::int32_t*>(data.picks)[i]
                                        : static_cast<const std::int64_t*>(data.picks)[i];
  }
  __device__ std::int64_t place_of(std::int64_t pick) const {
    return places.offsets(pick < 0 ? pick + wrap : pick >> shift)[0];
  }

  Nest<3> nest;
  Nest<1> places;
  IndexedData data;
  Element pick_element;
  int shift;
  std::int64_t wrap;
};

template <class Unit>
__global__ void __launch_bounds__(kBlockSize) gather_units(const __grid_constant__ GatherJob job) {
  if (job.data.check_result->found) return;
  const std::int64_t first = (block_index() * kUnitsPerThread * kBlockSize) + threadIdx.x;
  const auto exists = [&](int i) { return first + (i * kBlockSize) < job.nest.count; };
  Nest<3>::Offsets offsets[kUnitsPerThread] = {};
  std::int64_t picks[kUnitsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (!exists(i)) continue;
    offsets[i] = job.nest.offsets(first + (i * kBlockSize));
    picks[i] = job.pick_at(offsets[i][kPicks]);
  }
  Unit units[kUnitsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (!exists(i)) continue;
    units[i] = *reinterpret_cast<const Unit*>(job.data.table + offsets[i][kTable] +
                                              job.place_of(picks[i]));
  }
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i) {
    if (exists(i)) *reinterpret_cast<Unit*>(job.data.items + offsets[i][kItems]) = units[i];
  }
}

struct RowsJob : GatherJob {
  /// The bytes in a quarter of a row.
  std::int64_t quarter;
};

/// The thread's units share one index, which spares most of the arithmetic.
__global__ void __launch_bounds__(kBlockSize) gather_rows(const __grid_constant__ RowsJob job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  const std::int64_t pick = job.pick_at(offsets[kPicks]);
  if (job.data.check_result->found) return;
  const std::byte* const from = job.data.table + offsets[kTable] + job.place_of(pick);
  uint4 units[kUnitsPerThread];
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i)
    units[i] = *reinterpret_cast<const uint4*>(from + (i * job.quarter));
#pragma unroll
  for (int i = 0; i < kUnitsPerThread; ++i)
    *reinterpret_cast<uint4*>(job.data.items + offsets[kItems] + (i * job.quarter)) = units[i];
}

bool has_long_rows(const Loop& inner) {
  return inner.size % kUnitsPerThread == 0 && inner.size >= kUnitsPerThread * 8 &&
         inner.strides[kPicks] == 0 && inner.strides[kItems] == sizeof(uint4) &&
         inner.strides[kTable] == sizeof(uint4);
}

struct PutJob {
  Nest<4> nest;
  Entries entries;
  IndexedData data;
};

template <class Unit>
__global__ void __launch_bounds__(kBlockSize) put_units(const __grid_constant__ PutJob job) {
  if (global_thread() >= job.nest.count || job.data.check_result->found) return;
  const auto offsets = job.nest.offsets(global_thread());
  const Entries& entries = job.entries;
  const std::int64_t rank = offsets[kRank];
  const std::int64_t* const line = entries.line_of(offsets[kPicks], rank);
  const std::int64_t key = entries.key(line, rank);
  if (entries.key(line, rank + 1) == key) return;
  Unit unit = {};
  if (job.data.items != nullptr) {
    unit = *reinterpret_cast<const Unit*>(job.data.items + offsets[kItems] +
                                          entries.item_offset(line, rank));
  }
  *reinterpret_cast<Unit*>(job.data.table + offsets[kTable] + entries.places.offsets(key)[0]) =
      unit;
}

/// Calls `launch` with a value of the unit's type and loops over the units.
template <class Launch>
void in_units(const IndexedWalk& walk, const IndexedData& data, const Launch& launch) {
  LoopList loops(walk.loops);
  const std::int64_t unit = widest_unit(walk, loops, data);
  loops.group_inner(unit / size_of(walk.element));
  switch (unit) {
    case 1: return launch(std::uint8_t{}, loops.all());
    case 2: return launch(std::uint16_t{}, loops.all());
    case 4: return launch(std::uint32_t{}, loops.all());
    case 8: return launch(std::uint64_t{}, loops.all());
    default: return launch(uint4{}, loops.all());
  }
}

}  // namespace

void gather(const IndexedWalk& walk, const IndexedData& data, StreamHandle stream) {
  in_units(walk, data, [&]<class Unit>(Unit, std::span<const Loop> loops) {
    const auto job_for = [&](std::span<const Loop> over) {
      return GatherJob{Nest<3>(over), walk.places, data, walk.pick_element, walk.shift, walk.wrap};
    };
    if (std::is_same_v<Unit, uint4> && has_long_rows(loops.back())) {
      LoopList quarters(loops);
      const std::int64_t units = quarters.all().back().size /= kUnitsPerThread;
      const RowsJob job{job_for(quarters.all()), units * std::int64_t{sizeof(uint4)}};
      return launch_each(gather_rows, job.nest.count, stream, job);
    }
    const GatherJob job = job_for(loops);
    launch_each(gather_units<Unit>, ceil_div(job.nest.count, kUnitsPerThread), stream, job);
  });
}

void scatter_last(const IndexedWalk& walk, const IndexedData& data, StreamHandle stream) {
  in_units(walk, data, [&]<class Unit>(Unit, std::span<const Loop> loops) {
    const PutJob job{Nest<4>(loops), Entries(walk, data), data};
    launch_each(put_units<Unit>, job.nest.count, stream, job);
  });
}

}  // namespace opweave::kernels::cuda
