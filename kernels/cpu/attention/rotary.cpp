// Vectors lie along a row. If the elements of a pair are in the two halves of the rotated part, one
// vector is loaded from each half. If they are interleaved, neighbours are swapped within one
// vector. Rows that are not contiguous f32 pass through buffers on the stack, 128 pairs at a time,
// which is a whole head in the usual models.

#include "kernels/cpu/attention/rotary.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/rotary.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kChunk = 128;

/// Half a vector of angles, each one twice.
HWY_INLINE Vector load_doubled(const float* from, Whole /*access*/) {
  const Vector half = hn::ResizeBitCast(Floats(), hn::LoadU(hn::Half<Floats>(), from));
  return hn::InterleaveWholeLower(Floats(), half, half);
}

HWY_INLINE Vector load_doubled(const float* from, Part access) {
  const Vector half = Part{access.count / 2}.load(from);
  return hn::InterleaveWholeLower(Floats(), half, half);
}

void rotate_row(const Rotary& r, const Pointers& row) {
  const StridedFloats& y = r.operands[0];
  const auto at = [&](int operand, std::int64_t i) {
    return row[operand] + (i * r.operands[operand].stride());
  };
  HWY_ALIGN float buffer[4 * kChunk];
  const auto read = [&](int operand, std::int64_t i, std::int64_t count, int slot) {
    return r.operands[operand].read(at(operand, i), count, buffer + (slot * kChunk));
  };
  const Vector direction = splat(r.direction);
  for (std::int64_t pair = 0; pair < r.pairs; pair += kChunk) {
    const std::int64_t count = std::min(kChunk, r.pairs - pair);
    const float* const cos = read(2, pair, count, 2);
    const float* const sin = read(3, pair, count, 3);
    if (r.interleaved) {
      const Vector signs = hn::OddEven(direction, hn::Neg(direction));
      const float* const x = read(1, 2 * pair, 2 * count, 0);
      float* const out = y.target(at(0, 2 * pair), buffer);
      for_each_vector(2 * count, [&](std::int64_t i, auto access) {
        const Vector values = access.load(x + i);
        const Vector s = load_doubled(sin + (i / 2), access) * signs;
        const Vector c = load_doubled(cos + (i / 2), access);
        access.store(hn::MulAdd(hn::Reverse2(Floats(), values), s, values * c), out + i);
      });
      y.commit(out, 2 * count, at(0, 2 * pair));
    } else {
      const float* const first = read(1, pair, count, 0);
      const float* const second = read(1, r.pairs + pair, count, 1);
      float* const first_out = y.target(at(0, pair), buffer);
      float* const second_out = y.target(at(0, r.pairs + pair), buffer + kChunk);
      for_each_vector(count, [&](std::int64_t i, auto access) {
        const Vector a = access.load(first + i);
        const Vector b = access.load(second + i);
        const Vector c = access.load(cos + i);
        const Vector s = access.load(sin + i) * direction;
        access.store(hn::NegMulAdd(b, s, a * c), first_out + i);
        access.store(hn::MulAdd(a, s, b * c), second_out + i);
      });
      y.commit(first_out, count, at(0, pair));
      y.commit(second_out, count, at(0, r.pairs + pair));
    }
  }
  for (std::int64_t i = 2 * r.pairs; i < r.size; i += kChunk) {
    const std::int64_t count = std::min(kChunk, r.size - i);
    y.store(read(1, i, count, 0), count, at(0, i));
  }
}

void rotate_rows(const Rotary& r, const Pointers& data, std::int64_t begin, std::int64_t end) {
  const Loop& inner = r.loops.back();
  while (begin < end) {
    Pointers row = data;
    std::int64_t rest = begin;
    for (auto loop = r.loops.rbegin(); loop != r.loops.rend(); rest /= loop->size, ++loop) {
      for (int i = 0; i < Rotary::kOperands; ++i) row[i] += rest % loop->size * loop->strides[i];
    }
    const std::int64_t stop = std::min(end, begin + inner.size - (begin % inner.size));
    for (; begin < stop; ++begin) {
      rotate_row(r, row);
      for (int i = 0; i < Rotary::kOperands; ++i) row[i] += inner.strides[i];
    }
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(rotate_rows);

void run(const Rotary& rotary, const Pointers& data) {
  std::int64_t rows = 1;
  for (const Loop& loop : rotary.loops) rows *= loop.size;
  parallel_for(rows, rotary.threads, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(rotate_rows)(rotary, data, begin, end);
  });
}

}  // namespace opweave::kernels
#endif
