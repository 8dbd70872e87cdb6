// A merge sort with a thread for each element and a launch for each doubling of the sorted runs. No
// two entries of a line are equal, so an entry's place in a merged run is its place in its own run
// plus the number of lesser entries in the other. Only the first `kept` entries of a run go on.

#include <algorithm>
#include <utility>

#include "kernels/cuda/sort/sort.hpp"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {
namespace {

struct MakeEntries {
  __device__ void operator()(std::int64_t i) const {
    const std::int64_t position = i % sort.lines.length;
    const std::int64_t start = sort.start_of(i / sort.lines.length, sort.lines.length);
    const std::uint64_t key = sort_key(x, sort.element, start + (position * sort.lines.inner));
    entries[i] = {sort.descending ? ~key : key, position};
  }

  LineSort sort;
  const void* x;
  SortEntry* entries;
};

struct MergeRuns {
  __device__ void operator()(std::int64_t i) const {
    const std::int64_t position = i % length;
    if (position % run >= kept) return;
    const std::int64_t line = i - position;
    const std::int64_t other = ((position / run) ^ 1) * run;
    const std::int64_t others = std::min(std::min(run, kept), length - other);
    const SortEntry own = from[i];
    const std::int64_t lesser =
        count_leading(others, [&](std::int64_t k) { return from[line + other + k] < own; });
    to[line + (position / (2 * run) * 2 * run) + (position % run) + lesser] = own;
  }

  std::int64_t length;
  std::int64_t kept;
  std::int64_t run;
  const SortEntry* from;
  SortEntry* to;
};

struct Deliver {
  __device__ void operator()(std::int64_t i) const {
    const std::int64_t line = i / sort.kept;
    const std::int64_t place = i % sort.kept;
    const std::int64_t length = sort.lines.length;
    const std::int64_t position = entries[(line * length) + place].position;
    data.deliver(sort.element, sort.start_of(line, length) + (position * sort.lines.inner),
                 position, sort.start_of(line, sort.kept) + (place * sort.lines.inner));
  }

  LineSort sort;
  SortData data;
  const SortEntry* entries;
};

}  // namespace

void launch(const LineSort& sort, const SortData& data, SortEntry* entries, StreamHandle stream) {
  const std::int64_t count = sort.line_count() * sort.lines.length;
  SortEntry* spare = entries + count;
  launch_items(MakeEntries{sort, data.x, entries}, count, stream);
  for (std::int64_t run = 1; run < sort.lines.length; run *= 2) {
    launch_items(MergeRuns{sort.lines.length, sort.kept, run, entries, spare}, count, stream);
    std::swap(entries, spare);
  }
  launch_items(Deliver{sort, data, entries}, sort.line_count() * sort.kept, stream);
}

OW_ITEM_JOB(SearchSorted);

}  // namespace opweave::kernels::cuda
