// A deterministic scatter-add without atomics. Sorted entries (see indices.hpp) with the same key
// form a run. The thread of a run's first entry adds the whole run to one element or pack of the
// table, in order and with four loads in flight, and rounds once.
//
// A frequent key, such as a padding token, would leave a few threads with all the work. So a long
// line is cut into chunks of about the square root of its length, and a first launch sums each
// chunk that has only one key. No thread then adds more terms than about three times that square
// root.

#include "kernels/cuda/index/indexing.cuh"
#include "kernels/cuda/simd/packs.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

using enum IndexedWalk::Operand;

/// An extra offset of the loops: the index in the workspace of the sum of the line's first chunk.
constexpr int kChunkSums = 4;
constexpr int kInFlight = 4;
constexpr std::int64_t kLongestWithoutChunks = 128;

/// The base-2 logarithm of a chunk's length. For a short line it is so large that no whole chunk
/// fits, which turns chunking off.
int chunk_shift_for(std::int64_t length) {
  const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length)));
  return length > kLongestWithoutChunks ? (bits - 1) / 2 : bits;
}

template <class T>
struct ElementSum {
  using Bits = std::uint64_t;

  __device__ static Bits fetch_at(const void* at, Element element) {
    return load_bits(at, size_of(element));
  }
  __device__ static ElementSum of(Bits bits, Element element) {
    return {from_bits<T>(element, bits)};
  }
  __device__ void operator+=(const ElementSum& other) { value += other.value; }
  __device__ void put_at(void* at, Element element) const { store(at, element, 0, value); }

  T value;
};

struct alignas(kPackAlignment) PackSum {
  using Bits = PackBits;

  __device__ static Bits fetch_at(const void* at, Element element) { return fetch(at, element); }
  __device__ static PackSum of(const Bits& bits, Element element) {
    return {unpack(bits, element)};
  }
  __device__ void operator+=(const PackSum& other) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) pack[i] += other.pack[i];
  }
  __device__ void put_at(void* at, Element element) const { put(at, element, pack); }

  Pack pack;
};

struct AddJob {
  Nest<5> nest;
  Entries entries;
  IndexedData data;
  Element element;
  std::int64_t ignored;
  int chunk_shift;
  void* chunk_sums;
  /// The stride from one chunk's sum to the next chunk's.
  std::int64_t chunk_stride;
};

/// Adds the items of the entries from `begin` to `end`.
template <class Sum>
__device__ void add_items(Sum& sum, const AddJob& job, const std::byte* items,
                          const std::int64_t* line, std::int64_t begin, std::int64_t end) {
  for (; begin < end; begin += kInFlight) {
    std::int64_t offsets[kInFlight] = {};
    typename Sum::Bits bits[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (begin + i < end) offsets[i] = job.entries.item_offset(line, begin + i);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (begin + i < end) bits[i] = Sum::fetch_at(items + offsets[i], job.element);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (begin + i < end) sum += Sum::of(bits[i], job.element);
    }
  }
}

/// The end of the run that contains entry `rank`, whose key is `key`, by exponential search.
__device__ std::int64_t end_of_run(const Entries& entries, const std::int64_t* line,
                                   std::int64_t rank, std::int64_t key) {
  std::int64_t step = 1;
  for (; entries.key(line, rank + step) == key; step *= 2) rank += step;
  for (step /= 2; step > 0; step /= 2) {
    if (entries.key(line, rank + step) == key) rank += step;
  }
  return rank + 1;
}

template <class Sum>
__global__ void __launch_bounds__(kBlockSize) sum_chunks(const __grid_constant__ AddJob job) {
  if (global_thread() >= job.nest.count || job.data.check_result->found) return;
  const auto offsets = job.nest.offsets(global_thread());
  const std::int64_t begin = offsets[kRank];
  const std::int64_t end = begin + (std::int64_t{1} << job.chunk_shift);
  const std::int64_t* const line = job.entries.line_of(offsets[kPicks], begin);
  const std::int64_t key = job.entries.key(line, begin);
  if (key == job.ignored || job.entries.key(line, end - 1) != key) return;
  Sum sum = {};
  add_items(sum, job, job.data.items + offsets[kItems], line, begin, end);
  Sum* const sums = static_cast<Sum*>(job.chunk_sums) + offsets[kChunkSums];
  sums[(begin >> job.chunk_shift) * job.chunk_stride] = sum;
}

/// Asking for only three blocks on a multiprocessor keeps the packs in registers.
template <class Sum>
__global__ void __launch_bounds__(kBlockSize, 3) add_runs(const __grid_constant__ AddJob job) {
  if (global_thread() >= job.nest.count || job.data.check_result->found) return;
  const auto offsets = job.nest.offsets(global_thread());
  std::int64_t begin = offsets[kRank];
  const std::int64_t* const line = job.entries.line_of(offsets[kPicks], begin);
  const std::int64_t key = job.entries.key(line, begin);
  if (key == job.ignored || job.entries.key(line, begin - 1) == key) return;
  std::byte* const place = job.data.table + offsets[kTable] + job.entries.places.offsets(key)[0];
  const typename Sum::Bits old = Sum::fetch_at(place, job.element);
  const std::int64_t end = end_of_run(job.entries, line, begin, key);

  Sum sum = Sum::of(old, job.element);
  const std::byte* const items = job.data.items + offsets[kItems];
  const std::int64_t first_chunk = ((begin - 1) >> job.chunk_shift) + 1;
  const std::int64_t end_chunk = end >> job.chunk_shift;
  if (first_chunk < end_chunk) {
    add_items(sum, job, items, line, begin, first_chunk << job.chunk_shift);
    const Sum* const sums = static_cast<const Sum*>(job.chunk_sums) + offsets[kChunkSums];
#pragma unroll 4
    for (std::int64_t chunk = first_chunk; chunk < end_chunk; ++chunk)
      sum += sums[chunk * job.chunk_stride];
    begin = end_chunk << job.chunk_shift;
  }
  add_items(sum, job, items, line, begin, end);
  sum.put_at(place, job.element);
}

template <class Sum>
void launch_add(const IndexedWalk& walk, LoopList loops, const IndexedData& data, void* workspace,
                StreamHandle stream) {
  const int shift = chunk_shift_for(walk.lines.length);
  AddJob job{{}, Entries(walk, data), data, walk.element, walk.ignored, shift, workspace, 0};
  // The chunks' sums are dense, in the order of the loops.
  std::int64_t stride = 1;
  for (auto loop = loops.all().rbegin(); loop != loops.all().rend(); ++loop) {
    const bool along_line = loop->strides[kRank] != 0;
    (along_line ? job.chunk_stride : loop->strides[kChunkSums]) = stride;
    stride *= along_line ? loop->size >> shift : loop->size;
  }
  if (walk.lines.length > kLongestWithoutChunks) {
    LoopList chunks = loops;
    for (Loop& loop : chunks.all()) {
      if (loop.strides[kRank] == 0) continue;
      loop.size >>= shift;
      for (const int operand : {kPicks, kRank}) loop.strides[operand] <<= shift;
    }
    job.nest = Nest<5>(chunks.all());
    launch_each(sum_chunks<Sum>, job.nest.count, stream, job);
  }
  job.nest = Nest<5>(loops.all());
  launch_each(add_runs<Sum>, job.nest.count, stream, job);
}

}  // namespace

std::int64_t scatter_add_workspace(const IndexedWalk& walk) {
  std::int64_t bytes = walk.element <= Element::bf16 ? sizeof(float) : sizeof(std::int64_t);
  for (const Loop& loop : walk.loops) {
    if (loop.strides[kRank] == 0) bytes *= loop.size;
  }
  return bytes * (walk.lines.length >> chunk_shift_for(walk.lines.length));
}

void scatter_add(const IndexedWalk& walk, const IndexedData& data, void* workspace,
                 StreamHandle stream) {
  LoopList loops(walk.loops);
  auto* launch_sums = launch_add<ElementSum<std::int64_t>>;
  if (walk.element == Element::f64) launch_sums = launch_add<ElementSum<double>>;
  if (walk.element <= Element::bf16) {
    launch_sums = launch_add<ElementSum<float>>;
    if (widest_unit(walk, loops, data) == kPackAlignment && loops.inner().size % kPackSize == 0) {
      loops.group_inner(kPackSize);
      launch_sums = launch_add<PackSum>;
    }
  }
  launch_sums(walk, loops, data, workspace, stream);
}

}  // namespace opweave::kernels::cuda
