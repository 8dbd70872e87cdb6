// Checks indices, and sorts their entries (see indices.hpp). Sorting makes the positions that index
// the same place adjacent and ordered, so a scatter needs no atomics. It is a merge sort with a
// thread for each entry, which finds the entry's new rank by a binary search in each of the runs
// being merged. Eight runs merge at once, so that the searches' loads overlap, and 32,768 entries
// take five launches.

#include "kernels/cuda/index/indices.hpp"
#include "kernels/cuda/index/out_of_range.cuh"
#include "kernels/cuda/threads/fold.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kRunsPerMerge = 8;

struct LineDivisors {
  /// The number in its line of the element at this offset.
  __device__ std::int64_t number_of(std::int64_t offset) const {
    inner.split(offset);
    return length.split(offset);
  }

  Divisor length;
  Divisor inner;
};

struct IndexChecker {
  using Value = OutOfRange;

  __device__ OutOfRange item(std::int64_t position) const {
    OutOfRange bad_index = {};
    std::int64_t key = 0;
    for (int i = 0; i < indices.count; ++i) {
      const Indices::Array& array = indices.arrays[i];
      const std::int64_t offset = array.walk.offsets(position)[0];
      std::int64_t index = array.element == Element::i32
                               ? static_cast<const std::int32_t*>(array.data)[offset]
                               : static_cast<const std::int64_t*>(array.data)[offset];
      if (index < -array.size || index >= array.size) {
        bad_index = bad_index + OutOfRange{true, i, index};
        index = 0;
      }
      key = (key * array.size) + (index < 0 ? index + array.size : index);
    }
    if (entries != nullptr) entries[position] = (key << indices.shift) | lines.number_of(position);
    return bad_index;
  }

  __device__ void finish(const OutOfRange& bad_index) const {
    *check_result = bad_index;
    send(bad_index, report);
  }

  Indices indices;
  LineDivisors lines;
  std::int64_t* entries;
  OutOfRange* check_result;
  ErrorReport report;
};

struct MergeJob {
  const std::int64_t* from;
  std::int64_t* to;
  std::int64_t count;
  LineDivisors lines;
  /// The length of the runs that are sorted so far, a power of two.
  std::int64_t run;
};

__global__ void __launch_bounds__(kBlockSize) merge_runs(const __grid_constant__ MergeJob job) {
  if (global_thread() >= job.count) return;
  const std::int64_t entry = job.from[global_thread()];
  const std::int64_t stride = job.lines.inner.value();
  const std::int64_t number = job.lines.number_of(global_thread());
  const std::int64_t in_group = number & ((kRunsPerMerge * job.run) - 1);
  const std::int64_t group = global_thread() - (in_group * stride);
  const std::int64_t available = job.lines.length.value() - (number - in_group);

  // No two entries of a line are equal, so the entry's own run needs no special case.
  std::int64_t smaller[kRunsPerMerge] = {};
  for (std::int64_t step = job.run; step > 0; step /= 2) {
    std::int64_t probed[kRunsPerMerge];
#pragma unroll
    for (int i = 0; i < kRunsPerMerge; ++i) {
      const std::int64_t probe = (i * job.run) + smaller[i] + step - 1;
      const bool exists = smaller[i] + step <= job.run && probe < available;
      probed[i] = exists ? job.from[group + (probe * stride)] : entry;
    }
#pragma unroll
    for (int i = 0; i < kRunsPerMerge; ++i) smaller[i] += probed[i] < entry ? step : 0;
  }
  std::int64_t rank = 0;
#pragma unroll
  for (const std::int64_t count : smaller) rank += count;
  job.to[group + (rank * stride)] = entry;
}

}  // namespace

void check_indices(const Indices& indices, std::int64_t* entries, OutOfRange* check_result,
                   const ErrorReport& report, void* workspace, StreamHandle stream) {
  fold(
      IndexChecker{
          indices, {indices.lines.length, indices.lines.inner}, entries, check_result, report},
      indices.positions(), workspace, stream);
}

const std::int64_t* sort_entries(const AxisLines& lines, std::int64_t* entries, std::int64_t* spare,
                                 StreamHandle stream) {
  const std::int64_t count = lines.outer * lines.length * lines.inner;
  for (std::int64_t run = 1; run < lines.length; run *= kRunsPerMerge) {
    launch_each(merge_runs, count, stream,
                MergeJob{entries, spare, count, {lines.length, lines.inner}, run});
    std::swap(entries, spare);
  }
  return entries;
}

}  // namespace opweave::kernels::cuda
