// The results of a line that lie a stride apart are a phase. They all use the same taps, and read
// neighbouring pixels, so a phase is a small direct convolution whose rows are written a stride
// apart. No multiplication is spent on the zeros that the textbook form puts between the pixels.
//
// A task is a stretch of one line times one panel of filters. Where the weights are too large for
// L2, a thread takes one panel through many lines.

#include "kernels/cpu/conv/transposed.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

/// The most results of one phase in a task.
constexpr std::int64_t kLongestRun = 48;

/// The taps that reach a result: `count` of them, a stride apart from `tap` on. The first reads
/// `pixel`, and each next one the pixel before.
struct Taps {
  Taps(const SlidingAxis& axis, std::int64_t position) {
    const std::int64_t shifted = position + axis.before;
    pixel = std::min(shifted / axis.step, axis.output - 1);
    tap = shifted - (pixel * axis.step);
    count = tap < axis.taps ? std::min(ceil_div(axis.taps - tap, axis.step), pixel + 1) : 0;
  }

  std::int64_t pixel;
  std::int64_t tap;
  std::int64_t count;
};

void store_empty_sums(const RegisterEpilogue& e, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t j = 0; j < columns; ++j) {
      const float sum = (e.bias != nullptr ? e.bias[j] : 0) +
                        (e.addend != nullptr ? e.addend[(row * e.addend_stride) + j] : 0);
      e.result[(row * e.stride) + j] = e.is_hardswish ? sum * (std::clamp(sum + 3, 0.0F, 6.0F) / 6)
                                       : sum < e.low  ? e.low
                                       : sum > e.high ? e.high
                                                      : sum;
    }
  }
}

}  // namespace

/// One line of the result and one panel.
struct Transposed::Line {
  const float* image;
  Taps down;
  const float* panel;
  std::int64_t columns;
  RegisterEpilogue epilogue;
};

Transposed::Transposed(const Sliding& window, std::int64_t channels, std::int64_t filters,
                       int threads)
    : window_(window),
      channels_(channels),
      filters_(filters),
      threads_(threads_for(
          window.rows() * filters / kProductsPerOperation * window.taps() * channels, threads)),
      offsets_(channels) {
  std::iota(offsets_.begin(), offsets_.end(), 0);
}

/// `count` results of a phase from `x` on, which have the same taps.
void Transposed::multiply_run(const Line& line, std::int64_t x, std::int64_t count) const {
  const auto& [images, image_stride, down, across] = window_;
  const Taps taps(across, x);
  RegisterEpilogue whole = line.epilogue.at(x, 0);
  whole.stride *= across.step;
  whole.addend_stride *= across.step;
  if (taps.count == 0 || line.down.count == 0) return store_empty_sums(whole, count, line.columns);

  std::array<const float*, kMostTaps * kLongestRun> indirection;
  for (std::int64_t t = 0; t < taps.count; ++t) {
    for (std::int64_t row = 0; row < count; ++row)
      indirection[(t * count) + row] = line.image + ((taps.pixel + row - t) * across.stride);
  }
  const std::int64_t slab = channels_ * panel_shape().width;
  for (std::int64_t i = 0; i < line.down.count; ++i) {
    const std::int64_t tap = ((line.down.tap + (i * down.step)) * across.taps) + taps.tap;
    multiply({.indirection = indirection.data(),
              .rows = count,
              .segments = taps.count,
              .shift = (line.down.pixel - i) * down.stride,
              .offsets = offsets_.data(),
              .depth = channels_,
              .panel = line.panel + (tap * slab),
              .columns = line.columns,
              .epilogue = whole.of_pass(i == 0, i + 1 == line.down.count),
              .upcoming = line.panel + ((tap + 1) * slab),
              .upcoming_size = slab,
              .gap = (across.step - 1) * slab});
  }
}

/// Near the ends of a line, some taps of a result would read beyond the image. They are left out
/// and not given zeros, which would make NaN of an infinite weight.
void Transposed::run_phase(const Line& line, std::int64_t first, std::int64_t end) const {
  const SlidingAxis& across = window_.across;
  for (std::int64_t x = first; x < end;) {
    const Taps taps(across, x);
    const bool is_inside =
        taps.tap < across.step && taps.tap + (taps.count * across.step) >= across.taps;
    const std::int64_t count =
        is_inside ? std::min(ceil_div(end - x, across.step), across.output - taps.pixel) : 1;
    multiply_run(line, x, count);
    x += count * across.step;
  }
}

void Transposed::run(const float* images, const float* weights,
                     const TileEpilogue& epilogue) const {
  const SlidingAxis& down = window_.down;
  const SlidingAxis& across = window_.across;
  const std::int64_t width = panel_shape().width;
  const std::int64_t panels = ceil_div(filters_, width);
  const std::int64_t panel_size = window_.taps() * channels_ * width;
  const std::int64_t stretches = ceil_div(across.input, kLongestRun * across.step);
  const std::int64_t length = ceil_div(across.input, stretches * across.step) * across.step;
  const std::int64_t parts = window_.images * down.input * stretches;
  const bool keeps_weights = panels * panel_size <= resident_words();
  share_tasks(parts * panels, threads_, [&](Tasks& tasks, int thread) {
    while (const auto task = tasks.next(thread)) {
      const std::int64_t part = keeps_weights ? *task / panels : *task % parts;
      const std::int64_t panel = keeps_weights ? *task % panels : *task / parts;
      const std::int64_t number = part / stretches;
      const std::int64_t first = part % stretches * length;
      const std::int64_t end = std::min(first + length, across.input);
      if (first >= end) continue;
      const Line line{images + (number / down.input * window_.image_stride),
                      Taps(down, number % down.input), weights + (panel * panel_size),
                      std::min(width, filters_ - (panel * width)),
                      epilogue.at(number * across.input, panel * width)};
      for (std::int64_t x = first; x < std::min(first + across.step, end); ++x)
        run_phase(line, x, end);
      epilogue.apply((number * across.input) + first, end - first, panel * width, line.columns);
    }
  });
}

}  // namespace opweave::kernels
