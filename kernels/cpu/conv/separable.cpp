// A task takes a band of a few output lines through all the layers. For each panel of channels, the
// expansion writes the input lines that the band needs into a ring buffer, and the depthwise layer
// reads them from there. The projection then reads that band of all the panels. A thread that goes
// on to the next band finds the lines that the two share still in its rings.
//
// In a small image, threads that took a band each would expand many lines twice, and each would
// read all the weights. So there they take a chunk of the channels each. A chunk is a part of the
// projection's sum, and those parts are added in a fixed order at the end.

#include "kernels/cpu/conv/separable.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "kernels/cpu/conv/channel_rows.hpp"
#include "kernels/cpu/conv/depthwise.hpp"
#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/simd/isa.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

std::int64_t whole_lines(std::int64_t floats) {
  return ceil_div(floats, kFloatsInLine) * kFloatsInLine;
}

RegisterEpilogue writing(const Separable::Activation& activation, float* result,
                         std::int64_t stride, const float* bias) {
  RegisterEpilogue epilogue = activation.in_registers;
  epilogue.result = result;
  epilogue.stride = stride;
  epilogue.bias = bias;
  return epilogue;
}

void finish(const Separable::Activation& activation, float* values, std::int64_t stride,
            std::int64_t rows, std::int64_t columns) {
  if (activation.function == nullptr) return;
  if (stride == columns) columns *= std::exchange(rows, 1);
  for (std::int64_t row = 0; row < rows; ++row, values += stride) {
    void* const in_place[] = {values, values};
    activation.function(in_place, columns, {});
  }
}

}  // namespace

Separable::Separable(const Layers& layers, int threads)
    : layers_(layers),
      width_(panel_shape().width),
      offsets_(std::max(layers.inputs, layers.filters > 0 ? layers.channels : 0)) {
  std::iota(offsets_.begin(), offsets_.end(), 0);
  choose_tasks(threads);
  lay_out_workspace();
}

void Separable::choose_tasks(int threads) {
  // Costs, in multiply-adds: of one tap of the middle layer, of a weight's way from L3, of a
  // value's way from another core, and of a barrier.
  constexpr double kTap = 3;
  constexpr double kWeight = 8;
  constexpr double kForeignValue = 32;
  constexpr double kBarrier = 2e5;

  const auto& [images, image_stride, down, across] = layers_.window;
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const std::int64_t granules = ceil_div(layers_.channels, width_ / 2);
  const auto cost_of = [&](std::int64_t chunks, std::int64_t team) {
    const double lines = real(ceil_div(images * down.output, team / chunks));
    const double halo = team > chunks ? real(down.taps - down.step) / 2 : 0;
    const double read = ((lines * real(down.step)) + halo) * real(across.input);
    const double written = lines * real(across.output);
    const double channels =
        real(std::min(ceil_div(granules, chunks) * width_ / 2, layers_.channels));
    double cost = channels * (((read + kWeight) * real(layers_.inputs)) +
                              (written * kTap * real(layers_.window.taps())) +
                              ((written + kWeight) * real(layers_.filters)));
    if (chunks == 1) return cost;
    cost += kForeignValue * read * real(layers_.inputs);
    return layers_.filters > 0 ? cost + kBarrier + (kForeignValue * written * real(layers_.filters))
                               : cost;
  };
  threads_ = threads_for(
      static_cast<std::int64_t>(std::min(cost_of(1, 1) / kProductsPerOperation, 1e15)), threads);
  for (std::int64_t chunks = 2; chunks <= std::min<std::int64_t>(threads_, granules); ++chunks) {
    if (cost_of(chunks, threads_) < cost_of(chunks_, threads_)) chunks_ = chunks;
  }

  // A band's buffers take at most an eighth of L2, unless one line is larger.
  const std::int64_t in_a_line =
      ceil_div(layers_.channels, chunks_) *
      (across.output + (layers_.inputs > 0 ? down.step * across.input : 0));
  const std::int64_t lines = std::max<std::int64_t>(l2_floats() / 8 / in_a_line, 1);
  const std::int64_t sharing = threads_ / chunks_;
  const std::int64_t multiple = sharing / std::gcd(sharing, images);
  bands_ = std::min(ceil_div(ceil_div(down.output, lines), multiple) * multiple, down.output);
}

void Separable::lay_out_workspace() {
  const auto& [images, image_stride, down, across] = layers_.window;
  const std::int64_t lines = ceil_div(down.output, bands_);
  const std::int64_t granule = width_ / 2;
  const std::int64_t channels = ceil_div(ceil_div(layers_.channels, granule), chunks_) * granule;
  ring_lines_ = std::min(((lines - 1) * down.step) + down.taps, down.input);
  if (layers_.inputs > 0) {
    one_ring_ = whole_lines(ring_lines_ * across.input * width_);
    // With one band nothing is left for the next task, so the panels take turns in one ring.
    all_rings_ = one_ring_ * (bands_ == 1 ? 1 : ceil_div(channels + granule, width_));
  }
  middle_stride_ = std::min(channels, whole_lines(layers_.channels));
  middle_ = layers_.ends_early ? 0 : whole_lines(lines * across.output * middle_stride_);
  const std::int64_t pointers =
      std::max(layers_.inputs > 0 ? ring_lines_ * across.input : 0, lines * across.output);
  for_each_thread_ = all_rings_ + middle_ + whole_lines(pointers * sizeof(void*) / sizeof(float));
  if (chunks_ > 1) partial_sums_ = chunks_ * whole_lines(layers_.window.rows() * layers_.filters);
  if (layers_.has_mean && bands_ > 1) band_sums_ = images * bands_ * layers_.channels;
}

std::int64_t Separable::workspace() const {
  return ((threads_ * for_each_thread_) + partial_sums_ + band_sums_) * std::int64_t{sizeof(float)};
}

std::int64_t Separable::first_channel(std::int64_t chunk) const {
  const std::int64_t granule = width_ / 2;
  return std::min(ceil_div(layers_.channels, granule) * chunk / chunks_ * granule,
                  layers_.channels);
}

std::int64_t Separable::first_line(std::int64_t band) const {
  return layers_.window.down.output * band / bands_;
}

class Separable::Worker {
 public:
  Worker(const Separable& plan, const Operands& operands, float* own, float* shared)
      : plan_(plan),
        layers_(plan.layers_),
        window_(layers_.window),
        operands_(operands),
        rings_(own),
        middle_(own + plan.all_rings_),
        pointers_(reinterpret_cast<const float**>(middle_ + plan.middle_)),
        shared_(shared) {}

  void run(std::int64_t task) {
    select(task);
    const TileEpilogue& result = operands_.result;
    const RegisterEpilogue middle = writing(
        layers_.before_projection, layers_.ends_early ? result.at(row_, first_).result : middle_,
        layers_.ends_early ? result.stride : plan_.middle_stride_,
        operands_.bias.at(image_, first_));
    const float* const x = operands_.x + (image_ * window_.image_stride);
    if (layers_.inputs > 0) {
      expand_and_convolve(x, middle);
    } else if (operands_.depthwise != nullptr) {
      convolve_lines(window_, x + first_, window_.down.input, first_, end_, middle);
    } else {
      scale_channels(
          {x + (top_ * window_.down.stride) + first_, window_.across.stride, rows_, end_ - first_},
          operands_.shift.at(image_, first_), operands_.scale.at(image_, first_), middle);
      finish(layers_.before_projection, middle.result, middle.stride, rows_, end_ - first_);
    }

    const Pixels values{middle.result, middle.stride, rows_, end_ - first_};
    if (layers_.has_mean) {
      float* const sums = plan_.bands_ > 1 ? shared_ + plan_.partial_sums_ : operands_.mean;
      sum_channels(values, 1 / static_cast<float>(window_.down.output * window_.across.output),
                   sums + (((image_ * plan_.bands_) + band_) * layers_.channels) + first_);
    }
    if (layers_.filters > 0) {
      project();
    } else if (!layers_.ends_early) {
      add_parts(values, 1, 0, result.at(row_, first_));
      result.apply(row_, rows_, first_, end_ - first_);
    }
  }

 private:
  void select(std::int64_t task) {
    const std::int64_t chunk = task / (window_.images * plan_.bands_);
    is_warm_ = chunk == chunk_;
    chunk_ = chunk;
    image_ = task / plan_.bands_ % window_.images;
    band_ = task % plan_.bands_;
    if (band_ == 0 || task != task_ + 1) expanded_ = 0;
    task_ = task;
    first_ = plan_.first_channel(chunk);
    end_ = plan_.first_channel(chunk + 1);
    top_ = plan_.first_line(band_);
    bottom_ = plan_.first_line(band_ + 1);
    row_ = ((image_ * window_.down.output) + top_) * window_.across.output;
    rows_ = (bottom_ - top_) * window_.across.output;
  }

  /// The band's lines of the depthwise layer, for the channels [first, end). `image` and `middle`
  /// start at the first of those.
  void convolve_lines(const Sliding& window, const float* image, std::int64_t ring,
                      std::int64_t first, std::int64_t end, const RegisterEpilogue& middle) const {
    const std::int64_t pixels = window.across.output;
    for (std::int64_t y = top_; y < bottom_; ++y) {
      const RegisterEpilogue line = middle.at((y - top_) * pixels, 0);
      convolve(window,
               {image, ring, operands_.depthwise + first, layers_.channels, end - first, y, line});
      finish(layers_.before_projection, line.result, line.stride, pixels, end - first);
    }
  }

  /// Where column `column` of packed weights starts.
  const float* column_of(const float* weights, std::int64_t depth, std::int64_t column) const {
    return weights + (column / plan_.width_ * plan_.width_ * depth) + (column % plan_.width_);
  }

  GemmTile tile_of(std::int64_t row, std::int64_t rows, std::int64_t depth) const {
    GemmTile tile = {};
    tile.indirection = pointers_ + row;
    tile.rows = rows;
    tile.segments = 1;
    tile.offsets = plan_.offsets_.data();
    tile.depth = depth;
    return tile;
  }

  void expand_and_convolve(const float* x, const RegisterEpilogue& middle) {
    const SlidingAxis& down = window_.down;
    const std::int64_t width = plan_.width_;
    const std::int64_t pixels = window_.across.input;
    const std::int64_t top = std::max(down.source(top_, 0), expanded_);
    const std::int64_t bottom = std::min(down.source(bottom_ - 1, down.taps), down.input);
    expanded_ = std::max(bottom, expanded_);
    for (std::int64_t i = 0; i < (bottom - top) * pixels; ++i)
      pointers_[i] = x + (top * down.stride) + (i * window_.across.stride);

    float* ring = rings_;
    for (std::int64_t first = first_, end = 0; first < end_; first = end) {
      end = std::min((first / width * width) + width, end_);
      Sliding in_ring = window_;
      in_ring.across.stride = end - first;
      in_ring.down.stride = pixels * (end - first);
      // The lines take two calls where the ring wraps around.
      for (std::int64_t y = top, lines = 0; y < bottom; y += lines) {
        const std::int64_t slot = y % plan_.ring_lines_;
        lines = std::min(bottom - y, plan_.ring_lines_ - slot);
        GemmTile tile = tile_of((y - top) * pixels, lines * pixels, layers_.inputs);
        tile.panel = column_of(operands_.expansion, layers_.inputs, first);
        tile.columns = end - first;
        tile.epilogue = writing(layers_.after_expansion, ring + (slot * in_ring.down.stride),
                                tile.columns, operands_.expansion_bias.at(0, first));
        tile.upcoming = tile.panel;
        if (!is_warm_ && end < end_) {
          tile.upcoming = column_of(operands_.expansion, layers_.inputs, end);
          tile.upcoming_size = layers_.inputs * width;
        } else if (!is_warm_ && layers_.filters > 0) {
          tile.upcoming = operands_.projection + (first_ * width);
          tile.upcoming_size = (end_ - first_) * width;
        }
        multiply(tile);
        finish(layers_.after_expansion, tile.epilogue.result, tile.columns, tile.rows,
               tile.columns);
      }
      convolve_lines(in_ring, ring, plan_.ring_lines_, first, end, middle.at(0, first - first_));
      if (plan_.bands_ > 1) ring += plan_.one_ring_;
    }
  }

  void project() {
    const std::int64_t width = plan_.width_;
    const std::int64_t filters = layers_.filters;
    const bool is_partial = plan_.chunks_ > 1;
    const RegisterEpilogue sums =
        is_partial
            ? RegisterEpilogue{shared_ + (plan_.partial_sums_ / plan_.chunks_ * chunk_), filters}
            : static_cast<const RegisterEpilogue&>(operands_.result);
    for (std::int64_t i = 0; i < rows_; ++i) pointers_[i] = middle_ + (i * plan_.middle_stride_);
    for (std::int64_t column = 0; column < filters; column += width) {
      GemmTile tile = tile_of(0, rows_, end_ - first_);
      tile.panel = column_of(operands_.projection, layers_.channels, column) + (first_ * width);
      tile.columns = std::min(width, filters - column);
      tile.epilogue = sums.at(row_, column);
      tile.upcoming = tile.panel;
      if (!is_warm_ && column + width < filters) {
        tile.upcoming += layers_.channels * width;
        tile.upcoming_size = tile.depth * width;
      }
      multiply(tile);
    }
    if (!is_partial) operands_.result.apply(row_, rows_, 0, filters);
  }

  const Separable& plan_;
  const Layers& layers_;
  const Sliding& window_;
  const Operands& operands_;
  float* rings_;
  /// The band's result of the middle layer.
  float* middle_;
  /// The microkernel's indirection buffer.
  const float** pointers_;
  /// The chunks' partial sums, and then the bands' sums for the mean.
  float* shared_;

  std::int64_t task_ = -1;
  std::int64_t chunk_ = -1;
  std::int64_t image_ = 0;
  std::int64_t band_ = 0;
  /// The task's channels [first_, end_), its output lines [top_, bottom_), and their pixels as rows
  /// of the result.
  std::int64_t first_ = 0;
  std::int64_t end_ = 0;
  std::int64_t top_ = 0;
  std::int64_t bottom_ = 0;
  std::int64_t row_ = 0;
  std::int64_t rows_ = 0;
  /// The rings end just before this line of the image.
  std::int64_t expanded_ = 0;
  /// The chunk's weights are in this thread's cache.
  bool is_warm_ = false;
};

void Separable::add_chunks(const TileEpilogue& result, const float* partial_sums) const {
  const std::int64_t filters = layers_.filters;
  parallel_for(layers_.window.rows(), threads_for(partial_sums_, threads_),
               [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                 add_parts({partial_sums + (begin * filters), filters, end - begin, filters},
                           chunks_, partial_sums_ / chunks_, result.at(begin, 0));
                 result.apply(begin, end - begin, 0, filters);
               });
}

void Separable::add_bands(float* mean, const float* band_sums) const {
  const std::int64_t channels = layers_.channels;
  for (std::int64_t image = 0; image < layers_.window.images; ++image) {
    sum_channels({band_sums + (image * bands_ * channels), channels, bands_, channels}, 1,
                 mean + (image * channels));
  }
}

void Separable::run(const Operands& operands, void* workspace) const {
  auto* const memory = static_cast<float*>(workspace);
  float* const shared = memory + (threads_ * for_each_thread_);
  share_tasks(chunks_ * layers_.window.images * bands_, threads_, [&](Tasks& tasks, int thread) {
    Worker worker(*this, operands, memory + (thread * for_each_thread_), shared);
    while (const auto task = tasks.next(thread)) worker.run(*task);
  });
  if (partial_sums_ > 0) add_chunks(operands.result, shared);
  if (band_sums_ > 0) add_bands(operands.mean, shared + partial_sums_);
}

}  // namespace opweave::kernels
