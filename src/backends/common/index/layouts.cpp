#include "backends/common/index/layouts.hpp"

namespace opweave {

Descriptor as_strided(const Descriptor& d) {
  return d.is_strided() ? d : d.strided_like(d.dtype(), d.shape());
}

const Descriptor& strided_output(const Problem& problem, Plan& plan, int output) {
  Descriptor& d = plan.outputs[output].descriptor;
  const bool follows_input = !problem.destination(output) && d.rank() == problem.input(0).rank();
  return d = follows_input ? problem.input(0).strided_like(d.dtype(), d.shape()) : as_strided(d);
}

int colliding_axes(const Selection& selection) {
  return selection.per_element ? 1 : selection.positions.size();
}

std::vector<kernels::Loop> item_axes(const Selection& selection, const Descriptor& table,
                                     const Descriptor& items, const Descriptor& indices) {
  const int rank = selection.items.size();
  const int after = selection.axis + colliding_axes(selection);
  std::vector<kernels::Loop> loops;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t in_table = axis < selection.axis ? table.strides()[axis]
                                  : axis >= after       ? stride_on(table, axis, rank)
                                                        : 0;
    loops.push_back({selection.items[axis],
                     {in_table, stride_on(items, axis, rank),
                      stride_on(indices, axis, selection.per_element ? rank : after)}});
  }
  return loops;
}

std::int64_t stride_on(const Descriptor& d, int axis, int rank) {
  const int own = axis - (rank - d.rank());
  return own < 0 || own >= d.rank() || d.shape()[own] == 1 ? 0 : d.strides()[own];
}

}  // namespace opweave
