// Each image is cut into chunks, whose results go to a [chunks][images][lanes] workspace and are
// then merged pairwise. So one large image keeps every thread busy, its sum stays accurate, and the
// bits do not depend on the number of threads. Within a chunk, row-major data is vectorized along
// the pixels. Other layouts are vectorized along the lanes (channels) and take eight pixels at a
// time, few enough streams for the prefetcher.

#include "kernels/cpu/pool/global_pool.hpp"

#include <algorithm>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool/global_pool.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/pool/pooling-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using namespace pooling;

constexpr std::int64_t kPixelsAtOnce = 8;

/// Merges the lanes of `result` into element `at`.
template <class R>
HWY_INLINE void store_merged(R result, Partials to, std::int64_t at) {
  if constexpr (std::is_same_v<R, Sum>) {
    to.values[at] = hn::ReduceSum(Floats(), result.value);
  } else {
    const Mask nan = hn::IsNaN(result.value);
    const bool ordered = hn::AllFalse(Floats(), nan);
    const float largest =
        ordered ? hn::ReduceMax(Floats(), result.value) : std::numeric_limits<float>::quiet_NaN();
    to.values[at] = largest;
    if constexpr (kLocates<R>) {
      const auto winners = hn::RebindMask(Unsigned(), hn::Or(nan, result.value == splat(largest)));
      const Positions where =
          hn::IfThenElse(winners, result.where, position(ordered ? kNowhere : 0));
      to.positions[at] = std::bit_cast<float>(ordered ? hn::ReduceMin(Unsigned(), where)
                                                      : hn::ReduceMax(Unsigned(), where));
    }
  }
}

/// `count` contiguous pixels, of which the first has position `first`.
template <class R>
HWY_INLINE R reduce_contiguous(const float* from, std::int64_t first, std::int64_t count) {
  const auto vector_at = [=](std::int64_t i, auto access) {
    return found<R>(access.load_or(R::kNone, from + i),
                    hn::Iota(Unsigned(), 0) + position(first + i));
  };
  const R whole =
      fold<R>(count / kLanes, [=](std::int64_t k) { return vector_at(k * kLanes, Whole{}); });
  const std::int64_t rest = count % kLanes;
  if (rest == 0) return whole;
  return merge(whole, vector_at(count - rest, Part{static_cast<std::size_t>(rest)}));
}

template <class R>
HWY_NOINLINE HWY_FLATTEN void reduce_chunks(const GlobalPool& pool, std::int64_t begin,
                                            std::int64_t end, const float* x, Partials partials) {
  const std::int64_t lanes = pool.lanes;
  const std::int64_t chunks = pool.chunks();
  for (std::int64_t task = begin; task < end; ++task) {
    const std::int64_t image = task / chunks;
    const std::int64_t first = task % chunks * pool.chunk_size();
    const std::int64_t last = std::min(first + pool.chunk_size(), pool.pixels);
    const std::int64_t at = ((task % chunks * pool.images) + image) * lanes;
    const float* from = x + (image * pool.pixels * lanes);
    if (lanes == 1) {
      store_merged(reduce_contiguous<R>(from + first, first, last - first), partials, at);
      continue;
    }
    for (std::int64_t pixel = first; pixel < last; pixel += kPixelsAtOnce) {
      for_each_vector(lanes, [&](std::int64_t i, auto access) {
        const R some =
            fold_in_order<R>(pixel, std::min(pixel + kPixelsAtOnce, last), [&](std::int64_t p) {
              return found<R>(access.load(from + (p * lanes) + i), position(p));
            });
        partials.store(pixel == first ? some : merge(partials.load<R>(access, at + i), some),
                       access, at + i);
      });
    }
  }
}

template <class R>
HWY_NOINLINE HWY_FLATTEN void merge_chunks(const GlobalPool& pool, std::int64_t begin,
                                           std::int64_t end, Partials partials, float* y,
                                           std::int64_t* indices) {
  const std::int64_t outputs = pool.images * pool.lanes;
  const std::int64_t chunks = pool.chunks();
  const Partials results = kLocates<R> ? partials : Partials{y};
  for_each_vector(end - begin, [&](std::int64_t i, auto access) {
    R result = fold<R>(chunks, [=](std::int64_t chunk) {
      return partials.load<R>(access, (chunk * outputs) + begin + i);
    });
    if constexpr (std::is_same_v<R, Sum>) {
      result.value = result.value / splat(static_cast<float>(pool.pixels));
    }
    results.store(result, access, begin + i);
  });
  if (kLocates<R>) results.deliver(begin, end, 0, y, indices);
}

template <class R>
void pool_with(const GlobalPool& pool, const float* x, float* y, std::int64_t* indices,
               float* workspace) {
  const std::int64_t outputs = pool.images * pool.lanes;
  const std::int64_t size = pool.chunks() * outputs;
  const Partials partials{workspace, kLocates<R> ? workspace + size : nullptr};
  parallel_for(pool.images * pool.chunks(), pool.threads,
               [&](std::int64_t begin, std::int64_t end, int) {
                 reduce_chunks<R>(pool, begin, end, x, partials);
               });
  parallel_for(outputs, threads_for(size, pool.threads),
               [&](std::int64_t begin, std::int64_t end, int) {
                 merge_chunks<R>(pool, begin, end, partials, y, indices);
               });
}

void pool_images(const GlobalPool& pool, const float* x, float* y, std::int64_t* indices,
                 float* workspace) {
  const auto with_kind = pool.kind == PoolKind::average ? pool_with<Sum>
                         : pool.kind == PoolKind::max   ? pool_with<Max>
                                                        : pool_with<ArgMax>;
  with_kind(pool, x, y, indices, workspace);
}

/// Writes the pixels from `begin` to `end`, counted over all images.
void spread_gradient(const GlobalPool& pool, std::int64_t begin, std::int64_t end,
                     const float* grad, float* grad_x) {
  const std::int64_t lanes = pool.lanes;
  const auto divisor = static_cast<float>(pool.pixels);
  for (std::int64_t image = begin / pool.pixels; begin < end; ++image) {
    const std::int64_t stop = std::min((image + 1) * pool.pixels, end);
    if (lanes == 1) {
      std::fill(grad_x + begin, grad_x + stop, grad[image] / divisor);
    } else {
      for (std::int64_t pixel = begin; pixel < stop; ++pixel) {
        for_each_vector(lanes, [&](std::int64_t i, auto access) {
          access.store(access.load(grad + (image * lanes) + i) / splat(divisor),
                       grad_x + (pixel * lanes) + i);
        });
      }
    }
    begin = stop;
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(pool_images);
HWY_EXPORT(spread_gradient);

std::int64_t workspace_bytes(const GlobalPool& pool) {
  const std::int64_t rows = pool.kind == PoolKind::max_with_indices ? 2 : 1;
  return rows * pool.chunks() * pool.images * pool.lanes * std::int64_t{sizeof(float)};
}

void run(const GlobalPool& pool, const float* x, float* y, std::int64_t* indices, void* workspace) {
  HWY_DYNAMIC_DISPATCH(pool_images)(pool, x, y, indices, static_cast<float*>(workspace));
}

void run_backward(const GlobalPool& pool, const float* grad, float* grad_x) {
  parallel_for(pool.images * pool.pixels, pool.threads,
               [&](std::int64_t begin, std::int64_t end, int) {
                 HWY_DYNAMIC_DISPATCH(spread_gradient)(pool, begin, end, grad, grad_x);
               });
}

}  // namespace opweave::kernels
#endif
