#include "kernels/cpu/gemm.hpp"

#include <algorithm>

#include "kernels/cpu/panel.hpp"
#include "kernels/cpu/parallel.hpp"

namespace opweave::kernels {
namespace {

/// Floats of a panel that one pass over the rows uses.
constexpr std::int64_t kLongestPass = 64 << 10;

}  // namespace

Gemm::Gemm(const Sliding& window, std::vector<std::int32_t> offsets, std::int64_t columns,
           int threads, bool pairs)
    : offsets_(std::move(offsets)),
      zeros_(offsets_.size()),
      blocks_(window, std::ssize(offsets_), columns, threads),
      pairs_(pairs) {}

std::int64_t Gemm::bytes_for_each_thread() const {
  const std::int64_t sums = pairs_ ? blocks_.most_rows() * blocks_.width() : 0;
  return blocks_.table_bytes() + (sums * std::int64_t{sizeof(float)});
}

std::int64_t Gemm::workspace() const { return bytes_for_each_thread() * blocks_.threads(); }

class Gemm::Worker {
 public:
  Worker(const Gemm& gemm, const void* left, const void* weights, const Finish& finish,
         const NarrowSink& narrow, std::byte* memory)
      : g_(gemm),
        b_(gemm.blocks_),
        left_(static_cast<const float*>(left)),
        weights_(static_cast<const float*>(weights)),
        finish_(finish),
        narrow_(narrow),
        starts_(reinterpret_cast<const float**>(memory)),
        sums_(reinterpret_cast<float*>(memory + b_.table_bytes())) {}

  void run(std::int64_t task) {
    const auto [block, first, end] = b_.task(task);
    if (block != block_) select_block(block);
    for (std::int64_t panel = first; panel < end; ++panel) {
      if (g_.pairs_) {
        multiply_and_narrow(panel);
      } else {
        multiply_by(panel, finish_.sink.at(row_, panel * b_.width()));
      }
    }
    if (!g_.pairs_) finish_.apply(row_, rows_, first * b_.width(), b_.columns_in(first, end));
  }

 private:
  void multiply_and_narrow(std::int64_t panel) {
    const std::int64_t column = panel * b_.width();
    const float* const bias = finish_.sink.bias;
    const Finish wide{{sums_, b_.width(), bias != nullptr ? bias + column : nullptr},
                      finish_.steps};
    multiply_by(panel, wide.sink);
    wide.apply(0, rows_, 0, b_.columns_in(panel, panel + 1));
    narrow(sums_, row_, rows_, column, b_.columns_in(panel, panel + 1), narrow_);
  }

  void select_block(std::int64_t block) {
    is_warm_ = block_ >= 0 && b_.keeps_weights();
    block_ = block;
    row_ = b_.first_row(block);
    rows_ = b_.first_row(block + 1) - row_;
    b_.point(block, left_, g_.zeros_.data(), starts_);
  }

  /// In passes of whole taps, or of parts of one. The first adds what has to be added.
  void multiply_by(std::int64_t panel, const Sink& whole) {
    const std::int64_t taps = b_.window().taps();
    const std::int64_t length = std::ssize(g_.offsets_);
    const std::int64_t most = kLongestPass / b_.width();
    const std::int64_t part = pieces(length, pieces(length, most));
    const std::int64_t together = part < length ? 1 : pieces(taps, pieces(taps, most / length));
    const float* const end = weights_ + (b_.panels() * b_.depth() * b_.width());
    PanelProduct p = {};
    p.rows = rows_;
    p.panel = weights_ + (panel * b_.depth() * b_.width());
    p.columns = b_.columns_in(panel, panel + 1);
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
        const float* const next = p.panel + (p.segments * p.depth * b_.width());
        p.upcoming = next == end ? weights_ : next;
        p.upcoming_size = is_warm_ ? 0 : std::min(together * part * b_.width(), end - p.upcoming);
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
  const Blocks& b_;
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
  share_tasks(blocks_.tasks(), blocks_.threads(), [&](Tasks& tasks, int thread) {
    Worker worker(*this, left, weights, finish, narrow,
                  static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread()));
    while (const auto task = tasks.next(thread)) worker.run(*task);
  });
}

}  // namespace opweave::kernels
