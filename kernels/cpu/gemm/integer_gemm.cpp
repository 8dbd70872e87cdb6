// A task is a block of rows by one panel of columns, two vectors wide. The panel is packed 256
// steps of the depth at a time, which keeps it in L1, and four rows at a time are summed in
// registers from broadcast elements of the left factor. Sums that wrap around lose nothing in the
// result's own type, so each pass adds to the result directly. Bytes are multiplied in 16-bit
// lanes, since there is no 8-bit multiplication. A result of very few columns is computed as plain
// dot products.

#include "kernels/cpu/gemm/integer_gemm.hpp"

#include <algorithm>
#include <type_traits>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/integer_gemm.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::int64_t kPanelDepth = IntegerGemm::kPanelDepth;
constexpr int kTileRows = 4;
/// Enough rows to repay packing a panel.
constexpr std::int64_t kBlockRows = 512;
constexpr std::int64_t kFewestPanelColumns = 3;

template <class T>
class Worker {
 public:
  Worker(const IntegerGemm& gemm, void* panel) : g_(gemm), panel_(static_cast<Lane*>(panel)) {}

  static std::int64_t count_tasks(const IntegerGemm& g) {
    std::int64_t count =
        hwy::DivCeil(g.rows.size, kBlockRows) * hwy::DivCeil(g.columns.size, kWidth);
    for (const IntegerGemm::Loop& loop : g.batch) count *= loop.size;
    return count;
  }

  void run(std::int64_t task, const T* left, const T* right, T* result) const {
    // Moves to the task's step of a loop that is cut into parts, and gives its part's length.
    const auto enter = [&](const IntegerGemm::Loop& loop, std::int64_t part) {
      const std::int64_t parts = hwy::DivCeil(loop.size, part);
      const std::int64_t start = task % parts * part;
      task /= parts;
      left += start * loop.left;
      right += start * loop.right;
      result += start * loop.result;
      return std::min(part, loop.size - start);
    };
    const std::int64_t columns = enter(g_.columns, kWidth);
    const std::int64_t rows = enter(g_.rows, kBlockRows);
    for (const IntegerGemm::Loop& loop : g_.batch) enter(loop, 1);
    if (g_.columns.size < kFewestPanelColumns || g_.depth.size == 0) {
      dot_products(rows, columns, left, right, result);
    } else {
      panel_products(rows, columns, left, right, result);
    }
  }

 private:
  using Lane = std::conditional_t<sizeof(T) == 1, std::uint16_t, T>;
  using Tag = hn::CappedTag<Lane, 64 / sizeof(Lane)>;
  static constexpr std::int64_t kLanes = hn::MaxLanes(Tag());
  static constexpr std::int64_t kWidth = 2 * kLanes;

  void dot_products(std::int64_t rows, std::int64_t columns, const T* left, const T* right,
                    T* result) const {
    const IntegerGemm::Loop depth = g_.depth;
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) {
        const T* const a = left + (i * g_.rows.left);
        const T* const b = right + (j * g_.columns.right);
        T* const to = result + (i * g_.rows.result) + (j * g_.columns.result);
        T sum = g_.accumulates ? *to : 0;
        for (std::int64_t k = 0; k < depth.size; ++k) sum += a[k * depth.left] * b[k * depth.right];
        *to = sum;
      }
    }
  }

  void panel_products(std::int64_t rows, std::int64_t columns, const T* left, const T* right,
                      T* result) const {
    for (std::int64_t done = 0; done < g_.depth.size; done += kPanelDepth) {
      const Pass pass{std::min(kPanelDepth, g_.depth.size - done), columns,
                      g_.accumulates || done > 0};
      pack(pass, right + (done * g_.depth.right));
      const T* const a = left + (done * g_.depth.left);
      std::int64_t i = 0;
      for (; i + kTileRows <= rows; i += kTileRows)
        tile<kTileRows>(pass, a + (i * g_.rows.left), result + (i * g_.rows.result));
      for (; i < rows; ++i) tile<1>(pass, a + (i * g_.rows.left), result + (i * g_.rows.result));
    }
  }

  struct Pass {
    std::int64_t depth;
    std::int64_t columns;
    bool adds;
  };

  void pack(Pass pass, const T* right) const {
    const std::int64_t across = g_.columns.right;
    if (pass.columns < kWidth) std::fill_n(panel_, pass.depth * kWidth, 0);
    for (std::int64_t k = 0; k < pass.depth; ++k) {
      const T* const from = right + (k * g_.depth.right);
      Lane* const to = panel_ + (k * kWidth);
      for (std::int64_t j = 0; j < pass.columns; ++j) to[j] = from[j * across];
    }
  }

  template <int kRows>
  void tile(Pass pass, const T* left, T* result) const {
    const Tag tag;
    hn::Vec<Tag> sums[kRows][2];
    for (auto& row : sums) row[0] = row[1] = hn::Zero(tag);
    for (std::int64_t k = 0; k < pass.depth; ++k) {
      const auto low = hn::LoadU(tag, panel_ + (k * kWidth));
      const auto high = hn::LoadU(tag, panel_ + (k * kWidth) + kLanes);
      for (int i = 0; i < kRows; ++i) {
        const auto a = hn::Set(tag, left[(i * g_.rows.left) + (k * g_.depth.left)]);
        sums[i][0] = hn::MulAdd(a, low, sums[i][0]);
        sums[i][1] = hn::MulAdd(a, high, sums[i][1]);
      }
    }
    Lane values[kRows][kWidth];
    for (int i = 0; i < kRows; ++i) {
      hn::StoreU(sums[i][0], tag, values[i]);
      hn::StoreU(sums[i][1], tag, values[i] + kLanes);
    }
    for (int i = 0; i < kRows; ++i) deliver(pass, values[i], result + (i * g_.rows.result));
  }

  HWY_NOINLINE void deliver(Pass pass, const Lane* values, T* row) const {
    const std::int64_t across = g_.columns.result;
    for (std::int64_t j = 0; j < pass.columns; ++j)
      row[j * across] = static_cast<T>(pass.adds ? row[j * across] + values[j] : values[j]);
  }

  const IntegerGemm& g_;
  Lane* panel_;
};

template <class T>
void multiply_as(const IntegerGemm& gemm, const void* left, const void* right, void* result,
                 void* workspace) {
  const std::int64_t tasks = Worker<T>::count_tasks(gemm);
  const auto threads = static_cast<int>(std::min<std::int64_t>(gemm.threads, tasks));
  parallel_for(tasks, threads, [&](std::int64_t begin, std::int64_t end, int thread) {
    const Worker<T> worker(
        gemm, static_cast<std::byte*>(workspace) + (thread * IntegerGemm::kPanelBytes));
    for (std::int64_t task = begin; task < end; ++task) {
      worker.run(task, static_cast<const T*>(left), static_cast<const T*>(right),
                 static_cast<T*>(result));
    }
  });
}

void multiply_integers(const IntegerGemm& gemm, const void* left, const void* right, void* result,
                       void* workspace) {
  const auto multiply = gemm.element_size == 1   ? multiply_as<std::uint8_t>
                        : gemm.element_size == 4 ? multiply_as<std::uint32_t>
                                                 : multiply_as<std::uint64_t>;
  multiply(gemm, left, right, result, workspace);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(multiply_integers);

void IntegerGemm::run(const void* left, const void* right, void* result, void* workspace) const {
  HWY_DYNAMIC_DISPATCH(multiply_integers)(*this, left, right, result, workspace);
}

}  // namespace opweave::kernels
#endif
