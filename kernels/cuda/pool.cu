// Pools as Gathers of windows.cuh. Overlapping windows find their shared pixels in the cache, so
// the input comes from memory once.

#include "kernels/cuda/pool.hpp"
#include "kernels/cuda/windows.cuh"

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

constexpr float kLowest = -std::numeric_limits<float>::infinity();

__device__ bool replaces(float value, float largest) {
  return value > largest || std::isnan(value);
}

/// What the two kinds of maximum have in common.
struct MaxGather : PoolTaps {
  static constexpr int kInFlight = 2;

  __device__ PackBits fetch(const GroupAccess& group, std::int64_t pixel) const {
    return group.fetch_floats(input, pixel);
  }
  template <class State>
  __device__ static void close(State& /*state*/, const PerAxis<PoolWindow>& /*runs*/) {}

  const void* input;
  void* output;
};

struct Maximum : MaxGather {
  using State = Pack;

  __device__ static State start() {
    State state;
#pragma unroll
    for (float& value : state.values) value = kLowest;
    return state;
  }

  __device__ static void add(State& state, const GroupAccess& group, const PackBits& bits,
                             WeightedTap /*tap*/) {
    state = merge(state, group.floats(bits));
  }

  __device__ static State merge(State a, const State& b) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) a[i] = replaces(b[i], a[i]) ? b[i] : a[i];
    return a;
  }

  __device__ void store(const GroupAccess& group, const State& state, bool accumulate) const {
    group.store_floats(output, state, accumulate);
  }
};

/// Finds the last NaN, or else the first maximum.
struct LocatedMaximum : MaxGather {
  struct State {
    Pack values;
    PerPlace<int> pixels;
  };

  __device__ static State start() { return {Maximum::start(), {-1, -1, -1, -1, -1, -1, -1, -1}}; }

  /// One thread's taps come in the order of their pixels.
  __device__ static void add(State& state, const GroupAccess& group, const PackBits& bits,
                             WeightedTap tap) {
    const Pack values = group.floats(bits);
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
    if (output != nullptr) group.store_floats(output, state.values, accumulate);
    group.store_indices(indices, state.pixels);
  }

  std::int64_t* indices;
};

}  // namespace

void average_pool(const ImagePool& pool, const void* x, void* out, void* partials,
                  StreamHandle stream) {
  launch_windows(pool.windows, Average{{pool.axes}, {x, out}}, partials, stream, x, out);
}

void max_pool(const ImagePool& pool, const void* x, void* out, std::int64_t* indices,
              void* partials, StreamHandle stream) {
  const MaxGather gather{{pool.axes}, x, out};
  if (indices == nullptr)
    return launch_windows(pool.windows, Maximum{gather}, partials, stream, x, out);
  launch_windows(pool.windows, LocatedMaximum{gather, indices}, partials, stream, x, out, indices);
}

}  // namespace opweave::kernels::cuda
