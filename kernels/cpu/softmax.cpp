// Three passes over one row while it is in cache: its maximum, the exponentials and their sum, and
// the division. Vectors lie along the row if it is contiguous, and across rows otherwise. The
// maximum may miss a NaN, which then reaches every result through the sum.

#include "kernels/cpu/softmax.hpp"

#include <algorithm>
#include <limits>

#include "kernels/cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

void along_row(std::int64_t length, const float* x, float* y) {
  Vector largest = splat(kLowest);
  for_each_vector(length, [&](std::int64_t i, auto access) {
    largest = hn::Max(largest, access.load_or(kLowest, x + i));
  });
  largest = hn::MaxOfLanes(Floats(), largest);
  Vector sum = splat(0);
  for_each_vector(length, [&](std::int64_t i, auto access) {
    const Vector power = exp(access.load_or(kLowest, x + i) - largest);
    access.store(power, y + i);
    sum += power;
  });
  const Vector scale = splat(1) / hn::SumOfLanes(Floats(), sum);
  for_each_vector(length, [&](std::int64_t i, auto access) {
    access.store(access.load(y + i) * scale, y + i);
  });
}

void across_rows(const Softmax& s, std::int64_t count, const float* x, float* y) {
  const std::int64_t size = s.length * s.inner;
  for_each_vector(count, [&](std::int64_t first, auto access) {
    Vector largest = splat(kLowest);
    for (std::int64_t i = first; i < size; i += s.inner)
      largest = hn::Max(largest, access.load(x + i));
    Vector sum = splat(0);
    for (std::int64_t i = first; i < size; i += s.inner) {
      const Vector power = exp(access.load(x + i) - largest);
      access.store(power, y + i);
      sum += power;
    }
    const Vector scale = splat(1) / sum;
    for (std::int64_t i = first; i < size; i += s.inner)
      access.store(access.load(y + i) * scale, y + i);
  });
}

void softmax_piece(const Softmax& s, std::int64_t count, const float* x, float* y) {
  if (s.inner == 1) return along_row(s.length, x, y);
  across_rows(s, count, x, y);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(softmax_piece);

void run(const Softmax& softmax, const float* x, float* y) {
  // Threads share the inner axis in pieces of a few cache lines.
  constexpr std::int64_t kPiece = 64;
  const std::int64_t pieces = (softmax.inner + kPiece - 1) / kPiece;
  parallel_for(
      softmax.outer * pieces, softmax.threads, [&](std::int64_t begin, std::int64_t end, int) {
        for (std::int64_t piece = begin; piece < end; ++piece) {
          const std::int64_t first = piece % pieces * kPiece;
          const std::int64_t offset = (piece / pieces * softmax.length * softmax.inner) + first;
          HWY_DYNAMIC_DISPATCH(softmax_piece)(softmax, std::min(kPiece, softmax.inner - first),
                                              x + offset, y + offset);
        }
      });
}

}  // namespace opweave::kernels
#endif
