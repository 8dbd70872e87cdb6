// Images are channels-last, and a task is one row of the output image. The inner loop keeps eight
// neighbouring outputs of one vector of channels in registers. For each row of the window it holds
// that row's weights, and loads each input once for all the taps that read it.

#include "kernels/cpu/conv/depthwise.hpp"

#include <algorithm>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr int kRun = 8;

/// One line of the result, from position `x` on.
struct Run {
  const float* image;
  const float* weights;
  std::int64_t y;
  std::int64_t x;
  RegisterEpilogue epilogue;
};

template <int kTaps, int kStep, bool kIsInside>
HWY_NOINLINE HWY_FLATTEN void convolve_run(const Depthwise& d, const Run& given) {
  constexpr int kReach = ((kRun - 1) * kStep) + kTaps;
  // Local copies, which the stores cannot alias.
  const Run run = given;
  const SlidingAxis down = d.window.down;
  const std::int64_t channels = d.channels;
  const std::int64_t stride = d.window.across.stride;
  const std::int64_t first = d.window.across.source(run.x, 0);
  const std::int64_t count = d.window.across.output - run.x;
  std::uint32_t inside = 0;
  for (int j = 0; !kIsInside && j < kReach; ++j)
    inside |= d.window.across.holds(first + j) ? 1U << j : 0;

  for_each_vector(channels, [&](std::int64_t c, auto access) {
    Vector sums[kRun];
    const Vector bias =
        run.epilogue.bias != nullptr ? access.load(run.epilogue.bias + c) : splat(0);
    for (Vector& sum : sums) sum = bias;
    for (std::int64_t i = 0; i < down.taps; ++i) {
      const std::int64_t y = down.source(run.y, i);
      if (!down.holds(y)) continue;
      Vector taps[kTaps];
      for (int t = 0; t < kTaps; ++t)
        taps[t] = access.load(run.weights + (((i * kTaps) + t) * channels) + c);
      std::int64_t offset = (y * down.stride) + (first * stride) + c;
      HWY_UNROLL(21)
      for (int j = 0; j < kReach; ++j, offset += stride) {
        if (!kIsInside && (inside & (1U << j)) == 0) continue;
        const Vector value = access.load(run.image + offset);
        HWY_UNROLL(7)
        for (int t = 0; t < kTaps; ++t) {
          if (const int o = (j - t) / kStep; j >= t && (j - t) % kStep == 0 && o < kRun)
            sums[o] = hn::MulAdd(value, taps[t], sums[o]);
        }
      }
    }
    HWY_UNROLL(8)
    for (int o = 0; o < kRun; ++o) {
      __builtin_prefetch(run.epilogue.result + ((kRun + o) * run.epilogue.stride) + c, 1);
      if (kIsInside || o < count) store_vector(run.epilogue, sums[o], o, c, access);
    }
  });
}

template <int kTaps, int kStep>
void convolve_line_with(const Depthwise& d, Run run) {
  const SlidingAxis& across = d.window.across;
  for (; run.x < across.output; run.x += kRun) {
    const Run here{run.image, run.weights, run.y, run.x, run.epilogue.at(run.x, 0)};
    const bool is_inside = run.x + kRun <= across.output && across.holds(across.source(run.x, 0)) &&
                           across.holds(across.source(run.x + kRun - 1, kTaps - 1));
    (is_inside ? convolve_run<kTaps, kStep, true> : convolve_run<kTaps, kStep, false>)(d, here);
  }
}

void convolve_line(const Depthwise& d, const float* images, const float* weights,
                   const TileEpilogue& epilogue, std::int64_t line) {
  static constexpr void (*kFunctions[3][2])(const Depthwise&, Run) = {
      {convolve_line_with<3, 1>, convolve_line_with<3, 2>},
      {convolve_line_with<5, 1>, convolve_line_with<5, 2>},
      {convolve_line_with<7, 1>, convolve_line_with<7, 2>}};
  const auto& [count, image_stride, down, across] = d.window;
  const std::int64_t row = line * across.output;
  kFunctions[(across.taps / 2) - 1][across.step - 1](
      d, {images + (line / down.output * image_stride), weights, line % down.output, 0,
          epilogue.at(row, 0)});
  epilogue.apply(row, across.output, 0, d.channels);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(convolve_line);

bool Depthwise::takes(const SlidingAxis& across) {
  return (across.taps == 3 || across.taps == 5 || across.taps == 7) && across.step <= 2 &&
         across.dilation == 1;
}

void Depthwise::run(const float* images, const float* weights, const TileEpilogue& epilogue) const {
  const int useful = threads_for(window.rows() * channels * window.taps() / 2, threads);
  share_tasks(window.images * window.down.output, useful, [&](Tasks& tasks, int thread) {
    while (const auto line = tasks.next(thread))
      HWY_DYNAMIC_DISPATCH(convolve_line)(*this, images, weights, epilogue, *line);
  });
}

}  // namespace opweave::kernels
#endif
