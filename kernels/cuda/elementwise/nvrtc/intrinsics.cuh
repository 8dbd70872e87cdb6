#pragma once

// What a generated kernel needs in PTX. Half values are their bits here, under the names that
// cuda_fp16.h and cuda_bf16.h give to the conversions.

inline unsigned short __ushort_as_half(unsigned short bits) { return bits; }
inline unsigned short __half_as_ushort(unsigned short bits) { return bits; }
inline unsigned short __bfloat16_as_ushort(unsigned short bits) { return bits; }

inline float __half2float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline unsigned short __float2half_rn(float value) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(value));
  return static_cast<unsigned short>(pair);
}

inline unsigned short __float2bfloat16_rn(float value) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(value));
  return static_cast<unsigned short>(pair);
}

/// Hides where an integer came from. Our integers wrap around, but the optimizer assumes that they
/// do not, and would turn `a + b < a` into `b < 0`.
inline long opaque(long value) {
  asm("" : "+l"(value));
  return value;
}
