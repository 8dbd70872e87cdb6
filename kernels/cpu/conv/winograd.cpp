// A task is a block of tiles times one panel of filters. The thread transforms the block, unless it
// has it from its last task, multiplies it by the panel at each point, and transforms the sums back
// through the epilogue. All that stays in its own cache, and no thread waits for another. Blocks
// are small where the weights fit in L2 beside them, and otherwise large enough to hide the time
// that the weights take to come from memory.
//
// A tile that the transform would spoil (winograd_guard-inl.hpp) is left out of its block, and
// convolved directly in the same task.

#include "kernels/cpu/conv/winograd.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/simd/isa.hpp"
#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/conv/winograd_guard-inl.hpp"
#include "kernels/cpu/conv/winograd_transforms-inl.hpp"
#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr int kTaps = 9;

template <int kSide>
HWY_FLATTEN void transform_weights(const WinogradWeights& w, const float* from, float* to,
                                   float* squares, std::int64_t begin, std::int64_t end) {
  constexpr int kSpan = kSide + 2;
  const std::int64_t width = panel_shape().width;
  const std::int64_t padded_filters = w.padded_filters();
  float* const plain = to + w.transformed_size();
  for (std::int64_t task = begin; task < end; ++task) {
    const std::int64_t panel = task / w.channels;
    const std::int64_t channel = task % w.channels;
    for (std::int64_t lane = 0; lane < width; lane += kLanes) {
      const std::int64_t first = (panel * width) + lane;
      float taps[3][3][kLanes] = {};
      for (std::int64_t f = 0; f < std::min(kLanes, w.filters - first); ++f) {
        const float* const filter = from + ((first + f) * w.strides[0]) + (channel * w.strides[1]);
        for (int i = 0; i < 3; ++i) {
          for (int j = 0; j < 3; ++j)
            taps[i][j][f] = filter[(i * w.strides[2]) + (j * w.strides[3])];
        }
      }
      float* const place = to + (((panel * kSpan * kSpan * w.channels) + channel) * width) + lane;
      transform_square<3, kSpan>(
          Points<kSide>::of_filter, [&](int i, int j) { return Whole().load(taps[i][j]); },
          [&](int i, int j, Vector v) {
            Whole().store(v, place + (((i * kSpan) + j) * w.channels * width));
          });
      Vector sum = splat(0);
      for (int tap = 0; tap < kTaps; ++tap) {
        const Vector v = Whole().load(taps[tap / 3][tap % 3]);
        Whole().store(v,
                      plain + (((((panel * kTaps) + tap) * w.channels) + channel) * width) + lane);
        sum = hn::MulAdd(v, v, sum);
      }
      Whole().store(sum, squares + (channel * padded_filters) + first);
    }
  }
}

template <int kSide>
class Worker {
 public:
  Worker(const Winograd& w, const float* images, const float* weights, const TileEpilogue& epilogue,
         std::byte* memory)
      : conv_(w),
        images_(images),
        weights_(weights),
        epilogue_(epilogue),
        width_(panel_shape().width),
        panels_((w.filters + width_ - 1) / width_),
        data_stride_(w.point_stride(w.row_stride)),
        sums_stride_(w.point_stride(width_)),
        data_(reinterpret_cast<float*>(memory)),
        sums_(data_ + (kPoints * data_stride_)),
        indirection_(reinterpret_cast<const float**>(sums_ + (kPoints * sums_stride_))),
        admitted_(reinterpret_cast<bool*>(indirection_ + w.most_in_block)) {
    for (std::int64_t t = 0; t < w.most_in_block; ++t) indirection_[t] = data_ + (t * w.row_stride);
  }

  void run(std::int64_t task) {
    const std::int64_t block = task / panels_;
    const std::int64_t first = conv_.tiles * block / conv_.blocks;
    const std::int64_t count = (conv_.tiles * (block + 1) / conv_.blocks) - first;
    if (std::exchange(block_, block) != block) {
      rows_ = 0;
      for (std::int64_t t = 0; t < count; ++t) {
        admitted_[t] = take_tile(tile_at(first + t), rows_);
        if (admitted_[t]) ++rows_;
      }
    }
    const std::int64_t panel = task % panels_;
    const std::int64_t column = panel * width_;
    const std::int64_t columns = std::min(width_, conv_.filters - column);
    if (rows_ > 0) multiply_points(rows_, panel, columns);
    for (std::int64_t t = 0, row = 0; t < count; ++t) {
      const Tile tile = tile_at(first + t);
      if (admitted_[t]) {
        give_tile(tile, row++, column, columns);
      } else {
        convolve_directly(tile, panel, columns);
      }
      for (std::int64_t i = 0; i < tile.height; ++i)
        epilogue_.apply(tile.row + (i * conv_.window.across.output), tile.length, column, columns);
    }
  }

 private:
  static constexpr int kSpan = kSide + 2;
  static constexpr int kPoints = kSpan * kSpan;
  using Guard = guard::TileGuard<kSide>;

  /// An output tile: its first pixel, as a position and as a row of the result, and its size.
  struct Tile {
    std::int64_t image, y, x, row, height, length;
  };

  Tile tile_at(std::int64_t number) const {
    const std::int64_t rows = conv_.window.down.output;
    const std::int64_t columns = conv_.window.across.output;
    const std::int64_t line = number / conv_.tiles_across;
    const std::int64_t image = line / conv_.tiles_down;
    const std::int64_t y = line % conv_.tiles_down * kSide;
    const std::int64_t x = number % conv_.tiles_across * kSide;
    return {image,
            y,
            x,
            (((image * rows) + y) * columns) + x,
            std::min<std::int64_t>(kSide, rows - y),
            std::min<std::int64_t>(kSide, columns - x)};
  }

  void find_pixels(const Tile& tile, Guard::Pixels& pixels) const {
    const auto& [images, image_stride, down, across] = conv_.window;
    for (int i = 0; i < kSpan; ++i) {
      const std::int64_t y = down.source(tile.y, i);
      for (int j = 0; j < kSpan; ++j) {
        const std::int64_t x = across.source(tile.x, j);
        pixels[i][j] =
            down.holds(y) && across.holds(x)
                ? images_ + (tile.image * image_stride) + (y * down.stride) + (x * across.stride)
                : conv_.zeros.data();
      }
    }
  }

  /// Transforms a tile into row `t` of the block, and tells whether the guard admits it.
  HWY_NOINLINE HWY_FLATTEN bool take_tile(const Tile& tile, std::int64_t t) const {
    typename Guard::Pixels pixels;
    find_pixels(tile, pixels);
    const float* const factors = weights_ + conv_.factors_start;
    Guard guard(factors, factors + conv_.channels, conv_.channels);
    float* const row = data_ + (t * conv_.row_stride);
    const std::int64_t stride = data_stride_;
    // To the same pixel of the next tile in the line.
    const std::int64_t ahead = kSide * conv_.window.across.stride;
    for_each_vector(conv_.channels, [&](std::int64_t c, auto access) {
      float* place = row + c;
      transform_square<kSpan, kSpan>(
          Points<kSide>::of_data,
          [&](int i, int j) {
            const Vector pixel = access.load(pixels[i][j] + c);
            if (j >= 2) __builtin_prefetch(pixels[i][j] + c + ahead, 0, 2);
            guard.see(i, j, pixel, c, access);
            return pixel;
          },
          [&](int, int, Vector v) { Whole().store(v, std::exchange(place, place + stride)); });
      guard.close(c, access);
    });
    return guard.admits(pixels, tile.height, tile.length);
  }

  HWY_NOINLINE void convolve_directly(const Tile& tile, std::int64_t panel,
                                      std::int64_t columns) const {
    typename Guard::Pixels pixels;
    find_pixels(tile, pixels);
    const float* const filters =
        weights_ + conv_.plain_start + (panel * kTaps * conv_.channels * width_);
    for (std::int64_t i = 0; i < tile.height; ++i) {
      const float* indirection[kTaps * kSide];
      for (int tap = 0; tap < kTaps; ++tap)
        std::copy_n(&pixels[i + (tap / 3)][tap % 3], tile.length,
                    indirection + (tap * tile.length));
      multiply(
          {.indirection = indirection,
           .rows = tile.length,
           .segments = kTaps,
           .shift = 0,
           .offsets = conv_.offsets.data(),
           .depth = conv_.channels,
           .panel = filters,
           .columns = columns,
           .epilogue = epilogue_.at(tile.row + (i * conv_.window.across.output), panel * width_),
           .upcoming = filters,
           .upcoming_size = 0});
    }
  }

  void multiply_points(std::int64_t rows, std::int64_t panel, std::int64_t columns) const {
    const std::int64_t size = conv_.channels * width_;
    for (std::int64_t point = 0; point < kPoints; ++point) {
      const std::int64_t index = (panel * kPoints) + point;
      multiply({.indirection = indirection_,
                .rows = rows,
                .segments = 1,
                .shift = point * data_stride_,
                .offsets = conv_.offsets.data(),
                .depth = conv_.channels,
                .panel = weights_ + (index * size),
                .columns = (columns + kLanes - 1) / kLanes * kLanes,
                .epilogue = {sums_ + (point * sums_stride_), width_},
                .upcoming = weights_ + ((index + 1) % (panels_ * kPoints) * size),
                .upcoming_size = size});
    }
  }

  HWY_NOINLINE HWY_FLATTEN void give_tile(const Tile& tile, std::int64_t t, std::int64_t column,
                                          std::int64_t columns) const {
    const std::int64_t line = conv_.window.across.output;
    const std::int64_t height = tile.height;
    const std::int64_t length = tile.length;
    const RegisterEpilogue epilogue = epilogue_.at(tile.row, column);
    const float* const sums = sums_ + (t * width_);
    const std::int64_t stride = sums_stride_;
    for_each_vector(columns, [&](std::int64_t c, auto access) {
      const Vector bias = epilogue.bias != nullptr ? access.load(epilogue.bias + c) : splat(0);
      transform_square<kSpan, kSide>(
          Points<kSide>::to_result,
          [&](int i, int j) { return Whole().load(sums + (((i * kSpan) + j) * stride) + c); },
          [&](int i, int j, Vector v) {
            // The next tile's results are likely to be these, further on in the line.
            __builtin_prefetch(epilogue.result + (((i * line) + j + kSide) * epilogue.stride) + c,
                               1);
            if (i < height && j < length)
              store_vector(epilogue, v + bias, (i * line) + j, c, access);
          });
    });
  }

  const Winograd& conv_;
  const float* images_;
  const float* weights_;
  const TileEpilogue& epilogue_;
  std::int64_t width_;
  std::int64_t panels_;
  std::int64_t data_stride_;
  std::int64_t sums_stride_;
  /// [point][tile][channel] and [point][tile][filter of the panel].
  float* data_;
  float* sums_;
  const float** indirection_;
  /// The block that `data_` holds: which of its tiles the guard admitted, and how many.
  bool* admitted_;
  std::int64_t block_ = -1;
  std::int64_t rows_ = 0;
};

void work_on_weights(const WinogradWeights& w, const float* from, float* to, float* squares,
                     std::int64_t begin, std::int64_t end) {
  (w.side == 4 ? transform_weights<4> : transform_weights<2>)(w, from, to, squares, begin, end);
}

void work_on_factors(const WinogradWeights& w, float* squares, float* factors) {
  guard::find_factors(squares, w.channels, w.padded_filters(), factors, factors + w.channels);
}

void work_on_tiles(const Winograd& w, const float* images, const float* weights,
                   const TileEpilogue& epilogue, std::byte* memory, Tasks& tasks, int thread) {
  const auto work = [&](auto worker) {
    while (const auto task = tasks.next(thread)) worker.run(*task);
  };
  if (w.side == 4) return work(Worker<4>(w, images, weights, epilogue, memory));
  work(Worker<2>(w, images, weights, epilogue, memory));
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {
namespace {

/// Floats of weights that stay in L2 beside a small block.
std::int64_t resident_weights() { return l2_floats() * 5 / 8; }

std::int64_t points_of(std::int64_t side) { return (side + 2) * (side + 2); }

}  // namespace

HWY_EXPORT(work_on_weights);
HWY_EXPORT(work_on_factors);
HWY_EXPORT(work_on_tiles);

std::int64_t WinogradWeights::padded_filters() const {
  return ceil_div(filters, panel_shape().width) * panel_shape().width;
}

std::int64_t WinogradWeights::transformed_size() const {
  return padded_filters() * points_of(side) * channels;
}

std::int64_t WinogradWeights::factors_start() const {
  return transformed_size() + (padded_filters() * 3 * 3 * channels);
}

std::int64_t WinogradWeights::workspace() const {
  return padded_filters() * channels * std::int64_t{sizeof(float)};
}

void WinogradWeights::transform(const float* from, float* to, void* workspace, int threads) const {
  auto* const squares = static_cast<float*>(workspace);
  parallel_for(ceil_div(filters, panel_shape().width) * channels, threads_for(size(), threads),
               [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                 HWY_DYNAMIC_DISPATCH(work_on_weights)(*this, from, to, squares, begin, end);
               });
  HWY_DYNAMIC_DISPATCH(work_on_factors)(*this, squares, to + factors_start());
}

Winograd::Winograd(const Sliding& window, const WinogradWeights& weights, int threads)
    : window(window),
      side(weights.side),
      filters(weights.filters),
      channels(weights.channels),
      plain_start(weights.transformed_size()),
      factors_start(weights.factors_start()),
      row_stride(ceil_div(channels, kFloatsInLine) * kFloatsInLine),
      tiles_down(ceil_div(window.down.output, side)),
      tiles_across(ceil_div(window.across.output, side)),
      tiles(window.images * tiles_down * tiles_across),
      threads(threads_for(tiles * weights.transformed_size() / 16, threads)),
      offsets(channels),
      zeros(channels) {
  std::iota(offsets.begin(), offsets.end(), 0);
  const std::int64_t panels = ceil_div(filters, panel_shape().width);
  const std::int64_t most =
      kTileHeight * (weights.transformed_size() <= resident_weights()       ? 2
                     : weights.transformed_size() <= 8 * resident_weights() ? 5
                                                                            : 11);
  blocks = ceil_div(tiles, most);
  if (blocks > 1 || panels < this->threads)
    blocks = std::min(ceil_div(blocks, this->threads) * this->threads, tiles);
  most_in_block = ceil_div(tiles, blocks);
}

// An odd number of cache lines, so that a tile's points fall into different cache sets.
std::int64_t Winograd::point_stride(std::int64_t row) const {
  return (ceil_div(most_in_block * row, kFloatsInLine) | 1) * kFloatsInLine;
}

std::int64_t Winograd::bytes_for_each_thread() const {
  const std::int64_t floats =
      points_of(side) * (point_stride(row_stride) + point_stride(panel_shape().width));
  const std::int64_t tables = most_in_block * std::int64_t{sizeof(float*) + sizeof(bool)};
  constexpr std::int64_t kLine = kFloatsInLine * sizeof(float);
  return (floats * std::int64_t{sizeof(float)}) + (ceil_div(tables, kLine) * kLine);
}

std::int64_t Winograd::workspace() const { return bytes_for_each_thread() * threads; }

void Winograd::run(const float* images, const float* weights, const TileEpilogue& epilogue,
                   void* workspace) const {
  share_tasks(blocks * ceil_div(filters, panel_shape().width), threads,
              [&](Tasks& tasks, int thread) {
                std::byte* const memory =
                    static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread());
                HWY_DYNAMIC_DISPATCH(work_on_tiles)(*this, images, weights, epilogue, memory, tasks,
                                                    thread);
              });
}

}  // namespace opweave::kernels
#endif
