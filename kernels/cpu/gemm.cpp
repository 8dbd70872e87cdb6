// Weights that fit in L2 stay there, and a task takes a few rows through all of them, so that the
// left operand and the result stream. Larger weights are what streams: a task takes one panel
// through a block of rows that stays in L2. Threads split the rows wherever there are enough, so
// each finds its part of the last layer's result in its own cache.

#include "kernels/cpu/gemm.hpp"

#include <algorithm>

#include "kernels/cpu/panel.hpp"
#include "kernels/cpu/parallel.hpp"

namespace opweave::kernels {
namespace {

/// Floats that can count on staying in L2 while the other operand passes.
constexpr std::int64_t kResident = 96 << 10;
/// Floats of a small task's rows, which stay in L1.
constexpr std::int64_t kNear = 6 << 10;
/// Fewer rows than this would use weights faster than memory brings them.
constexpr std::int64_t kLeastRows = 96;
/// Floats of a panel that one pass over the rows uses.
constexpr std::int64_t kLongestPass = 64 << 10;
/// Pointers for a block, which has one for each row and tap.
constexpr std::int64_t kMostStarts = 16 << 10;

std::int64_t pieces(std::int64_t whole, std::int64_t most) { return (whole + most - 1) / most; }

}  // namespace

Gemm::Gemm(const Sliding& window, std::vector<std::int32_t> offsets, std::int64_t columns,
           int threads, bool pairs)
    : window_(window),
      offsets_(std::move(offsets)),
      zeros_(offsets_.size()),
      columns_(columns),
      width_(panel_shape().width),
      panels_(pieces(columns, width_)),
      pairs_(pairs) {
  const std::int64_t rows = window.rows();
  threads_ = threads_for(std::max(rows, kTileHeight) * columns / 16 * depth(), threads);
  const bool streams_rows = depth() * columns <= kResident && rows >= 4 * kTileHeight * threads_;
  if (streams_rows) {
    const std::int64_t tiles = std::clamp<std::int64_t>(kNear / (kTileHeight * depth()), 2, 16);
    blocks_ = pieces(rows, tiles * kTileHeight);
    panels_in_task_ = panels_;
  } else {
    const std::int64_t read = std::ssize(offsets_) * std::min(window.down.step, window.down.taps) *
                              std::min(window.across.step, window.across.taps);
    blocks_ =
        std::max<std::int64_t>(std::min(pieces(rows * read, kResident), rows / kLeastRows), 1);
    panels_in_task_ = 1;
  }
  const std::int64_t most_tiles =
      std::max<std::int64_t>(kMostStarts / (kTileHeight * window.taps()), 1);
  blocks_ = std::max(blocks_, pieces(rows, most_tiles * kTileHeight));
  // By panels, the busiest thread would have this many columns.
  const std::int64_t longest = std::min(pieces(panels_, threads_) * width_, columns);
  const bool is_uneven = 10 * longest * threads_ > 11 * columns;
  const bool splits_rows = streams_rows || rows >= kLeastRows * threads_ || panels_ < threads_ ||
                           (is_uneven && rows >= 3 * kTileHeight * threads_);
  if (splits_rows)
    blocks_ = std::min(pieces(blocks_, threads_) * threads_, pieces(rows, kTileHeight));
}

std::int64_t Gemm::most_rows() const {
  return pieces(pieces(window_.rows(), kTileHeight), blocks_) * kTileHeight;
}

std::int64_t Gemm::sums_offset() const {
  return pieces(most_rows() * window_.taps() * std::int64_t{sizeof(float*)}, 64) * 64;
}

std::int64_t Gemm::bytes_for_each_thread() const {
  return sums_offset() + (pairs_ ? most_rows() * width_ * std::int64_t{sizeof(float)} : 0);
}

std::int64_t Gemm::workspace() const { return bytes_for_each_thread() * threads_; }

class Gemm::Worker {
 public:
  Worker(const Gemm& gemm, const void* left, const void* weights, const Finish& finish,
         const NarrowSink& narrow, std::byte* memory)
      : g_(gemm),
        left_(static_cast<const float*>(left)),
        weights_(static_cast<const float*>(weights)),
        finish_(finish),
        narrow_(narrow),
        starts_(reinterpret_cast<const float**>(memory)),
        sums_(reinterpret_cast<float*>(memory + gemm.sums_offset())) {}

  void run(std::int64_t task) {
    const std::int64_t groups = g_.panels_ / g_.panels_in_task_;
    if (task / groups != block_) select_block(task / groups);
    const std::int64_t first = task % groups * g_.panels_in_task_;
    const std::int64_t end = first + g_.panels_in_task_;
    for (std::int64_t panel = first; panel < end; ++panel) {
      if (g_.pairs_) {
        multiply_and_narrow(panel);
      } else {
        multiply_by(panel, finish_.sink.at(row_, panel * g_.width_));
      }
    }
    if (!g_.pairs_) finish_.apply(row_, rows_, first * g_.width_, columns_of(first, end));
  }

 private:
  std::int64_t columns_of(std::int64_t panel, std::int64_t end) const {
    return std::min(end * g_.width_, g_.columns_) - (panel * g_.width_);
  }

  void multiply_and_narrow(std::int64_t panel) {
    const std::int64_t column = panel * g_.width_;
    const float* const bias = finish_.sink.bias;
    const Finish wide{{sums_, g_.width_, bias != nullptr ? bias + column : nullptr}, finish_.steps};
    multiply_by(panel, wide.sink);
    wide.apply(0, rows_, 0, columns_of(panel, panel + 1));
    narrow(sums_, row_, rows_, column, columns_of(panel, panel + 1), narrow_);
  }

  void select_block(std::int64_t block) {
    const auto& [images, image_stride, down, across] = g_.window_;
    const std::int64_t all = g_.window_.rows();
    const auto start_of = [&](std::int64_t b) {
      return std::min(pieces(all, kTileHeight) * b / g_.blocks_ * kTileHeight, all);
    };
    is_warm_ =
        block_ >= 0 && g_.panels_in_task_ == g_.panels_ && g_.depth() * g_.columns_ <= kResident;
    block_ = block;
    row_ = start_of(block);
    rows_ = start_of(block + 1) - row_;
    const float** start = starts_;
    for (std::int64_t i = 0; i < down.taps; ++i) {
      for (std::int64_t j = 0; j < across.taps; ++j) {
        std::int64_t line = row_ / across.output;
        for (std::int64_t x = row_ % across.output, left = rows_; left > 0; x = 0, ++line) {
          const std::int64_t y = down.source(line % down.output, i);
          const std::int64_t offset = (line / down.output * image_stride) + (y * down.stride);
          for (; x < across.output && left > 0; ++x, --left) {
            const std::int64_t source = across.source(x, j);
            *start++ = down.holds(y) && across.holds(source)
                           ? left_ + offset + (source * across.stride)
                           : g_.zeros_.data();
          }
        }
      }
    }
  }

  /// In passes of whole taps, or of parts of one. The first adds what has to be added.
  void multiply_by(std::int64_t panel, const Sink& whole) {
    const std::int64_t taps = g_.window_.taps();
    const std::int64_t length = std::ssize(g_.offsets_);
    const std::int64_t most = kLongestPass / g_.width_;
    const std::int64_t part = pieces(length, pieces(length, most));
    const std::int64_t together = part < length ? 1 : pieces(taps, pieces(taps, most / length));
    const float* const end = weights_ + (g_.panels_ * g_.depth() * g_.width_);
    PanelProduct p = {};
    p.rows = rows_;
    p.panel = weights_ + (panel * g_.depth() * g_.width_);
    p.columns = columns_of(panel, panel + 1);
    p.sink = {whole.result, whole.stride, whole.bias, whole.addend, whole.addend_stride};
    for (std::int64_t tap = 0; tap < taps; tap += together) {
      for (std::int64_t k = 0; k < length; k += part) {
        p.starts = starts_ + (tap * rows_);
        p.segments = std::min(together, taps - tap);
        p.offsets = g_.offsets_.data() + k;
        p.depth = std::min(part, length - k);
        if (tap + together >= taps && k + part >= length) {
          p.sink.low = whole.low;
          p.sink.high = whole.high;
        }
        const float* const next = p.panel + (p.segments * p.depth * g_.width_);
        p.upcoming = next == end ? weights_ : next;
        p.upcoming_size = is_warm_ ? 0 : std::min(together * part * g_.width_, end - p.upcoming);
        if (is_warm_ && panel == 0 && taps == 1) {
          // With no weights to fetch, it fetches what are likely to be the next block's rows.
          p.upcoming = starts_[rows_ - 1];
          p.upcoming_size = rows_ * length;
        }
        (g_.pairs_ ? multiply_pairs : multiply)(p);
        p.panel = next;
        p.sink = {whole.result, whole.stride, nullptr, whole.result, whole.stride};
      }
    }
  }

  const Gemm& g_;
  const float* left_;
  const float* weights_;
  const Finish& finish_;
  const NarrowSink& narrow_;
  const float** starts_;
  float* sums_;
  std::int64_t block_ = -1;
  std::int64_t row_ = 0;
  std::int64_t rows_ = 0;
  /// All the weights are in this thread's cache.
  bool is_warm_ = false;
};

void Gemm::run(const void* left, const void* weights, const Finish& finish,
               const NarrowSink& narrow, void* workspace) const {
  share_tasks(blocks_ * (panels_ / panels_in_task_), threads_, [&](Tasks& tasks, int thread) {
    Worker worker(*this, left, weights, finish, narrow,
                  static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread()));
    while (const auto task = tasks.next(thread)) worker.run(*task);
  });
}

}  // namespace opweave::kernels
