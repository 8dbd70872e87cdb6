#include "kernels/cpu/conv/channel_rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/channel_rows.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

// The functions copy their arguments, so that the stores cannot alias those.

HWY_FLATTEN void scale_pixels(const Pixels& given, const float* shift, const float* scale,
                              const RegisterEpilogue& given_epilogue) {
  const Pixels x = given;
  const RegisterEpilogue epilogue = given_epilogue;
  for (std::int64_t row = 0; row < x.count; ++row) {
    const float* const pixel = x.data + (row * x.stride);
    for_each_vector(x.channels, [&](std::int64_t c, auto access) {
      __builtin_prefetch(pixel + (2 * x.stride) + c);
      Vector value = access.load(pixel + c);
      if (shift != nullptr) value += access.load(shift + c);
      const Vector factor = access.load(scale + c);
      value = epilogue.bias != nullptr ? hn::MulAdd(value, factor, access.load(epilogue.bias + c))
                                       : value * factor;
      store_vector(epilogue, value, row, c, access);
    });
  }
}

HWY_FLATTEN void add_pixels(const Pixels& given, std::int64_t parts, std::int64_t part_stride,
                            const RegisterEpilogue& given_epilogue) {
  const Pixels x = given;
  const RegisterEpilogue epilogue = given_epilogue;
  for (std::int64_t row = 0; row < x.count; ++row) {
    for_each_vector(x.channels, [&](std::int64_t c, auto access) {
      const float* const first = x.data + (row * x.stride) + c;
      Vector sum = access.load(first);
      for (std::int64_t part = 1; part < parts; ++part)
        sum += access.load(first + (part * part_stride));
      if (epilogue.bias != nullptr) sum += access.load(epilogue.bias + c);
      store_vector(epilogue, sum, row, c, access);
    });
  }
}

HWY_FLATTEN void sum_pixels(const Pixels& x, float factor, float* sums) {
  constexpr int kChains = 4;
  for_each_vector(x.channels, [&](std::int64_t c, auto access) {
    Vector chains[kChains] = {splat(0), splat(0), splat(0), splat(0)};
    const auto add = [&](std::int64_t row, Vector& sum) {
      sum = hn::MulAdd(access.load(x.data + (row * x.stride) + c), splat(factor), sum);
    };
    std::int64_t row = 0;
    for (; row + kChains <= x.count; row += kChains) {
      for (int i = 0; i < kChains; ++i) add(row + i, chains[i]);
    }
    for (; row < x.count; ++row) add(row, chains[0]);
    access.store((chains[0] + chains[1]) + (chains[2] + chains[3]), sums + c);
  });
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(scale_pixels);
HWY_EXPORT(add_pixels);
HWY_EXPORT(sum_pixels);

void scale_channels(const Pixels& x, const float* shift, const float* scale,
                    const RegisterEpilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(scale_pixels)(x, shift, scale, epilogue);
}

void add_parts(const Pixels& x, std::int64_t parts, std::int64_t part_stride,
               const RegisterEpilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(add_pixels)(x, parts, part_stride, epilogue);
}

void sum_channels(const Pixels& x, float factor, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_pixels)(x, factor, sums);
}

}  // namespace opweave::kernels
#endif
