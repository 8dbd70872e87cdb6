#include "kernels/cpu/gemm/row_dots.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/row_dots.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/widening-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

template <class T>
double dot(const T* a, const T* b, std::int64_t length) {
  using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const hn::ScalableTag<Sum> tag;
  constexpr std::int64_t kStep = hn::MaxLanes(tag);
  // Four sums hide the latency of a multiply-add.
  constexpr int kSums = 4;
  const auto load = [&](const T* from) HWY_ATTR {
    if constexpr (std::is_same_v<T, double>) {
      return hn::LoadU(tag, from);
    } else {
      return load_widened(from);
    }
  };
  hn::Vec<decltype(tag)> sums[kSums];
  for (auto& sum : sums) sum = hn::Zero(tag);
  std::int64_t i = 0;
  for (; i + (kSums * kStep) <= length; i += kSums * kStep) {
#pragma GCC unroll 4
    for (int k = 0; k < kSums; ++k)
      sums[k] = hn::MulAdd(load(a + i + (k * kStep)), load(b + i + (k * kStep)), sums[k]);
  }
  for (; i < length; i += kStep) {
    T rest[2][kStep] = {};
    std::copy(a + i, a + std::min(i + kStep, length), rest[0]);
    std::copy(b + i, b + std::min(i + kStep, length), rest[1]);
    sums[0] = hn::MulAdd(load(rest[0]), load(rest[1]), sums[0]);
  }
  return hn::ReduceSum(tag, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class T>
void sum_chunks_as(const RowDots& d, const void* matrix, const void* vector, double* sums,
                   std::int64_t begin, std::int64_t end) {
  for (std::int64_t i = begin; i < end; ++i) {
    const std::int64_t first = i % d.chunks() * RowDots::kChunk;
    sums[i] =
        dot(static_cast<const T*>(matrix) + (i / d.chunks() * d.row_stride) + first,
            static_cast<const T*>(vector) + first, std::min(RowDots::kChunk, d.length - first));
  }
}

void sum_chunks(const RowDots& d, const void* matrix, const void* vector, double* sums,
                std::int64_t begin, std::int64_t end) {
  const auto sum = d.element == Element::f64   ? sum_chunks_as<double>
                   : d.element == Element::f32 ? sum_chunks_as<float>
                   : d.element == Element::f16 ? sum_chunks_as<hwy::float16_t>
                                               : sum_chunks_as<hwy::bfloat16_t>;
  sum(d, matrix, vector, sums, begin, end);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(sum_chunks);

void RowDots::run(const void* matrix, const void* vector, void* result, void* workspace) const {
  auto* const sums = static_cast<double*>(workspace);
  parallel_for(rows * chunks(), threads, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(sum_chunks)(*this, matrix, vector, sums, begin, end);
  });
  for (std::int64_t i = 0; i < rows; ++i) {
    const double sum = std::accumulate(sums + (i * chunks()), sums + ((i + 1) * chunks()), 0.0);
    if (element == Element::f64) {
      static_cast<double*>(result)[i] = sum;
    } else {
      static_cast<float*>(result)[i] = static_cast<float>(sum);
    }
  }
}

}  // namespace opweave::kernels
#endif
