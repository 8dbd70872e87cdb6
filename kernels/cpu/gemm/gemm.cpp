// The loops around the microkernel. A task is a block of rows times some panels of weights
// (tiling.cpp). A thread fills the indirection buffer once for each block, and multiplies the block
// by one panel after another. A deep panel takes several passes, which accumulate in the result. A
// bf16 GEMM accumulates in an f32 buffer in the workspace instead, and is rounded once.

#include "kernels/cpu/gemm/gemm.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

/// The most floats of a panel that one pass over the rows uses. A deeper panel takes several
/// passes.
constexpr std::int64_t kLongestPass = 64 << 10;
constexpr std::int64_t kSharedLength = 16 << 10;

}  // namespace

/// The offsets of a tap's elements, and the zeros that a tap in the padding reads.
struct Gemm::Tables {
  static std::shared_ptr<const Tables> adjacent(std::int64_t length) {
    std::vector<std::int32_t> offsets(length);
    std::iota(offsets.begin(), offsets.end(), 0);
    return std::make_shared<Tables>(std::move(offsets), std::vector<float>(length));
  }

  /// Serves every GEMM of an ordinary depth, so that a new plan fills no table.
  static const std::shared_ptr<const Tables>& shared() {
    static const auto* const tables = new std::shared_ptr<const Tables>(adjacent(kSharedLength));
    return *tables;
  }

  std::vector<std::int32_t> offsets;
  std::vector<float> zeros = {};
};

Gemm::Gemm(const Sliding& window, std::int64_t length, std::int64_t columns, int threads,
           bool is_bf16)
    : length_(length),
      tables_(length <= kSharedLength ? Tables::shared() : Tables::adjacent(length)),
      tiling_(window, length, columns, threads),
      is_bf16_(is_bf16) {}

Gemm::Gemm(const Sliding& window, std::vector<std::int32_t> offsets, std::int64_t columns,
           int threads)
    : length_(std::ssize(offsets)),
      tables_(std::make_shared<Tables>(std::move(offsets))),
      tiling_(window, length_, columns, threads),
      is_bf16_(false) {}

std::int64_t Gemm::footprint() const { return tables_ == Tables::shared() ? 0 : 8 * length_; }

std::int64_t Gemm::bytes_for_each_thread() const {
  const std::int64_t sums = is_bf16_ ? tiling_.most_rows() * tiling_.width() : 0;
  return tiling_.table_bytes() + (sums * std::int64_t{sizeof(float)});
}

std::int64_t Gemm::workspace() const { return bytes_for_each_thread() * tiling_.threads(); }

class Gemm::Worker {
 public:
  Worker(const Gemm& gemm, const void* left, const void* weights, const TileEpilogue& epilogue,
         const Bf16Epilogue& narrow, std::byte* memory)
      : gemm_(gemm),
        tiling_(gemm.tiling_),
        left_(static_cast<const float*>(left)),
        weights_(static_cast<const float*>(weights)),
        epilogue_(epilogue),
        narrow_(narrow),
        indirection_(reinterpret_cast<const float**>(memory)),
        sums_(reinterpret_cast<float*>(memory + tiling_.table_bytes())) {}

  void run(std::int64_t task) {
    const auto [block, first, end] = tiling_.task(task);
    if (block != block_) select_block(block);
    for (std::int64_t panel = first; panel < end; ++panel) {
      if (gemm_.is_bf16_) {
        multiply_and_narrow(panel);
      } else {
        multiply_by(panel, epilogue_.at(row_, panel * tiling_.width()));
      }
    }
    if (!gemm_.is_bf16_)
      epilogue_.apply(row_, rows_, first * tiling_.width(), tiling_.columns_in(first, end));
  }

 private:
  void multiply_and_narrow(std::int64_t panel) {
    const std::int64_t column = panel * tiling_.width();
    const float* const bias = epilogue_.bias;
    multiply_by(panel, {sums_, tiling_.width(), bias != nullptr ? bias + column : nullptr});
    epilogue_.steps.apply(sums_, tiling_.width(), row_, rows_, column,
                          tiling_.columns_in(panel, panel + 1));
    narrow(sums_, row_, rows_, column, tiling_.columns_in(panel, panel + 1), narrow_);
  }

  void select_block(std::int64_t block) {
    is_warm_ = block_ >= 0 && tiling_.keeps_weights();
    block_ = block;
    row_ = tiling_.first_row(block);
    rows_ = tiling_.first_row(block + 1) - row_;
    tiling_.fill_indirection(block, left_, gemm_.tables_->zeros.data(), indirection_);
  }

  /// Multiplies the block by one panel, in passes over several whole taps or over a part of one
  /// tap.
  void multiply_by(std::int64_t panel, const RegisterEpilogue& whole) {
    const std::int64_t taps = tiling_.window().taps();
    const std::int64_t length = gemm_.length_;
    const std::int64_t most = kLongestPass / tiling_.width();
    const std::int64_t part = ceil_div(length, ceil_div(length, most));
    const std::int64_t together = part < length ? 1 : ceil_div(taps, ceil_div(taps, most / length));
    const float* const end = weights_ + (tiling_.panels() * tiling_.depth() * tiling_.width());
    GemmTile p = {};
    p.rows = rows_;
    p.panel = weights_ + (panel * tiling_.depth() * tiling_.width());
    p.columns = tiling_.columns_in(panel, panel + 1);
    for (std::int64_t tap = 0; tap < taps; tap += together) {
      for (std::int64_t k = 0; k < length; k += part) {
        p.indirection = indirection_ + (tap * rows_);
        p.segments = std::min(together, taps - tap);
        p.offsets = gemm_.tables_->offsets.data() + k;
        p.depth = std::min(part, length - k);
        p.epilogue = whole.of_pass(tap + k == 0, tap + together >= taps && k + part >= length);
        const float* const next = p.panel + (p.segments * p.depth * tiling_.width());
        p.upcoming = next == end ? weights_ : next;
        p.upcoming_size =
            is_warm_ ? 0 : std::min(together * part * tiling_.width(), end - p.upcoming);
        if (is_warm_ && panel == 0 && taps == 1) {
          // The weights are cached already, so prefetch what are likely to be the next block's
          // rows.
          p.upcoming = indirection_[rows_ - 1];
          p.upcoming_size = rows_ * length;
        }
        (gemm_.is_bf16_ ? multiply_bf16 : multiply)(p);
        p.panel = next;
      }
    }
  }

  const Gemm& gemm_;
  const Tiling& tiling_;
  const float* left_;
  const float* weights_;
  const TileEpilogue& epilogue_;
  const Bf16Epilogue& narrow_;
  const float** indirection_;
  float* sums_;
  std::int64_t block_ = -1;
  std::int64_t row_ = 0;
  std::int64_t rows_ = 0;
  /// All the weights are in this thread's cache.
  bool is_warm_ = false;
};

void Gemm::run(const void* left, const void* weights, const TileEpilogue& epilogue,
               const Bf16Epilogue& narrow, void* workspace) const {
  share_tasks(tiling_.tasks(), tiling_.threads(), [&](Tasks& tasks, int thread) {
    Worker worker(*this, left, weights, epilogue, narrow,
                  static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread()));
    while (const auto task = tasks.next(thread)) worker.run(*task);
  });
}

}  // namespace opweave::kernels
