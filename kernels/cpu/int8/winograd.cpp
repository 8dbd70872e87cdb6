// As in conv/winograd.cpp, a task is a block of tiles times one panel of filters. A transformed
// tile is one row, [point][channel], so a register tile of such rows reads straight through the
// panel. Its sums are transformed back to pixels at once, and stay in L1 until they are
// requantized.

#include "kernels/cpu/int8/winograd.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/winograd.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/conv/winograd_transforms-inl.hpp"
#include "kernels/cpu/int8/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using namespace int8_tiles;

constexpr int kSide = IntegerWinograd::kSide;
constexpr int kSpan = kSide + 2;
constexpr int kPoints = IntegerWinogradWeights::kPoints;
constexpr std::int64_t kMostTiles = IntegerWinograd::kMostTiles;

/// Twice `Points<2>::of_filter`.
HWY_INLINE Line<4, hn::Vec<Halves>> of_filter(const Line<3, hn::Vec<Halves>>& g) {
  return {hn::Neg(g[0] + g[0]), g[0] + g[2] + g[1], g[0] + g[2] - g[1], g[2] + g[2]};
}

HWY_FLATTEN void transform_filters(const IntegerWinogradWeights& w, const std::uint8_t* from,
                                   bool is_signed, std::int16_t* to, std::int64_t begin,
                                   std::int64_t end) {
  const std::int64_t pairs = w.pairs();
  const std::uint8_t flip = is_signed ? 0 : kSign;
  for (std::int64_t task = begin; task < end; ++task) {
    const std::int64_t panel = task / pairs;
    const std::int64_t pair = task % pairs;
    for (std::int64_t lane = 0; lane < kWidth; lane += kLanes) {
      const std::int64_t first = (panel * kWidth) + lane;
      std::int16_t taps[3][3][2 * kLanes] = {};
      for (std::int64_t half = 0; half < 2 * std::min(kLanes, w.filters - first); ++half) {
        const std::int64_t channel = (2 * pair) + (half % 2);
        if (channel >= w.channels) continue;
        const auto* filter =
            from + ((first + (half / 2)) * w.strides[0]) + (channel * w.strides[1]);
        for (int tap = 0; tap < 9; ++tap) {
          const std::uint8_t byte = filter[(tap / 3 * w.strides[2]) + (tap % 3 * w.strides[3])];
          taps[tap / 3][tap % 3][half] = static_cast<std::int16_t>((byte ^ flip ^ kSign) - kSign);
        }
      }
      std::int16_t* const place = to + (2 * ((((panel * kPoints * pairs) + pair) * kWidth) + lane));
      transform_square<3, kSpan, hn::Vec<Halves>>(
          of_filter, [&](int i, int j) { return hn::LoadU(Halves(), taps[i][j]); },
          [&](int i, int j, auto v) {
            hn::StoreU(v, Halves(), place + (((i * kSpan) + j) * pairs * 2 * kWidth));
          });
    }
  }
}

/// `sums` is [point][row][panel width], with the rows of a whole register tile.
template <int kRows>
HWY_NOINLINE HWY_FLATTEN void multiply_points(Factors f, std::int32_t* sums) {
  for (int point = 0; point < kPoints; ++point) {
    Sums tile[kRows][tiles::kMostVectors];
    for_each_in_tile<kRows, tiles::kMostVectors>(
        [&](int r, int v) { tile[r][v] = hn::Zero(Words()); });
    add_products(tile, f, [](Sums& sum, Sums left, Sums right) {
      add_now(sum, hn::WidenMulPairwiseAdd(Words(), hn::BitCast(Halves(), left),
                                           hn::BitCast(Halves(), right)));
    });
    store_tile(tile, sums + (point * kTileHeight * kWidth));
  }
}

class Worker {
 public:
  Worker(const IntegerWinograd& w, const IntegerOperands& operands, const Rescale& rescale,
         std::byte* memory)
      : conv_(w),
        operands_(operands),
        rescale_(rescale),
        pairs_(w.weights.pairs()),
        pitch_(w.pitch()),
        zero_point_(static_cast<std::int16_t>(operands_.left_code.zero_point)),
        data_(memory),
        pixels_(reinterpret_cast<std::int32_t*>(memory + (kMostTiles * pitch_))),
        padding_(reinterpret_cast<std::uint8_t*>(pixels_ + (kMostTiles * kSide * kSide * kWidth))) {
    std::memset(padding_, zero_point_, w.weights.channels);
  }

  void run(std::int64_t task) {
    const std::int64_t panels = conv_.weights.panels();
    if (std::exchange(block_, task / panels) != task / panels) take_block();
    const std::int64_t panel = task % panels;
    const std::int64_t columns = std::min(kWidth, conv_.weights.filters - (panel * kWidth));
    const IntegerOperands::Lists lists{offsets_, zero_points_, scales_, biases_};
    const bool has_zero_points = operands_.fill_column_params(panel * kWidth, columns, lists);
    const auto chunks = std::span(chunks_).first(chunk_count_);
    for (OutputChunk& chunk : chunks) {
      chunk.column = panel * kWidth;
      chunk.columns = columns;
      fetch_ahead(rescale_, chunk);
    }
    multiply_by(panel, (panel + 1) % panels);
    std::int32_t* sums = pixels_;
    for (const OutputChunk& chunk : chunks) {
      if (has_zero_points) subtract_window_sums(chunk, sums);
      rescale_sums(sums, lists.terms(0), rescale_, chunk);
      sums += chunk.rows * kWidth;
    }
  }

 private:
  /// Where a tile's pixels go in `pixels_`, and how many of them are in the image.
  struct Place {
    std::int64_t row, line, height, length;
  };

  const std::uint8_t* pixel(std::int64_t image, std::int64_t y, std::int64_t x) const {
    const auto& [images, image_stride, down, across] = conv_.window;
    return down.holds(y) && across.holds(x)
               ? operands_.left + (image * image_stride) + (y * down.stride) + (x * across.stride)
               : padding_;
  }

  /// Transforms the tiles, and lays out their pixels in chunks of adjacent rows of the result.
  void take_block() {
    const auto& [images, image_stride, down, across] = conv_.window;
    const std::int64_t first = conv_.tiles * block_ / conv_.blocks;
    count_ = (conv_.tiles * (block_ + 1) / conv_.blocks) - first;
    chunk_count_ = 0;
    for (std::int64_t t = 0, rows = 0; t < count_;) {
      const std::int64_t line = (first + t) / conv_.tiles_across;
      const std::int64_t image = line / conv_.tiles_down;
      const std::int64_t y = line % conv_.tiles_down * kSide;
      const std::int64_t left = (first + t) % conv_.tiles_across * kSide;
      const std::int64_t length = std::min(across.output - left, (count_ - t) * kSide);
      const std::int64_t height = std::min<std::int64_t>(kSide, down.output - y);
      for (std::int64_t x = 0; x < length; x += kSide, ++t) {
        take_tile(image, y, left + x, data_ + (t * pitch_));
        places_[t] = {rows + x, length, height, std::min<std::int64_t>(kSide, length - x)};
      }
      for (std::int64_t i = 0; i < height; ++i, rows += length)
        add_chunk((((image * down.output) + y + i) * across.output) + left, length);
    }
  }

  void add_chunk(std::int64_t row, std::int64_t rows) {
    OutputChunk* const last = chunk_count_ > 0 ? &chunks_[chunk_count_ - 1] : nullptr;
    if (last != nullptr && last->row + last->rows == row) {
      last->rows += rows;
    } else {
      chunks_[chunk_count_++] = {row, rows, 0, 0};
    }
  }

  HWY_NOINLINE HWY_FLATTEN void take_tile(std::int64_t image, std::int64_t y, std::int64_t x,
                                          std::byte* row) const {
    const std::uint8_t* pixels[kSpan][kSpan];
    for (int i = 0; i < kSpan; ++i) {
      for (int j = 0; j < kSpan; ++j)
        pixels[i][j] =
            pixel(image, conv_.window.down.source(y, i), conv_.window.across.source(x, j));
    }
    const std::int64_t stride = 2 * pairs_;
    // Only point (1, 1) is a plain sum of four pixels, and so holds four times the zero point. In
    // the other points, the zero point cancels.
    const auto excess = hn::Set(Halves(), static_cast<std::int16_t>(4 * zero_point_));
    const auto take = [&](std::int64_t c, const auto& load) {
      auto* place = reinterpret_cast<std::int16_t*>(row) + c;
      transform_square<kSpan, kSpan, hn::Vec<Halves>>(
          Points<kSide>::of_data,
          [&](int i, int j) { return hn::PromoteTo(Halves(), load(pixels[i][j] + c)); },
          [&](int i, int j, auto v) {
            hn::StoreU(i == 1 && j == 1 ? v - excess : v, Halves(),
                       std::exchange(place, place + stride));
          });
    };
    const auto take_all = [&]<class Byte>(Byte /*type*/) {
      const hn::Rebind<Byte, Halves> d;
      const auto bytes = [](const std::uint8_t* at) { return reinterpret_cast<const Byte*>(at); };
      const std::int64_t channels = conv_.weights.channels;
      std::int64_t c = 0;
      for (; c + (2 * kLanes) <= channels; c += 2 * kLanes)
        take(c, [&](const std::uint8_t* at) { return hn::LoadU(d, bytes(at)); });
      if (c < channels)
        take(c, [&](const std::uint8_t* at) { return hn::LoadN(d, bytes(at), channels - c); });
    };
    operands_.left_code.element == Element::s8 ? take_all(std::int8_t{}) : take_all(std::uint8_t{});
  }

  void multiply_by(std::int64_t panel, std::int64_t next) {
    static constexpr std::array kByHeight = {multiply_points<1>, multiply_points<2>,
                                             multiply_points<3>, multiply_points<4>,
                                             multiply_points<5>, multiply_points<kTileHeight>};
    const auto* const weights = static_cast<const std::byte*>(operands_.weights);
    const std::int64_t bytes = kPoints * pairs_ * kLineBytes;
    tiles::for_each_tile(
        count_, kWidth, kPoints * pairs_, bytes,
        [&](std::int64_t row, std::int64_t rows, std::int64_t ahead, std::int64_t pace) {
          kByHeight[rows - 1]({data_ + (row * pitch_), pitch_, pairs_, weights + (panel * bytes),
                               weights + (next * bytes) + ahead, pace},
                              sums_);
          for (std::int64_t r = 0; r < rows; ++r) give_tile(sums_ + (r * kWidth), places_[row + r]);
        });
  }

  HWY_FLATTEN void give_tile(const std::int32_t* sums, Place place) const {
    std::int32_t* const corner = pixels_ + (place.row * kWidth);
    for (std::int64_t c = 0; c < kWidth; c += kLanes) {
      transform_square<kSpan, kSide, Sums>(
          Points<kSide>::to_result,
          [&](int i, int j) {
            return hn::LoadU(Words(), sums + (((i * kSpan) + j) * kTileHeight * kWidth) + c);
          },
          [&](int i, int j, Sums v) {
            if (i >= place.height || j >= place.length) return;
            hn::StoreU(hn::ShiftRight<2>(v), Words(),
                       corner + (((i * place.line) + j) * kWidth) + c);
          });
    }
  }

  /// Takes the weights' zero points into account, which few models have.
  void subtract_window_sums(const OutputChunk& chunk, std::int32_t* sums) const {
    const auto& [images, image_stride, down, across] = conv_.window;
    const std::uint8_t flip = operands_.left_code.element == Element::s8 ? kSign : 0;
    for (std::int64_t row = chunk.row; row < chunk.row + chunk.rows; ++row, sums += kWidth) {
      const std::int64_t line = row / across.output;
      std::int32_t sum = 0;
      for (int tap = 0; tap < 9; ++tap) {
        const std::uint8_t* const values =
            pixel(line / down.output, down.source(line % down.output, tap / 3),
                  across.source(row % across.output, tap % 3));
        for (std::int64_t c = 0; c < conv_.weights.channels; ++c)
          sum += (values[c] ^ flip) - flip - zero_point_;
      }
      for (std::int64_t c = 0; c < chunk.columns; ++c) sums[c] -= zero_points_[c] * sum;
    }
  }

  const IntegerWinograd& conv_;
  const IntegerOperands& operands_;
  const Rescale& rescale_;
  std::int64_t pairs_;
  std::int64_t pitch_;
  std::int16_t zero_point_;
  std::byte* data_;
  std::int32_t* pixels_;
  std::uint8_t* padding_;
  std::int64_t block_ = -1;
  std::int64_t count_ = 0;
  std::size_t chunk_count_ = 0;
  std::array<Place, kMostTiles> places_{};
  std::array<OutputChunk, kSide * kMostTiles> chunks_{};
  alignas(64) std::int32_t sums_[kPoints * kTileHeight * kWidth]{};
  std::int32_t offsets_[kWidth]{};
  std::int32_t zero_points_[kWidth]{};
  float scales_[kWidth]{};
  float biases_[kWidth]{};
};

void work_on_bytes(const IntegerWinograd& w, const IntegerOperands& operands,
                   const Rescale& rescale, std::byte* memory, Tasks& tasks, int thread) {
  Worker worker(w, operands, rescale, memory);
  while (const auto task = tasks.next(thread)) worker.run(*task);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(transform_filters);
HWY_EXPORT(work_on_bytes);

std::int64_t IntegerWinogradWeights::pairs() const {
  return ceil_div(channels, 2 * panel_shape().lanes) * panel_shape().lanes;
}

std::int64_t IntegerWinogradWeights::panels() const {
  return ceil_div(filters, panel_shape().width);
}

std::int64_t IntegerWinogradWeights::panel_bytes() const {
  return kPoints * pairs() * panel_shape().width * kBytesInWord;
}

void IntegerWinogradWeights::transform(const std::uint8_t* from, bool is_signed, std::int16_t* to,
                                       int threads) const {
  parallel_for(panels() * pairs(), threads_for(panels() * panel_bytes(), threads),
               [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                 HWY_DYNAMIC_DISPATCH(transform_filters)(*this, from, is_signed, to, begin, end);
               });
}

IntegerWinograd::IntegerWinograd(const Sliding& window, const IntegerWinogradWeights& weights,
                                 int threads)
    : window(window),
      weights(weights),
      tiles_down(ceil_div(window.down.output, kSide)),
      tiles_across(ceil_div(window.across.output, kSide)),
      tiles(window.images * tiles_down * tiles_across),
      threads(threads_for(tiles * weights.panels() * weights.panel_bytes() / 64, threads)),
      blocks(ceil_div(tiles, kMostTiles)) {
  if (blocks > 1 || weights.panels() < this->threads)
    blocks = std::min(ceil_div(blocks, this->threads) * this->threads, tiles);
}

// An odd number of cache lines, so that the rows fall into different cache sets.
std::int64_t IntegerWinograd::pitch() const {
  return (IntegerWinogradWeights::kPoints * weights.pairs() * kBytesInWord) + 64;
}

std::int64_t IntegerWinograd::bytes_for_each_thread() const {
  const std::int64_t pixels = panel_shape().width * kSide * kSide * kBytesInWord;
  return (kMostTiles * (pitch() + pixels)) + (ceil_div(weights.channels, 64) * 64);
}

void IntegerWinograd::run(const IntegerOperands& operands, const Rescale& rescale,
                          void* workspace) const {
  share_tasks(blocks * weights.panels(), threads, [&](Tasks& tasks, int thread) {
    std::byte* const memory =
        static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread());
    HWY_DYNAMIC_DISPATCH(work_on_bytes)(*this, operands, rescale, memory, tasks, thread);
  });
}

}  // namespace opweave::kernels
#endif
