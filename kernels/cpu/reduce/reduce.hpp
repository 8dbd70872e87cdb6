#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/elementwise/loop_nest.hpp"
#include "kernels/cpu/reduce/fold.hpp"

namespace opweave::kernels {

/// Reduces values of any type and strides into a dense array of totals.
class Reduce {
 public:
  /// The operands of `nests` are the values, the totals and, for `first_match`, the positions,
  /// which are offsets into no memory. The totals' stride is zero in the loops that are reduced.
  Reduce(Reducer reducer, Element element, std::int64_t totals, std::span<const LoopNest> nests,
         int threads);

  /// The type of the totals and centres: f64 or i64.
  static Element total_element(Element element);

  /// The room that `totals` needs, partial totals included. A multiple of the cache line.
  std::int64_t bytes() const;

  /// `centres` is laid out as the totals are, and only for the reducers that have them.
  void run(const void* values, void* totals, const void* centres = nullptr) const;
  /// Divides finished f64 totals.
  void divide(void* totals, double divisor) const;

 private:
  /// One thread's share of a nest.
  struct Box {
    Steps offsets;
    std::vector<Loop> outer;
    Loop rows;
    Loop columns;
    /// The copy of the totals that it adds to.
    std::int64_t copy = 0;
  };
  struct Data;

  std::vector<Box> share(const LoopNest& nest);
  void walk(const Box& box, std::size_t depth, Steps offsets, const Data& data) const;
  void fold_plane(const Box& box, const Steps& offsets, const Data& data) const;

  Fold fold_;
  LoadRow load_;
  /// The stride at which values need no conversion, or -1.
  std::int64_t direct_stride_;
  std::int64_t value_size_;
  std::int64_t totals_;
  std::int64_t copy_stride_;
  std::int64_t copies_ = 1;
  int threads_;
  /// Nests may share totals, so they run one after another.
  std::vector<std::vector<Box>> nests_;
};

}  // namespace opweave::kernels
