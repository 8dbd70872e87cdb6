// A batch of a few vectors goes through all the stages of a Rescale together, in registers, so that
// the branches that choose the stages are taken once for the batch. The values are stored in
// between, in L1, only if the Rescale has `steps`.

#include "kernels/cpu/int8/requantize.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/requantize.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToSigned<Floats>;
using tiles::kWidth;

template <class D>
HWY_INLINE auto load_as(D d, const std::byte* from, Whole /*access*/) {
  return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
}
template <class D>
HWY_INLINE auto load_as(D d, const std::byte* from, Part part) {
  return hn::LoadN(d, reinterpret_cast<const hn::TFromD<D>*>(from), part.count);
}
template <class V>
HWY_INLINE void store_as(V value, std::byte* to, Whole /*access*/) {
  hn::StoreU(value, hn::DFromV<V>(), reinterpret_cast<hn::TFromV<V>*>(to));
}
template <class V>
HWY_INLINE void store_as(V value, std::byte* to, Part part) {
  hn::StoreN(value, hn::DFromV<V>(), reinterpret_cast<hn::TFromV<V>*>(to), part.count);
}

/// A few vectors of real numbers in registers. They are read from and written to places that are
/// `step` bytes apart.
template <int kCount, class Access>
struct Batch {
  template <class Body>
  HWY_INLINE void each(const Body& body) {
    HWY_UNROLL(6)
    for (int i = 0; i < kCount; ++i) body(i, values[i]);
  }

  /// Loads and dequantizes one vector for each of the batch's, and calls `use(value, real)` with
  /// both.
  template <class Use>
  HWY_INLINE void read(const std::byte* from, std::int64_t step, const QuantizationParams& code,
                       const Use& use) {
    const auto bytes = [&](auto type) {
      const hn::Rebind<decltype(type), Floats> d;
      each([&](int i, Vector& value) {
        const auto whole = hn::PromoteTo(Words(), load_as(d, from + (i * step), access));
        use(value, (hn::ConvertTo(Floats(), whole) - splat(code.zero_point)) * splat(code.scale));
      });
    };
    if (code.element == Element::u8) return bytes(std::uint8_t{});
    if (code.element == Element::s8) return bytes(std::int8_t{});
    each([&](int i, Vector& value) { use(value, load_as(Floats(), from + (i * step), access)); });
  }

  /// Quantizes the values in place, but keeps them as floats and does not add the zero point.
  /// `factor` is the scale if kDivides, and otherwise its reciprocal.
  template <bool kDivides>
  HWY_INLINE void round(const QuantizationParams& code, float factor) {
    const float lowest = (code.element == Element::u8 ? 0.0F : -128.0F) - code.zero_point;
    each([&](int, Vector& value) {
      const Vector quotient = kDivides ? value / splat(factor) : value * splat(factor);
      value = clamped(hn::Round(quotient), splat(lowest), splat(lowest + 255));
    });
  }

  template <bool kDivides>
  HWY_INLINE void write(std::byte* to, std::int64_t step, const QuantizationParams& code,
                        float factor) {
    if (code.element == Element::f32)
      return each([&](int i, Vector& value) { store_as(value, to + (i * step), access); });
#if HWY_TARGET == HWY_AVX2
    if constexpr (kCount % 2 == 0) {
      if (code.element == Element::u8) return write_in_pairs<kDivides>(to, step, code, factor);
    }
#endif
    round<kDivides>(code, factor);
    each([&](int i, Vector& value) {
      // NaN becomes 0 or the least integer, whose lowest byte is 0 too.
      const auto whole = hn::ConvertInRangeTo(Words(), value + splat(code.zero_point));
      const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), whole);
      store_as(hn::TruncateTo(hn::Rebind<std::uint8_t, Floats>(), bits), to + (i * step), access);
    });
  }

#if HWY_TARGET == HWY_AVX2
  /// Writes u8 two vectors at a time, in half the instructions of the generic code, since AVX2's
  /// conversion rounds and its packs saturate. NaN becomes the least integer, and so 0.
  template <bool kDivides>
  HWY_INLINE void write_in_pairs(std::byte* to, std::int64_t step, const QuantizationParams& code,
                                 float factor) {
    const auto whole = [&](Vector value) {
      const Vector quotient = kDivides ? value / splat(factor) : value * splat(factor);
      return _mm256_cvtps_epi32(hn::Min(splat(255), quotient).raw);
    };
    const __m256i zero_point = _mm256_set1_epi16(static_cast<std::int16_t>(code.zero_point));
    HWY_UNROLL(3)
    for (int i = 0; i < kCount; i += 2) {
      const __m256i halves =
          _mm256_adds_epi16(_mm256_packs_epi32(whole(values[i]), whole(values[i + 1])), zero_point);
      const __m256i bytes = _mm256_packus_epi16(halves, halves);
      const __m128i both =
          _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1));
      _mm_storeu_si64(to + (i * step), both);
      _mm_storeh_pi(reinterpret_cast<__m64*>(to + ((i + 1) * step)), _mm_castsi128_ps(both));
    }
  }
#endif

  Access access;
  Vector values[kCount];
};

/// A Rescale without its steps, in local copies that the stores cannot alias. A batch lies down a
/// column of sums, or along a row of values.
template <bool kOfValues>
struct Stages {
  explicit Stages(const Rescale& r)
      : rounds(r.product.has_value()),
        product(r.product.value_or(QuantizationParams{})),
        product_factor(1 / product.scale),
        residual(r.residual),
        low(r.low),
        high(r.high),
        result(r.result),
        result_factor(kOfValues ? result.quantization.scale : 1 / result.quantization.scale) {}

  static std::int64_t step_of(const QuantizedMatrix& matrix) {
    return (kOfValues ? kLanes : matrix.stride) * size_of(matrix.quantization.element);
  }

  template <class B>
  HWY_INLINE void join(B& batch, std::int64_t row, std::int64_t column) const {
    if (!kOfValues && rounds) {
      batch.template round<false>(product, product_factor);
      batch.each([&](int, Vector& value) { value *= splat(product.scale); });
    }
    if (residual.data != nullptr) {
      batch.read(residual.at(row, column), step_of(residual), residual.quantization,
                 [](Vector& value, Vector real) { value += real; });
    }
    if (low != -RegisterEpilogue::kInfinity || high != RegisterEpilogue::kInfinity)
      batch.each([&](int, Vector& value) { value = clamped(value, splat(low), splat(high)); });
  }

  template <class B>
  HWY_INLINE void write(B& batch, std::int64_t row, std::int64_t column) const {
    batch.template write<kOfValues>(result.at(row, column), step_of(result), result.quantization,
                                    result_factor);
  }

  bool rounds;
  QuantizationParams product;
  float product_factor;
  QuantizedMatrix residual;
  float low;
  float high;
  QuantizedMatrix result;
  float result_factor;
};

constexpr auto kAssign = [](Vector& value, Vector real) { value = real; };

/// Calls `body(batch, row, column)` for batches down the columns of a chunk, counting from its
/// corner.
template <class Body>
HWY_INLINE void for_each_batch(const OutputChunk& chunk, const Body& body) {
  for_each_vector(chunk.columns, [&]<class Access>(std::int64_t column, Access access) {
    std::int64_t row = 0;
    if constexpr (std::is_same_v<Access, Whole>) {
      for (; row + kTileHeight <= chunk.rows; row += kTileHeight)
        body(Batch<kTileHeight, Whole>{access, {}}, row, column);
    }
    for (; row < chunk.rows; ++row) body(Batch<1, Access>{access, {}}, row, column);
  });
}

/// The same along `count` values.
template <class Body>
HWY_INLINE void for_each_batch(std::int64_t count, const Body& body) {
  constexpr int kCount = 4;
  std::int64_t done = 0;
  for (; done + (kCount * kLanes) <= count; done += kCount * kLanes)
    body(Batch<kCount, Whole>{}, done);
  for_each_vector(count - done, [&]<class Access>(std::int64_t i, Access access) {
    body(Batch<1, Access>{access, {}}, done + i);
  });
}

HWY_FLATTEN void rescale_panel(std::int32_t* sums, const ColumnTerms& given, const Rescale& rescale,
                               const OutputChunk& where) {
  const Stages<false> stages(rescale);
  const ColumnTerms terms = given;
  const OutputChunk chunk = where;
  const auto sum_at = [&](std::int64_t row, std::int64_t column) {
    return hn::LoadU(Words(), sums + (row * kWidth) + column) +
           hn::LoadU(Words(), terms.offsets + column);
  };
  if (stages.result.quantization.element == Element::i32) {
    for (std::int64_t row = 0; row < chunk.rows; ++row) {
      for_each_vector(chunk.columns, [&](std::int64_t column, auto access) {
        store_as(sum_at(row, column), stages.result.at(chunk.row + row, chunk.column + column),
                 access);
      });
    }
    return;
  }
  auto* const reals = reinterpret_cast<std::byte*>(sums);
  constexpr std::int64_t kStep = kWidth * sizeof(float);
  const auto real_at = [&](std::int64_t row, std::int64_t column) {
    return reals + (row * kStep) + (column * sizeof(float));
  };
  const bool has_steps = static_cast<bool>(rescale.steps);
  for_each_batch(chunk, [&](auto batch, std::int64_t row, std::int64_t column) {
    batch.each([&](int i, Vector& value) {
      const Vector sum = hn::ConvertTo(Floats(), sum_at(row + i, column));
      value = (sum * Whole().load(terms.scales + column)) + Whole().load(terms.biases + column);
    });
    stages.join(batch, chunk.row + row, chunk.column + column);
    if (has_steps) return batch.template write<false>(real_at(row, column), kStep, {}, 1);
    stages.write(batch, chunk.row + row, chunk.column + column);
  });
  if (!has_steps) return;
  rescale.steps.apply(reinterpret_cast<float*>(sums), kWidth, chunk.row, chunk.rows, chunk.column,
                      chunk.columns);
  for_each_batch(chunk, [&](auto batch, std::int64_t row, std::int64_t column) {
    batch.read(real_at(row, column), kStep, {}, kAssign);
    stages.write(batch, chunk.row + row, chunk.column + column);
  });
}

HWY_FLATTEN void rescale_run(const std::byte* x, const QuantizationParams& given,
                             std::int64_t count, const Rescale& rescale, std::int64_t row,
                             std::int64_t column) {
  constexpr std::int64_t kMostReals = 1024;
  constexpr std::int64_t kStep = kLanes * sizeof(float);
  const Stages<true> stages(rescale);
  const QuantizationParams code = given;
  const std::int64_t size = size_of(code.element);
  const bool has_steps = static_cast<bool>(rescale.steps);
  alignas(64) std::array<float, kMostReals> reals;
  const auto real_at = [&](std::int64_t i) { return reinterpret_cast<std::byte*>(&reals[i]); };
  for (std::int64_t done = 0; done < count; done += kMostReals) {
    const OutputChunk chunk{row, 1, column + done, std::min(kMostReals, count - done)};
    for_each_batch(chunk.columns, [&](auto batch, std::int64_t i) {
      batch.read(x + ((done + i) * size), kLanes * size, code, kAssign);
      stages.join(batch, row, chunk.column + i);
      if (has_steps) return batch.template write<true>(real_at(i), kStep, {}, 1);
      stages.write(batch, row, chunk.column + i);
    });
    if (!has_steps) continue;
    rescale.steps.apply(reals.data(), kMostReals, row, 1, chunk.column, chunk.columns);
    for_each_batch(chunk.columns, [&](auto batch, std::int64_t i) {
      batch.read(real_at(i), kStep, {}, kAssign);
      stages.write(batch, row, chunk.column + i);
    });
  }
}

HWY_FLATTEN ValueRange find_range(const float* values, std::int64_t count) {
  Vector low = splat(0);
  Vector high = splat(0);
  Mask has_nan = hn::MaskFalse(Floats());
  for_each_batch(count, [&](auto batch, std::int64_t i) {
    batch.read(reinterpret_cast<const std::byte*>(values + i), kLanes * sizeof(float), {}, kAssign);
    Vector least = batch.values[0];
    Vector greatest = least;
    batch.each([&](int, Vector& value) {
      least = hn::Min(least, value);
      greatest = hn::Max(greatest, value);
      has_nan = hn::Or(has_nan, hn::IsNaN(value));
    });
    low = hn::Min(low, least);
    high = hn::Max(high, greatest);
  });
  if (!hn::AllFalse(Floats(), has_nan)) return {NAN, NAN};
  return {hn::ReduceMin(Floats(), low), hn::ReduceMax(Floats(), high)};
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(rescale_panel);
HWY_EXPORT(rescale_run);
HWY_EXPORT(find_range);

void fetch_ahead(const Rescale& rescale, const OutputChunk& chunk) {
  const auto fetch = [&](const QuantizedMatrix& matrix, auto to_write) {
    const std::int64_t size = size_of(matrix.quantization.element);
    const std::byte* line = matrix.at(chunk.row, chunk.column);
    for (std::int64_t row = 0; row < chunk.rows; ++row, line += matrix.stride * size) {
      for (std::int64_t i = 0; i < chunk.columns * size; i += 64)
        __builtin_prefetch(line + i, decltype(to_write)::value ? 1 : 0);
    }
  };
  fetch(rescale.result, std::true_type{});
  if (rescale.residual.data != nullptr && rescale.residual.data != rescale.result.data)
    fetch(rescale.residual, std::false_type{});
}

void rescale_sums(std::int32_t* sums, const ColumnTerms& terms, const Rescale& rescale,
                  const OutputChunk& chunk) {
  HWY_DYNAMIC_DISPATCH(rescale_panel)(sums, terms, rescale, chunk);
}

void rescale_values(const std::byte* x, const QuantizationParams& code, std::int64_t count,
                    const Rescale& rescale, std::int64_t row, std::int64_t column) {
  HWY_DYNAMIC_DISPATCH(rescale_run)(x, code, count, rescale, row, column);
}

ValueRange range_of(const float* values, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(find_range)(values, count);
}

}  // namespace opweave::kernels
#endif
