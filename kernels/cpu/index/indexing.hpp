#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/index/indices.hpp"

namespace opweave::kernels {

enum class Transfer : std::uint8_t {
  gather,  ///< From the table to the items.
  put,     ///< From the items to the table, in the order of the loops.
  add,
};

/// A gather or a scatter. The table is the array that is indexed, and the items are what a gather
/// gives or a scatter takes. An item's place in the table is its own offset there plus that of its
/// index, which must be in range.
class IndexedTransfer {
 public:
  /// Offsets or strides, in elements.
  struct Offsets {
    std::int64_t table = 0;
    std::int64_t items = 0;
    std::int64_t indices = 0;
  };
  struct Loop {
    std::int64_t size = 1;
    Offsets strides = {};
  };
  struct Data {
    void* table;
    void* items;
    const void* indices;
    /// Only for adding f16 or bf16: uninitialized f32 accumulators, addressed by the table's
    /// offsets.
    float* sums;
  };

  /// `loops` walk the items, from the outermost to the innermost. Items whose index is `ignored`
  /// are left out.
  IndexedTransfer(Transfer transfer, Element element, const std::vector<Loop>& loops,
                  IndexedAxis axis, std::optional<std::int64_t> ignored, int threads);

  void run(const Data& data) const;

 private:
  class Share;

  void choose_shared_loop(int threads);

  Transfer transfer_;
  Element element_;
  IndexedAxis axis_;
  std::optional<std::int64_t> ignored_;
  std::vector<Loop> loops_;
  /// The loop that threads divide. Without one, they divide the values of the indices.
  std::optional<int> shared_ = 0;
  int threads_ = 1;
};

}  // namespace opweave::kernels
