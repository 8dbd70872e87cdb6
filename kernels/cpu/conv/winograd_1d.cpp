// A tile is four results, a dilation apart, and a chunk of four taps reads seven pixels for them.
// The next chunk reads what the first one reads for the tile that is one span further on. So the
// pixels are transformed once, and each point's GEMM is a short convolution over the tiles.
//
// A task is a block of spans of one line times one panel of filters, as in winograd.cpp. The guard
// is that of winograd_guard-inl.hpp, with the energies of a tile's chunks added up.

#include "kernels/cpu/conv/winograd_1d.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/simd/isa.hpp"
#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_1d.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/conv/winograd_guard-inl.hpp"
#include "kernels/cpu/conv/winograd_transforms-inl.hpp"
#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr int kSide = 4;
constexpr int kPoints = 7;

HWY_FLATTEN void transform_filters(const Winograd1dWeights& w, const float* from, float* to,
                                   float* squares, std::int64_t begin, std::int64_t end) {
  const std::int64_t width = panel_shape().width;
  const std::int64_t padded_filters = w.padded_filters();
  const std::int64_t slab = w.channels * width;
  for (std::int64_t task = begin; task < end; ++task) {
    const std::int64_t panel = task / w.channels;
    const std::int64_t channel = task % w.channels;
    for (std::int64_t lane = 0; lane < width; lane += kLanes) {
      const std::int64_t first = (panel * width) + lane;
      float* const place = to + (panel * w.products() * slab) + (channel * width) + lane;
      float* const plain =
          to + w.transformed_size() + (panel * w.taps * slab) + (channel * width) + lane;
      Vector sum = splat(0);
      for (std::int64_t chunk = 0; chunk < w.chunks(); ++chunk) {
        Line<kSide> taps = {splat(0), splat(0), splat(0), splat(0)};
        for (std::int64_t tap = chunk * kSide; tap < std::min(w.taps, (chunk + 1) * kSide); ++tap) {
          float values[kLanes] = {};
          for (std::int64_t f = 0; f < std::min(kLanes, w.filters - first); ++f) {
            values[f] = from[((first + f) * w.strides[0]) + (channel * w.strides[1]) +
                             (tap * w.strides[2])];
          }
          const Vector v = taps[tap % kSide] = Whole().load(values);
          Whole().store(v, plain + (tap * slab));
          sum = hn::MulAdd(v, v, sum);
        }
        const Line<kPoints> points = FourTaps::of_filter(taps);
        for (std::int64_t at = chunk; at < w.products(); at += w.chunks())
          Whole().store(points[at / w.chunks()], place + (at * slab));
      }
      Whole().store(sum, squares + (channel * padded_filters) + first);
    }
  }
}

void find_factors_1d(const Winograd1dWeights& w, float* squares, float* factors) {
  guard::find_factors(squares, w.channels, w.padded_filters(), factors, factors + w.channels);
}

class LineWorker {
 public:
  LineWorker(const Winograd1d& conv, const float* images, const float* packed,
             const TileEpilogue& epilogue, std::byte* memory)
      : conv_(conv),
        across_(conv.window.across),
        weights_(conv.weights),
        images_(images),
        packed_(packed),
        in_tile_(packed + weights_.factors_start()),
        in_window_(in_tile_ + weights_.channels),
        epilogue_(epilogue),
        width_(panel_shape().width),
        panels_(ceil_div(weights_.filters, width_)),
        data_stride_(conv.point_stride(conv.row_stride)),
        sums_stride_(conv.point_stride(width_)),
        data_(reinterpret_cast<float*>(memory)),
        sums_(data_ + (kPoints * data_stride_)),
        indirection_(reinterpret_cast<const float**>(sums_ + (kPoints * sums_stride_))),
        energies_(
            reinterpret_cast<Energy*>(indirection_ + (weights_.chunks() * conv.most_tiles()))),
        admitted_(reinterpret_cast<bool*>(energies_ + conv.most_read())) {}

  void run(std::int64_t task) {
    if (const std::int64_t block = task / panels_; std::exchange(block_, block) != block)
      take_block(block);
    const std::int64_t panel = task % panels_;
    const std::int64_t column = panel * width_;
    const std::int64_t columns = std::min(width_, weights_.filters - column);
    multiply_points(panel, columns);
    // The epilogue's later steps follow a few spans at a time, while those are in L1.
    constexpr std::int64_t kTogether = 48;
    std::int64_t finished = start_;
    for_each_tile(tiles_, [&](std::int64_t t, std::int64_t x, bool ends_span) {
      if (x < across_.output)
        admitted_[t] ? give_tile(t, x, column, columns) : convolve_directly(x, panel, columns);
      const std::int64_t next = std::min(x + ((kSide - 1) * across_.dilation) + 1, across_.output);
      if (!ends_span || (next - finished < kTogether && t + 1 < tiles_)) return;
      epilogue_.apply(row_ + finished, next - finished, column, columns);
      finished = next;
    });
  }

 private:
  /// The weighted sums of squares of seven pixels, and of the weaker of the third and the fourth.
  /// Each of a tile's windows holds one of those two.
  struct Energy {
    float all;
    float centre;
  };

  /// Calls `body(t, x, ends_span)` for the block's tiles. `x` is a tile's first result in the line.
  template <class Body>
  HWY_INLINE void for_each_tile(std::int64_t count, const Body& body) const {
    const std::int64_t dilation = across_.dilation;
    for (std::int64_t t = 0, x = start_; t < count; x += kSide * dilation) {
      for (std::int64_t phase = 0; phase < dilation; ++phase)
        body(t++, x + phase, phase + 1 == dilation);
    }
  }

  const float* pixel(std::int64_t x, std::int64_t tap) const {
    const std::int64_t source = across_.source(x, tap);
    return across_.holds(source) ? line_ + (source * across_.stride) : conv_.zeros.data();
  }

  std::int64_t results_from(std::int64_t x) const {
    const std::int64_t rest = across_.output - x;
    return rest > (kSide - 1) * across_.dilation ? kSide : ceil_div(rest, across_.dilation);
  }

  void take_block(std::int64_t block) {
    const SlidingAxis& down = conv_.window.down;
    const std::int64_t line = block / conv_.blocks_in_line;
    const std::int64_t part = block % conv_.blocks_in_line;
    const std::int64_t first = conv_.spans_in_line * part / conv_.blocks_in_line;
    const std::int64_t end = conv_.spans_in_line * (part + 1) / conv_.blocks_in_line;
    line_ = images_ + (line / down.output * conv_.window.image_stride) +
            (down.source(line % down.output, 0) * down.stride);
    row_ = line * across_.output;
    start_ = first * kSide * across_.dilation;
    const std::int64_t tiles = (end - first) * across_.dilation;
    if (std::exchange(tiles_, tiles) != tiles) {
      for (std::int64_t chunk = 0; chunk < weights_.chunks(); ++chunk) {
        for (std::int64_t t = 0; t < tiles; ++t) {
          indirection_[(chunk * tiles) + t] =
              data_ + ((t + (chunk * across_.dilation)) * conv_.row_stride);
        }
      }
    }
    for_each_tile(tiles + ((weights_.chunks() - 1) * across_.dilation),
                  [&](std::int64_t t, std::int64_t x, bool) { energies_[t] = take_tile(t, x); });
    for_each_tile(tiles, [&](std::int64_t t, std::int64_t x, bool) {
      admitted_[t] = x < across_.output && admits(t, x);
    });
  }

  HWY_NOINLINE HWY_FLATTEN Energy take_tile(std::int64_t t, std::int64_t x) const {
    const float* pixels[kPoints];
    for (int i = 0; i < kPoints; ++i) pixels[i] = pixel(x, i);
    float* const row = data_ + (t * conv_.row_stride);
    const std::int64_t stride = data_stride_;
    Vector all = splat(0);
    Vector third = splat(0);
    Vector fourth = splat(0);
    for_each_vector(weights_.channels, [&](std::int64_t c, auto access) {
      Line<kPoints> d;
      Vector squares = splat(0);
      HWY_UNROLL(7)
      for (int i = 0; i < kPoints; ++i) {
        d[i] = access.load(pixels[i] + c);
        squares = hn::MulAdd(d[i], d[i], squares);
      }
      all = hn::MulAdd(squares, access.load(in_tile_ + c), all);
      third = hn::MulAdd(d[2] * d[2], access.load(in_window_ + c), third);
      fourth = hn::MulAdd(d[3] * d[3], access.load(in_window_ + c), fourth);
      const Line<kPoints> points = FourTaps::of_data(d);
      HWY_UNROLL(7)
      for (int i = 0; i < kPoints; ++i) Whole().store(points[i], row + (i * stride) + c);
    });
    // With four taps or more, every window holds the fourth pixel.
    const float centre = hn::ReduceSum(Floats(), fourth);
    return {hn::ReduceSum(Floats(), all),
            weights_.taps >= kSide ? centre : std::min(centre, hn::ReduceSum(Floats(), third))};
  }

  bool admits(std::int64_t t, std::int64_t x) const {
    float energy = 0;
    for (std::int64_t chunk = 0; chunk < weights_.chunks(); ++chunk)
      energy += energies_[t + (chunk * across_.dilation)].all;
    if (!(energy < guard::kInfinity)) return false;
    if (energy < guard::kLeastEnergy) return is_all_zeros(x);
    const float needed = energy / guard::kMostContrast;
    return energies_[t].centre >= needed || weakest_window(x) >= needed;
  }

  HWY_NOINLINE bool is_all_zeros(std::int64_t x) const {
    Vector bits = splat(0);
    for (std::int64_t i = 0; i < (weights_.chunks() * kSide) + kSide - 1; ++i) {
      const float* const values = pixel(x, i);
      for_each_vector(weights_.channels, [&](std::int64_t c, auto access) {
        bits = hn::Or(bits, access.load(values + c));
      });
    }
    return hn::AllTrue(Floats(), bits == splat(0));
  }

  HWY_NOINLINE float weakest_window(std::int64_t x) const {
    const std::int64_t results = results_from(x);
    float energies[Winograd1d::kMostTaps + kSide];
    for (std::int64_t i = 0; i < weights_.taps + results - 1; ++i)
      energies[i] = guard::energy_of(pixel(x, i), in_window_, weights_.channels);
    float weakest = guard::kInfinity;
    for (std::int64_t i = 0; i < results; ++i)
      weakest =
          std::min(weakest, std::accumulate(energies + i, energies + i + weights_.taps, 0.0F));
    return weakest;
  }

  void multiply_points(std::int64_t panel, std::int64_t columns) const {
    const std::int64_t slab = weights_.channels * width_;
    const float* const end = packed_ + (panels_ * weights_.products() * slab);
    const float* next = packed_ + (panel * weights_.products() * slab);
    for (std::int64_t point = 0; point < kPoints; ++point) {
      const std::int64_t chunks = point + 1 < kPoints ? weights_.chunks() : weights_.taps / kSide;
      if (chunks == 0) return;
      const float* const these = std::exchange(next, next + (chunks * slab));
      multiply({.indirection = indirection_,
                .rows = tiles_,
                .segments = chunks,
                .shift = point * data_stride_,
                .offsets = conv_.offsets.data(),
                .depth = weights_.channels,
                .panel = these,
                .columns = ceil_div(columns, kLanes) * kLanes,
                .epilogue = {sums_ + (point * sums_stride_), width_},
                .upcoming = next == end ? packed_ : next,
                .upcoming_size = chunks * slab});
    }
  }

  /// The epilogue of a tile's results, as rows 0 to 3.
  RegisterEpilogue epilogue_of(std::int64_t x, std::int64_t column) const {
    RegisterEpilogue epilogue = epilogue_.at(row_ + x, column);
    epilogue.stride *= across_.dilation;
    epilogue.addend_stride *= across_.dilation;
    return epilogue;
  }

  HWY_NOINLINE HWY_FLATTEN void give_tile(std::int64_t t, std::int64_t x, std::int64_t column,
                                          std::int64_t columns) const {
    const RegisterEpilogue epilogue = epilogue_of(x, column);
    const std::int64_t results = results_from(x);
    const float* const sums = sums_ + (t * width_);
    const std::int64_t stride = sums_stride_;
    const bool has_last = weights_.taps >= kSide;
    for_each_vector(columns, [&](std::int64_t c, auto access) {
      const Vector bias = epilogue.bias != nullptr ? access.load(epilogue.bias + c) : splat(0);
      Line<kPoints> m;
      HWY_UNROLL(7)
      for (int i = 0; i < kPoints; ++i)
        m[i] = i + 1 < kPoints || has_last ? Whole().load(sums + (i * stride) + c) : splat(0);
      const Line<kSide> y = FourTaps::to_result(m);
      HWY_UNROLL(4)
      for (int i = 0; i < kSide; ++i) {
        if (i < results) store_vector(epilogue, y[i] + bias, i, c, access);
      }
    });
  }

  HWY_NOINLINE void convolve_directly(std::int64_t x, std::int64_t panel,
                                      std::int64_t columns) const {
    const std::int64_t results = results_from(x);
    const float* indirection[Winograd1d::kMostTaps * kSide];
    for (std::int64_t tap = 0; tap < weights_.taps; ++tap) {
      for (std::int64_t i = 0; i < results; ++i)
        indirection[(tap * results) + i] = pixel(x, i + tap);
    }
    const float* const filters = packed_ + weights_.transformed_size() +
                                 (panel * weights_.taps * weights_.channels * width_);
    multiply({.indirection = indirection,
              .rows = results,
              .segments = weights_.taps,
              .shift = 0,
              .offsets = conv_.offsets.data(),
              .depth = weights_.channels,
              .panel = filters,
              .columns = columns,
              .epilogue = epilogue_of(x, panel * width_),
              .upcoming = filters,
              .upcoming_size = 0});
  }

  const Winograd1d& conv_;
  const SlidingAxis& across_;
  const Winograd1dWeights& weights_;
  const float* images_;
  const float* packed_;
  const float* in_tile_;
  const float* in_window_;
  const TileEpilogue& epilogue_;
  std::int64_t width_;
  std::int64_t panels_;
  std::int64_t data_stride_;
  std::int64_t sums_stride_;
  /// [point][tile][channel] and [point][tile][filter of the panel].
  float* data_;
  float* sums_;
  const float** indirection_;
  Energy* energies_;
  bool* admitted_;
  /// The block that `data_` holds: its line's pixels and first row in the result, its first result
  /// in that line, and its number of tiles.
  std::int64_t block_ = -1;
  const float* line_ = nullptr;
  std::int64_t row_ = 0;
  std::int64_t start_ = 0;
  std::int64_t tiles_ = 0;
};

void work_on_lines(const Winograd1d& conv, const float* images, const float* packed,
                   const TileEpilogue& epilogue, std::byte* memory, Tasks& tasks, int thread) {
  LineWorker worker(conv, images, packed, epilogue, memory);
  while (const auto task = tasks.next(thread)) worker.run(*task);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {
namespace {

constexpr std::int64_t kPointCount = 7;

}  // namespace

HWY_EXPORT(transform_filters);
HWY_EXPORT(find_factors_1d);
HWY_EXPORT(work_on_lines);

std::int64_t Winograd1dWeights::padded_filters() const {
  return ceil_div(filters, panel_shape().width) * panel_shape().width;
}

std::int64_t Winograd1dWeights::workspace() const {
  return padded_filters() * channels * std::int64_t{sizeof(float)};
}

void Winograd1dWeights::transform(const float* from, float* to, void* workspace,
                                  int threads) const {
  auto* const squares = static_cast<float*>(workspace);
  parallel_for(ceil_div(filters, panel_shape().width) * channels, threads_for(size(), threads),
               [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                 HWY_DYNAMIC_DISPATCH(transform_filters)(*this, from, to, squares, begin, end);
               });
  HWY_DYNAMIC_DISPATCH(find_factors_1d)(*this, squares, to + factors_start());
}

Winograd1d::Winograd1d(const Sliding& window, const Winograd1dWeights& weights, int threads)
    : window(window),
      weights(weights),
      row_stride(ceil_div(weights.channels, kFloatsInLine) * kFloatsInLine),
      spans_in_line(ceil_div(window.across.output, 4 * window.across.dilation)),
      threads(threads_for(window.rows() / 4 * weights.transformed_size() / 16, threads)),
      offsets(weights.channels),
      zeros(weights.channels) {
  std::iota(offsets.begin(), offsets.end(), 0);
  // Enough tiles that the weights are used many times and that few pixels are transformed twice,
  // and otherwise so few that they take about a quarter of L2.
  const std::int64_t tiles =
      std::clamp<std::int64_t>(l2_floats() / 4 / (kPointCount * row_stride), 48, 192);
  const std::int64_t spans =
      std::max(tiles / window.across.dilation, 4 * (weights.chunks() - 1) + 1);
  blocks_in_line = ceil_div(spans_in_line, spans);
  const std::int64_t lines = window.images * window.down.output;
  if (lines < this->threads &&
      (blocks_in_line > 1 || ceil_div(weights.filters, panel_shape().width) < this->threads)) {
    blocks_in_line =
        std::min(ceil_div(blocks_in_line, this->threads) * this->threads, spans_in_line);
  }
  most_spans = ceil_div(spans_in_line, blocks_in_line);
}

// An odd number of cache lines, so that a tile's points fall into different cache sets.
std::int64_t Winograd1d::point_stride(std::int64_t row) const {
  return (ceil_div(most_read() * row, kFloatsInLine) | 1) * kFloatsInLine;
}

std::int64_t Winograd1d::bytes_for_each_thread() const {
  const std::int64_t floats =
      kPointCount * (point_stride(row_stride) + point_stride(panel_shape().width));
  const std::int64_t tables = (most_tiles() * weights.chunks() * std::int64_t{sizeof(float*)}) +
                              (most_read() * std::int64_t{(2 * sizeof(float)) + sizeof(bool)});
  constexpr std::int64_t kLine = kFloatsInLine * sizeof(float);
  return (floats * std::int64_t{sizeof(float)}) + (ceil_div(tables, kLine) * kLine);
}

void Winograd1d::run(const float* images, const float* packed, const TileEpilogue& epilogue,
                     void* workspace) const {
  const std::int64_t blocks = window.images * window.down.output * blocks_in_line;
  share_tasks(blocks * ceil_div(weights.filters, panel_shape().width), threads,
              [&](Tasks& tasks, int thread) {
                std::byte* const memory =
                    static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread());
                HWY_DYNAMIC_DISPATCH(work_on_lines)(*this, images, packed, epilogue, memory, tasks,
                                                    thread);
              });
}

}  // namespace opweave::kernels
#endif
