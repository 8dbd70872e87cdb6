// The forward pools, each written as a Gather for the kernels of windows.cuh. Overlapping windows
// find their shared pixels in the cache, so the input comes from memory once.

#include "kernels/cuda/int8/quantization_params.cuh"
#include "kernels/cuda/pool/pool.hpp"
#include "kernels/cuda/pool/windows.cuh"

namespace opweave::kernels::cuda {
namespace {

struct PoolTaps {
  __device__ PoolWindow run(int axis, std::int64_t position) const {
    return window_at(axes[axis], position);
  }
  __device__ static WeightedTap tap(const PoolWindow& window, std::int64_t i) {
    return {window.source(i), 1};
  }

  PerAxis<PoolAxis> axes;
};

struct Average : PoolTaps, SumGather {
  __device__ static void close(State& sum, const PerAxis<PoolWindow>& runs) {
    const float share = 1 / static_cast<float>(runs[0].divisor * runs[1].divisor * runs[2].divisor);
#pragma unroll
    for (float& value : sum.values) value *= share;
  }
};

struct QuantizedAverage : PoolTaps {
  /// A window may be a whole image, whose sum 32 bits do not always hold.
  using State = PerPlace<std::int64_t>;
  static constexpr int kInFlight = 2;

  __device__ static State start() { return {}; }

  __device__ PackBits fetch(const GroupAccess& group, std::int64_t pixel) const {
    return group.fetch_bytes(input, pixel);
  }

  __device__ static void add(State& sums, const GroupAccess& group, const PackBits& bits,
                             WeightedTap /*tap*/) {
    const Pack values = group.bytes(bits);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) sums[i] += static_cast<int>(values[i]);
  }

  __device__ static void close(State& /*sums*/, const PerAxis<PoolWindow>& /*runs*/) {}

  __device__ static State merge(State a, const State& b) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) a[i] += b[i];
    return a;
  }

  __device__ void store(const GroupAccess& group, const State& sums, bool /*accumulate*/) const {
    const LoadedQuantization x = LoadedQuantization::of(from);
    const PerAxis<std::int64_t> at = size.locate(group.pixel());
    auto sum_of_zeros = static_cast<std::int64_t>(x.zero_point);
    std::int64_t divisor = 1;
#pragma unroll
    for (int axis = 0; axis < kImageAxes; ++axis) {
      const PoolWindow window = run(axis, at[axis]);
      sum_of_zeros *= window.count;
      divisor *= window.divisor;
    }
    Pack means;
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      means[i] = __fmul_rn(static_cast<float>(sums[i] - sum_of_zeros), x.scale) /
                 static_cast<float>(divisor);
    }
    if (to.scale == nullptr) return group.of(Element::f32).store_floats(output, means, false);
    const LoadedQuantization y = LoadedQuantization::of(to);
#pragma unroll
    for (float& mean : means.values) mean = y.whole(mean / y.scale);
    group.of(y.element).store_bytes(output, means);
  }

  ImageSize size;
  const void* input;
  QuantizationParams from;
  void* output;
  QuantizationParams to;
};

constexpr float kLowest = -std::numeric_limits<float>::infinity();

__device__ bool replaces(float value, float largest) {
  return value > largest || std::isnan(value);
}

/// What Maximum and LocatedMaximum have in common. They compare 8-bit values as floats too.
template <bool kOfBytes>
struct MaxGather : PoolTaps {
  static constexpr int kInFlight = 2;

  __device__ PackBits fetch(const GroupAccess& group, std::int64_t pixel) const {
    return kOfBytes ? group.fetch_bytes(input, pixel) : group.fetch_floats(input, pixel);
  }
  __device__ static Pack values_of(const GroupAccess& group, const PackBits& bits) {
    return kOfBytes ? group.bytes(bits) : group.floats(bits);
  }
  __device__ void store_values(const GroupAccess& group, const Pack& values,
                               bool accumulate) const {
    kOfBytes ? group.store_bytes(output, values) : group.store_floats(output, values, accumulate);
  }
  template <class State>
  __device__ static void close(State& /*state*/, const PerAxis<PoolWindow>& /*runs*/) {}

  const void* input;
  void* output;
};

template <bool kOfBytes>
struct Maximum : MaxGather<kOfBytes> {
  using State = Pack;

  __device__ static State start() {
    State state;
#pragma unroll
    for (float& value : state.values) value = kLowest;
    return state;
  }

  __device__ static void add(State& state, const GroupAccess& group, const PackBits& bits,
                             WeightedTap /*tap*/) {
    state = merge(state, Maximum::values_of(group, bits));
  }

  __device__ static State merge(State a, const State& b) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) a[i] = replaces(b[i], a[i]) ? b[i] : a[i];
    return a;
  }

  __device__ void store(const GroupAccess& group, const State& state, bool accumulate) const {
    this->store_values(group, state, accumulate);
  }
};

/// A maximum with its index: that of the window's last NaN, or else of its first maximum.
template <bool kOfBytes>
struct LocatedMaximum : MaxGather<kOfBytes> {
  struct State {
    Pack values;
    PerPlace<int> pixels;
  };

  __device__ static State start() {
    return {Maximum<kOfBytes>::start(), {-1, -1, -1, -1, -1, -1, -1, -1}};
  }

  /// One thread's taps come in the order of their pixels.
  __device__ static void add(State& state, const GroupAccess& group, const PackBits& bits,
                             WeightedTap tap) {
    const Pack values = LocatedMaximum::values_of(group, bits);
    const bool first = state.pixels[0] < 0;
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (!first && !replaces(values[i], state.values[i])) continue;
      state.values[i] = values[i];
      state.pixels[i] = static_cast<int>(tap.source);
    }
  }

  __device__ static State merge(State a, const State& b) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      // As unsigned, the -1 of a thread without taps comes after every pixel, and its -inf loses.
      const bool b_is_later =
          static_cast<unsigned>(b.pixels[i]) > static_cast<unsigned>(a.pixels[i]);
      const bool b_wins =
          b_is_later ? replaces(b.values[i], a.values[i]) : !replaces(a.values[i], b.values[i]);
      if (!b_wins) continue;
      a.values[i] = b.values[i];
      a.pixels[i] = b.pixels[i];
    }
    return a;
  }

  __device__ void store(const GroupAccess& group, const State& state, bool accumulate) const {
    if (this->output != nullptr) this->store_values(group, state.values, accumulate);
    group.store_indices(indices, state.pixels);
  }

  std::int64_t* indices;
};

template <bool kOfBytes>
void launch_maxima(const ImagePool& pool, const void* x, void* out, std::int64_t* indices,
                   void* partials, StreamHandle stream) {
  const MaxGather<kOfBytes> gather{{pool.axes}, x, out};
  if (indices == nullptr)
    return launch_windows(pool.windows, Maximum<kOfBytes>{gather}, partials, stream, x, out);
  launch_windows(pool.windows, LocatedMaximum<kOfBytes>{gather, indices}, partials, stream, x, out,
                 indices);
}

}  // namespace

void average_pool(const ImagePool& pool, const void* x, void* out, void* partials,
                  StreamHandle stream) {
  launch_windows(pool.windows, Average{{pool.axes}, {x, out}}, partials, stream, x, out);
}

void quantized_average_pool(const ImagePool& pool, const void* x, const QuantizationParams& from,
                            void* out, const QuantizationParams& to, void* partials,
                            StreamHandle stream) {
  const QuantizedAverage gather{{pool.axes}, pool.windows.output, x, from, out, to};
  launch_windows(pool.windows, gather, partials, stream, x, out);
}

void max_pool(const ImagePool& pool, const void* x, void* out, std::int64_t* indices,
              void* partials, StreamHandle stream) {
  const auto run = is_byte(pool.windows.element) ? launch_maxima<true> : launch_maxima<false>;
  run(pool, x, out, indices, partials, stream);
}

}  // namespace opweave::kernels::cuda
