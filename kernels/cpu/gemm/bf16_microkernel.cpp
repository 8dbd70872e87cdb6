// This file alone is compiled for the instruction set that has dot products of bf16.

#include "kernels/cpu/gemm/bf16_microkernel.hpp"

#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                               \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL | HWY_AVX3_SPR | HWY_AVX10_2 | \
   HWY_NEON | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/bf16_microkernel.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr bool kIsNative = HWY_NATIVE_DOT_BF16;

struct Bf16Step {
  HWY_INLINE static Vector apply(Vector left, Vector right, Vector sum) {
    const hn::Repartition<hwy::bfloat16_t, Floats> halves;
    Vector odd = hn::Zero(Floats());
    const Vector even = hn::ReorderWidenMulAccumulate(Floats(), hn::BitCast(halves, left),
                                                      hn::BitCast(halves, right), sum, odd);
    return hn::RearrangeToOddPlusEven(even, odd);
  }
};

bool is_native() { return kIsNative; }

void multiply_halves([[maybe_unused]] const GemmTile& tile) {
  if constexpr (kIsNative) tiles::multiply_panel<Bf16Step>(tile);
}

HWY_FLATTEN void narrow_sums(const float* sums, std::int64_t row, std::int64_t rows,
                             std::int64_t column, std::int64_t columns, const Bf16Epilogue& given) {
  const hn::Rebind<hwy::bfloat16_t, Floats> halves;
  const hn::Rebind<std::uint16_t, Floats> bits;
  const Bf16Epilogue epilogue = given;
  for (std::int64_t r = row; r < row + rows; ++r, sums += tiles::kWidth) {
    for (std::int64_t c = 0; c < columns; c += kLanes) {
      const auto count = static_cast<std::size_t>(columns - c);
      // The same rows of the next panel are the likeliest to follow.
      __builtin_prefetch(epilogue.result + (r * epilogue.stride) + column + c + tiles::kWidth, 1);
      Vector value = Whole().load(sums + c);
      if (epilogue.addend != nullptr) {
        const std::uint16_t* const addend =
            epilogue.addend + (r * epilogue.addend_stride) + column + c;
        __builtin_prefetch(addend + tiles::kWidth);
        value += hn::PromoteTo(Floats(), hn::BitCast(halves, hn::LoadN(bits, addend, count)));
      }
      const auto rounded =
          hn::DemoteTo(halves, clamped(value, splat(epilogue.low), splat(epilogue.high)));
      hn::StoreN(hn::BitCast(bits, rounded), bits,
                 epilogue.result + (r * epilogue.stride) + column + c, count);
    }
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(is_native);
HWY_EXPORT(multiply_halves);
HWY_EXPORT(narrow_sums);

bool has_bf16_dot_product() { return HWY_DYNAMIC_DISPATCH(is_native)(); }

void multiply_bf16(const GemmTile& tile) { HWY_DYNAMIC_DISPATCH(multiply_halves)(tile); }

void narrow(const float* sums, std::int64_t row, std::int64_t rows, std::int64_t column,
            std::int64_t columns, const Bf16Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(narrow_sums)(sums, row, rows, column, columns, epilogue);
}

}  // namespace opweave::kernels
#endif
