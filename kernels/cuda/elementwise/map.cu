// Two kernels serve every functor, which they pick by a switch that all threads take alike. Where
// each operand is contiguous or constant along the innermost loop, a thread takes a pack of eight
// values as floats. Otherwise it takes one element of any type.

#include "kernels/cuda/elementwise/functors.cuh"
#include "kernels/cuda/movement/move.hpp"
#include "kernels/cuda/simd/byte_packs.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

template <int kInputs>
struct MapJob {
  Nest<1 + kInputs> nest;
  std::byte* data[1 + kInputs];
  Element elements[1 + kInputs];
  /// For packs: the input has one value along the innermost loop.
  bool repeats[1 + kInputs];
  double scalars[std::tuple_size_v<Scalars>];
  int functors[kMaxChain];
  int steps;
  int inputs;
  bool accumulate;
  bool misaligned;
};

/// As many as quantized_add has in its last pass.
constexpr int kMostPackedInputs = 6;

/// After a step of two operands, the next input becomes the second.
template <class T, int kCount>
__device__ void drop_second(T (&values)[kCount]) {
#pragma unroll
  for (int i = 1; i + 1 < kCount; ++i) values[i] = values[i + 1];
}

template <int kInputs, bool kChain>
__global__ void __launch_bounds__(kBlockSize)
    map_packs(const __grid_constant__ MapJob<kInputs> job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  PackBits bits[1 + kInputs] = {};
  if (job.accumulate) bits[0] = fetch(job.data[0] + offsets[0], job.elements[0]);
#pragma unroll
  for (int i = 1; i <= kInputs; ++i) {
    if (job.repeats[i]) {
      bits[i].low.x = load_bits(job.data[i] + offsets[i], size_of(job.elements[i]));
    } else {
      const std::byte* const at = job.data[i] + offsets[i];
      bits[i] = is_byte(job.elements[i]) ? fetch_bytes(at) : fetch(at, job.elements[i]);
    }
  }
  Pack packs[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
    const Element element = job.elements[1 + i];
    packs[i] = is_byte(element) ? unpack_bytes(bits[1 + i], element) : unpack(bits[1 + i], element);
    if (!job.repeats[1 + i]) continue;
#pragma unroll
    for (int j = 1; j < kPackSize; ++j) packs[i][j] = packs[i][0];
  }

  Pack& result = packs[0];
  for (int step = 0; step < job.steps; ++step) {
    functors::with_functor(job.functors[step], [&]<class Functor>(Functor) {
      if constexpr (kChain ? functors::kIsInChains<Functor> && Functor::kInputs <= kInputs
                           : Functor::kInputs == kInputs && functors::kTakes<Functor, float>) {
#pragma unroll
        for (int j = 0; j < kPackSize; ++j)
          result[j] = functors::apply<Functor>(job.scalars, [&](int i) { return packs[i][j]; });
        if constexpr (kChain && Functor::kInputs == 2) drop_second(packs);
      }
    });
    if constexpr (!kChain) break;
  }
  if (job.accumulate) {
    const Pack old = unpack(bits[0], job.elements[0]);
#pragma unroll
    for (int j = 0; j < kPackSize; ++j) result[j] += old[j];
  }
  if (is_byte(job.elements[0])) return put_bytes(job.data[0] + offsets[0], job.elements[0], result);
  put(job.data[0] + offsets[0], job.elements[0], result);
}

__device__ std::uint64_t read(const std::byte* at, Element element, bool misaligned) {
  if (!misaligned) return load_bits(at, size_of(element));
  std::uint64_t bits = 0;
  for (int i = 0; i < size_of(element); ++i) bits |= load_bits(at + i, 1) << (8 * i);
  return bits;
}

__device__ void write(std::byte* at, Element element, bool misaligned, std::uint64_t bits) {
  if (!misaligned) return store_bits(at, size_of(element), bits);
  for (int i = 0; i < size_of(element); ++i) store_bits(at + i, 1, bits >> (8 * i));
}

template <class T>
__global__ void __launch_bounds__(kBlockSize)
    map_elements(const __grid_constant__ MapJob<kMaxMapInputs> job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  std::uint64_t bits[1 + kMaxMapInputs] = {};
#pragma unroll
  for (int i = 0; i <= kMaxMapInputs; ++i) {
    if (i == 0 ? job.accumulate : i <= job.inputs)
      bits[i] = read(job.data[i] + offsets[i], job.elements[i], job.misaligned);
  }
  T values[kMaxMapInputs] = {};
#pragma unroll
  for (int i = 0; i < kMaxMapInputs; ++i) {
    if (i < job.inputs) values[i] = from_bits<T>(job.elements[1 + i], bits[1 + i]);
  }
  T& result = values[0];
  for (int step = 0; step < job.steps; ++step) {
    functors::with_functor(job.functors[step], [&]<class Functor>(Functor) {
      if constexpr (functors::kTakes<Functor, T>) {
        result = functors::apply<Functor>(job.scalars, [&](int i) { return values[i]; });
        if constexpr (Functor::kInputs == 2) drop_second(values);
      }
    });
  }
  const Element element = job.elements[0];
  write(job.data[0] + offsets[0], element, job.misaligned,
        job.accumulate ? added_bits(element, bits[0], result) : to_bits(element, result));
}

/// One box of a map, with its operands' addresses.
class Launcher {
 public:
  Launcher(const Map& map, const Pointers& data, const Scalars& scalars, StreamHandle stream)
      : map_(map), data_(data), scalars_(scalars), stream_(stream) {}

  void advance(const Steps& bytes, std::int64_t times) {
    for (int i = 0; i <= map_.inputs; ++i) data_[i] += bytes[i] * times;
  }

  void run(std::span<const Loop> loops) {
    if (map_.functors.empty()) {
      if (!is_misaligned() && transpose(map_, loops, data_[0], data_[1], stream_)) return;
      if (map_.elements[0] == map_.elements[1] && !map_.accumulate)
        return move(loops, size_of(map_.elements[0]), data_[0], data_[1], stream_);
    }
    if (!suits_packs(loops)) return run_elements(loops);
    const Loop inner = loops.back();
    Loop packed[kMaxLoops];
    Loop& packs = *(std::ranges::copy(loops, packed).out - 1);
    packs.size /= kPackSize;
    for (std::int64_t& stride : packs.strides) stride *= kPackSize;
    run_packs<kMostPackedInputs>({packed, loops.size()});
    if (inner.size % kPackSize == 0) return;
    advance(packs.strides, packs.size);
    packs = {inner.size % kPackSize, inner.strides};
    run_elements({packed, loops.size()});
  }

 private:
  bool is_misaligned() const {
    for (int i = 0; i <= map_.inputs; ++i) {
      if (!is_aligned(data_[i], size_of(map_.elements[i]))) return true;
    }
    return false;
  }

  bool suits_packs(std::span<const Loop> loops) const {
    if (map_.domain != Domain::f32 || loops.empty() || loops.back().size < kPackSize) return false;
    if (map_.inputs > kMostPackedInputs) return false;
    if (is_misaligned() || (map_.accumulate && size_of(map_.elements[0]) == 1)) return false;
    // A second launch for the rest costs more than a small map does.
    if (loops.back().size % kPackSize != 0 && loops.back().size < kBlockSize) return false;
    for (int i = 0; i <= map_.inputs; ++i) {
      const std::int64_t size = size_of(map_.elements[i]);
      const std::int64_t alignment = std::min<std::int64_t>(kPackAlignment, size * kPackSize);
      if (!has_packs(map_.elements[i]) && !is_byte(map_.elements[i])) return false;
      if (loops.back().strides[i] == 0) continue;
      if (loops.back().strides[i] != size || !is_aligned(data_[i], alignment)) return false;
      for (const Loop& loop : loops.first(loops.size() - 1)) {
        if (loop.strides[i] % alignment != 0) return false;
      }
    }
    return true;
  }

  template <int kInputs>
  MapJob<kInputs> job_for(std::span<const Loop> loops) const {
    MapJob<kInputs> job = {};
    job.nest = Nest<1 + kInputs>(loops);
    for (int i = 0; i <= map_.inputs && i <= kInputs; ++i) {
      job.data[i] = data_[i];
      job.elements[i] = map_.elements[i];
      job.repeats[i] = !loops.empty() && loops.back().strides[i] == 0;
    }
    std::ranges::copy(scalars_, job.scalars);
    std::ranges::copy(map_.functors, job.functors);
    job.steps = static_cast<int>(map_.functors.size());
    job.inputs = map_.inputs;
    job.accumulate = map_.accumulate;
    job.misaligned = is_misaligned();
    return job;
  }

  template <int kInputs>
  void run_packs(std::span<const Loop> loops) const {
    if constexpr (kInputs > 1) {
      if (map_.inputs < kInputs) return run_packs<kInputs - 1>(loops);
    }
    const auto job = job_for<kInputs>(loops);
    launch_each(job.steps > 1 ? map_packs<kInputs, true> : map_packs<kInputs, false>,
                job.nest.count, stream_, job);
  }

  void run_elements(std::span<const Loop> loops) const {
    const auto job = job_for<kMaxMapInputs>(loops);
    const auto kernel = map_.domain == Domain::f32   ? map_elements<float>
                        : map_.domain == Domain::f64 ? map_elements<double>
                                                     : map_elements<std::int64_t>;
    launch_each(kernel, job.nest.count, stream_, job);
  }

  const Map& map_;
  Pointers data_;
  const Scalars& scalars_;
  StreamHandle stream_;
};

}  // namespace

std::optional<int> find_functor(std::string_view name, Domain domain) {
  std::optional<int> found;
  int number = 0;
  functors::for_each_functor([&]<class Functor>(Functor) {
    const bool takes = domain == Domain::i64 ? functors::kTakes<Functor, std::int64_t>
                                             : functors::kTakes<Functor, float>;
    if (takes && name == Functor::kName) found = number;
    ++number;
  });
  return found;
}

void launch(const Map& map, const Pointers& data, const Scalars& scalars, StreamHandle stream) {
  for (const Box& box : map.boxes) {
    Launcher launcher(map, data, scalars, stream);
    launcher.advance(box.offsets, 1);
    launcher.run(box.loops);
  }
}

}  // namespace opweave::kernels::cuda
