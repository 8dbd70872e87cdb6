// The inner loop keeps a run of neighbouring results of one vector of filters in registers. For
// each channel of a group it takes a pixel's vector of channels, permutes it so that every lane has
// that channel of its own group, and multiplies it into the three results that read the pixel.
//
// The run's pixels are first copied to the stack, with their padding. So the loop has no borders,
// and its addresses are constants. A task is a band of lines times a few vectors of filters.

#include "kernels/cpu/conv/grouped.hpp"

#include <algorithm>
#include <span>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/grouped.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr int kTaps = 3;
constexpr int kShortRun = 7;
constexpr int kLongRun = kLanes == 16 ? 2 * kShortRun : kShortRun;

using Indices = hn::RebindToSigned<Floats>;

/// One vector of filters, and how its channels get into a vector. They come in chunks.
struct Filters {
  Filters() = default;
  Filters(const Grouped& conv, std::int64_t first)
      : first(first), count(std::min(kLanes, (conv.groups * conv.filters) - first)) {
    const std::int64_t group = first / conv.filters;
    groups = ((first + count - 1) / conv.filters) - group + 1;
    channel = group * conv.channels;
    has_halves = groups > 1 && groups * conv.channels > kLanes;
    chunk = has_halves ? kLanes / 2 : std::min(conv.channels, kLanes);
    std::int64_t slot = 0;
    for (std::int64_t lane = 0, left = ((group + 1) * conv.filters) - first; lane < count; ++lane) {
      slots[lane] = static_cast<std::int32_t>(slot);
      if (--left > 0) continue;
      left = conv.filters;
      slot += chunk;
    }
  }

  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t groups = 0;
  /// The first group's first channel.
  std::int64_t channel = 0;
  /// Each of two groups has half of the vector. Otherwise the channels are taken as they lie.
  bool has_halves = false;
  /// The channels of each group that one vector holds.
  std::int64_t chunk = 0;
  /// For each filter, the lane where its group's channels start.
  std::int32_t slots[kLanes] = {};
};

struct Run {
  const float* image;
  const float* weights;
  std::int64_t y;
  std::int64_t x;
  RegisterEpilogue epilogue;
};

/// Copies `count` channels of each group for one line of a run's pixels.
template <int kReach>
HWY_INLINE void copy_line(const Grouped& conv, const Filters& f, const float* line, std::int64_t x,
                          std::int64_t count, float (&to)[kReach][kLanes]) {
  const SlidingAxis& across = conv.window.across;
  const std::int64_t first = across.source(x, 0);
  const std::int64_t begin = std::clamp<std::int64_t>(-first, 0, kReach);
  const std::int64_t end = std::clamp<std::int64_t>(across.input - first, begin, kReach);
  const std::int64_t stride = across.stride;
  const auto copy = [&](const auto& load) HWY_ATTR {
    for (std::int64_t j = 0; j < begin; ++j) Whole().store(splat(0), to[j]);
    const float* pixel = line + ((first + begin) * stride);
    HWY_UNROLL(1)
    for (std::int64_t j = begin; j < end; ++j, pixel += stride) {
      Whole().store(load(pixel), to[j]);
      __builtin_prefetch(pixel + (2 * kLanes));
    }
    for (std::int64_t j = end; j < kReach; ++j) Whole().store(splat(0), to[j]);
  };
  if (f.has_halves) {
    const hn::Half<Floats> half;
    const std::int64_t next = conv.channels;
    return copy([&](const float* pixel) HWY_ATTR {
      return hn::Combine(Floats(), hn::LoadN(half, pixel + next, count),
                         hn::LoadN(half, pixel, count));
    });
  }
  const Part part{static_cast<std::size_t>(count * f.groups)};
  copy([&](const float* pixel) HWY_ATTR { return part.load(pixel); });
}

template <int kRun, int kStep, bool kPermutes>
HWY_NOINLINE HWY_FLATTEN void convolve_run(const Grouped& conv, const Filters& f, const Run& run) {
  constexpr int kReach = ((kRun - 1) * kStep) + kTaps;
  const SlidingAxis& down = conv.window.down;
  const Part filters{static_cast<std::size_t>(f.count)};
  Vector sums[kRun];
  const Vector bias = run.epilogue.bias != nullptr ? filters.load(run.epilogue.bias) : splat(0);
  for (int o = 0; o < kRun; ++o) {
    sums[o] = bias;
    __builtin_prefetch(run.epilogue.result + (o * run.epilogue.stride), 1);
  }
  const std::int64_t ahead = conv.channels * down.taps * kTaps * kLanes;
  for (std::int64_t start = 0; start < conv.channels; start += f.chunk) {
    const std::int64_t count = std::min(f.chunk, conv.channels - start);
    HWY_ALIGN float pixels[kTaps][kReach][kLanes];
    for (std::int64_t i = 0; i < down.taps; ++i) {
      if (const std::int64_t y = down.source(run.y, i); down.holds(y))
        copy_line(conv, f, run.image + (y * down.stride) + f.channel + start, run.x, count,
                  pixels[i]);
    }
    for (std::int64_t i = 0; i < down.taps; ++i) {
      if (!down.holds(down.source(run.y, i))) continue;
      const float* weights = run.weights + (((start * down.taps) + i) * kTaps * kLanes);
      const float* line = pixels[i][0];
      auto lanes = hn::LoadU(Indices(), f.slots);
      for (std::int64_t c = 0; c < count; ++c, weights += down.taps * kTaps * kLanes) {
        Vector taps[kTaps];
        for (int t = 0; t < kTaps; ++t) taps[t] = Whole().load(weights + (t * kLanes));
        // The next vector's weights.
        __builtin_prefetch(weights + ahead, 0, 2);
        __builtin_prefetch(weights + ahead + kLanes, 0, 2);
        __builtin_prefetch(weights + ahead + (2 * kLanes), 0, 2);
        // This keeps the compiler from holding all the pixels in registers, and spilling the sums.
        asm volatile("" : "+r"(line));
        HWY_UNROLL(29)
        for (int j = 0; j < kReach; ++j) {
          const Vector value = kPermutes ? hn::TableLookupLanes(Whole().load(line + (j * kLanes)),
                                                                hn::IndicesFromVec(Floats(), lanes))
                                         : splat(line[(j * kLanes) + c]);
          HWY_UNROLL(3)
          for (int t = 0; t < kTaps; ++t) {
            if (const int o = (j - t) / kStep; j >= t && (j - t) % kStep == 0 && o < kRun)
              sums[o] = hn::MulAdd(value, taps[t], sums[o]);
          }
        }
        lanes += hn::Set(Indices(), 1);
      }
    }
  }
  const RegisterEpilogue epilogue = run.epilogue;
  const std::int64_t results = conv.window.across.output - run.x;
  HWY_UNROLL(14)
  for (int o = 0; o < kRun; ++o) {
    if (o < results) store_vector(epilogue, sums[o], o, 0, filters);
  }
}

template <int kRun>
auto run_function(std::int64_t step, bool permutes) {
  return step == 1 ? (permutes ? convolve_run<kRun, 1, true> : convolve_run<kRun, 1, false>)
                   : (permutes ? convolve_run<kRun, 2, true> : convolve_run<kRun, 2, false>);
}

void convolve_band(const Grouped& conv, const float* images, const float* weights,
                   const TileEpilogue& epilogue, std::int64_t first_line, std::int64_t end_line,
                   std::int64_t column, std::int64_t columns) {
  const auto& [count, image_stride, down, across] = conv.window;
  Filters vectors[Grouped::kColumns / kLanes];
  const std::int64_t used = ceil_div(columns, kLanes);
  for (std::int64_t v = 0; v < used; ++v) vectors[v] = Filters(conv, column + (v * kLanes));
  for (std::int64_t line = first_line; line < end_line; ++line) {
    Run run{images + (line / down.output * image_stride), nullptr, line % down.output, 0, {}};
    for (; run.x < across.output; run.x += kLongRun) {
      auto function_for = run_function<kLongRun>;
      if (across.output - run.x <= kShortRun) function_for = run_function<kShortRun>;
      for (const Filters& f : std::span(vectors, used)) {
        run.weights = weights + (f.first * conv.channels * down.taps * kTaps);
        run.epilogue = epilogue.at((line * across.output) + run.x, f.first);
        function_for(across.step, f.groups > 1)(conv, f, run);
      }
    }
  }
  epilogue.apply(first_line * across.output, (end_line - first_line) * across.output, column,
                 columns);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(convolve_band);

bool Grouped::is_supported() const {
  const auto& [count, image_stride, down, across] = window;
  if (across.taps != 3 || across.dilation != 1 || across.step > 2 || down.taps > 3) return false;
  const std::int64_t lanes = panel_shape().lanes;
  for (std::int64_t first = 0; first < groups * filters; first += lanes) {
    const std::int64_t last = std::min(first + lanes, groups * filters) - 1;
    const std::int64_t spanned = (last / filters) - (first / filters) + 1;
    if (spanned > 2 && spanned * channels > lanes) return false;
  }
  return true;
}

void Grouped::run(const float* images, const float* weights, const TileEpilogue& epilogue) const {
  // Enough results in a band to repay bringing the weights from memory.
  constexpr std::int64_t kResults = 96;
  const std::int64_t lines = window.images * window.down.output;
  const std::int64_t columns = groups * filters;
  const int useful = threads_for(window.rows() * columns / 8 * channels * window.taps(), threads);
  const std::int64_t bands = std::clamp<std::int64_t>(window.rows() / kResults, 1, lines);
  const std::int64_t parts = ceil_div(columns, kColumns);
  share_tasks(bands * parts, useful, [&](Tasks& tasks, int thread) {
    while (const auto task = tasks.next(thread)) {
      const std::int64_t band = *task / parts;
      const std::int64_t column = *task % parts * kColumns;
      HWY_DYNAMIC_DISPATCH(convolve_band)(*this, images, weights, epilogue, lines * band / bands,
                                          lines * (band + 1) / bands, column,
                                          std::min(kColumns, columns - column));
    }
  });
}

}  // namespace opweave::kernels
#endif
