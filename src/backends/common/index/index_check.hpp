#pragma once

#include "backends/common/items.hpp"
#include "ops/index/selection.hpp"

namespace opweave {

/// A check of one array of indices into the axis of a selection's table.
template <class Items>
class IndexCheck {
 public:
  IndexCheck(const Problem& problem, const Selection& s)
      : indices_(problem, s.first_input),
        count_(problem.input(s.first_input).size()),
        size_(s.table[s.axis]),
        check_(problem,
               [s, name = problem.input_name(s.first_input)](const kernels::BadValue& bad) {
                 index_out_of_range(s, 0, name, text(bad.value));
               }) {}

  kernels::AxisIndices run(const Arguments& a) const {
    const kernels::AxisIndices indices{indices_.in(a), size_};
    check_.run(a, indices, count_, 1);
    return indices;
  }

 private:
  IntegerInput indices_;
  std::int64_t count_;
  std::int64_t size_;
  typename Items::Check check_;
};

}  // namespace opweave
