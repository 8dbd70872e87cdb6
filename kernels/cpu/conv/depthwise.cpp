// Images are channels-last, and a task is one row of the output image. The inner loop keeps seven
// neighbouring outputs of one vector of channels in registers. For each row of the window it holds
// that row's weights, and loads each input once for all the taps that read it.

#include "kernels/cpu/conv/depthwise.hpp"

#include <array>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

/// Seven divides the widths of the usual networks' last layers, where a spare output costs most.
constexpr int kRun = 7;

/// The rows of the window that lie inside the image, and where the first of them is in the ring.
struct Rows {
  std::int64_t first_tap;
  std::int64_t end_tap;
  std::int64_t slot;
};

/// Computes the outputs from `x` on. `kBefore` and `kAfter` of the run's inputs lie outside the
/// image at its two ends. With -1, which ones do is found at run time, and the run may be cut
/// short.
template <int kTaps, int kStep, int kBefore, int kAfter>
HWY_NOINLINE HWY_FLATTEN void convolve_run(const Sliding& window, const DepthwiseLine& given,
                                           const Rows& given_rows, std::int64_t x) {
  constexpr int kReach = ((kRun - 1) * kStep) + kTaps;
  constexpr bool kIsKnown = kBefore >= 0;
  // Local copies, which the stores cannot alias.
  const DepthwiseLine line = given;
  const Rows rows = given_rows;
  const RegisterEpilogue epilogue = line.epilogue.at(x, 0);
  const SlidingAxis down = window.down;
  const std::int64_t stride = window.across.stride;
  const std::int64_t first = window.across.source(x, 0);
  const std::int64_t count = window.across.output - x;
  std::uint32_t inside = 0;
  for (int j = 0; !kIsKnown && j < kReach; ++j)
    inside |= window.across.holds(first + j) ? 1U << j : 0;

  for_each_vector(line.channels, [&](std::int64_t c, auto access) {
    Vector sums[kRun];
    const Vector bias = epilogue.bias != nullptr ? access.load(epilogue.bias + c) : splat(0);
    for (Vector& sum : sums) sum = bias;
    const float* weights = line.weights + (rows.first_tap * kTaps * line.tap_stride) + c;
    for (std::int64_t i = rows.first_tap, slot = rows.slot; i < rows.end_tap; ++i) {
      Vector taps[kTaps];
      for (int t = 0; t < kTaps; ++t, weights += line.tap_stride) taps[t] = access.load(weights);
      std::int64_t offset = (slot * down.stride) + (first * stride) + c;
      HWY_UNROLL(21)
      for (int j = 0; j < kReach; ++j, offset += stride) {
        if (kIsKnown ? j < kBefore || j >= kReach - kAfter : (inside & (1U << j)) == 0) continue;
        const Vector value = access.load(line.image + offset);
        HWY_UNROLL(7)
        for (int t = 0; t < kTaps; ++t) {
          if (const int o = (j - t) / kStep; j >= t && (j - t) % kStep == 0 && o < kRun)
            sums[o] = hn::MulAdd(value, taps[t], sums[o]);
        }
      }
      slot += down.dilation;
      if (slot >= line.ring) slot -= line.ring;
    }
    HWY_UNROLL(8)
    for (int o = 0; o < kRun; ++o) {
      __builtin_prefetch(epilogue.result + ((kRun + o) * epilogue.stride) + c, 1);
      if (kIsKnown || o < count) store_vector(epilogue, sums[o], o, c, access);
    }
  });
}

template <int kTaps, int kStep>
void convolve_line_with(const Sliding& window, const DepthwiseLine& line) {
  const auto& [images, image_stride, down, across] = window;
  Rows rows{0, down.taps, 0};
  while (rows.first_tap < down.taps && !down.holds(down.source(line.y, rows.first_tap)))
    ++rows.first_tap;
  while (rows.end_tap > rows.first_tap && !down.holds(down.source(line.y, rows.end_tap - 1)))
    --rows.end_tap;
  rows.slot = down.source(line.y, rows.first_tap) % line.ring;
  // What lies outside at the two ends of a line under "same" padding.
  constexpr int kLeft = kTaps / 2;
  constexpr int kRight = kLeft + 1 - kStep;
  static constexpr std::array kRuns = {
      convolve_run<kTaps, kStep, 0, 0>, convolve_run<kTaps, kStep, kLeft, 0>,
      convolve_run<kTaps, kStep, 0, kRight>, convolve_run<kTaps, kStep, kLeft, kRight>};
  const auto is_none_or = [](std::int64_t count, int usual) {
    return count <= 0 || count == usual;
  };
  for (std::int64_t x = 0; x < across.output; x += kRun) {
    const std::int64_t before = -across.source(x, 0);
    const std::int64_t after = across.source(x + kRun - 1, kTaps) - across.input;
    if (x + kRun <= across.output && is_none_or(before, kLeft) && is_none_or(after, kRight)) {
      kRuns[(before > 0 ? 1 : 0) + (after > 0 ? 2 : 0)](window, line, rows, x);
    } else {
      convolve_run<kTaps, kStep, -1, -1>(window, line, rows, x);
    }
  }
}

void convolve_line(const Sliding& window, const DepthwiseLine& line) {
  static constexpr void (*kFunctions[3][2])(const Sliding&, const DepthwiseLine&) = {
      {convolve_line_with<3, 1>, convolve_line_with<3, 2>},
      {convolve_line_with<5, 1>, convolve_line_with<5, 2>},
      {convolve_line_with<7, 1>, convolve_line_with<7, 2>}};
  kFunctions[(window.across.taps / 2) - 1][window.across.step - 1](window, line);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(convolve_line);

void convolve(const Sliding& window, const DepthwiseLine& line) {
  HWY_DYNAMIC_DISPATCH(convolve_line)(window, line);
}

void Depthwise::run(const float* images, const float* weights, const TileEpilogue& epilogue) const {
  const int useful = threads_for(window.rows() * channels * window.taps() / 2, threads);
  share_tasks(window.images * window.down.output, useful, [&](Tasks& tasks, int thread) {
    while (const auto line = tasks.next(thread)) {
      const std::int64_t row = *line * window.across.output;
      convolve(window,
               {images + (*line / window.down.output * window.image_stride), window.down.input,
                weights, channels, channels, *line % window.down.output, epilogue.at(row, 0)});
      epilogue.apply(row, window.across.output, 0, channels);
    }
  });
}

}  // namespace opweave::kernels
#endif
