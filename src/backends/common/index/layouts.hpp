#pragma once

#include "backends/common/layouts.hpp"
#include "kernels/common/loops.hpp"
#include "ops/index/selection.hpp"

/// Planning helpers for the indexing operators, shared by all backends. Selection explains the
/// terms "table" and "items".
namespace opweave {

/// `d`, or a dense descriptor in its axis order if it is not strided.
Descriptor as_strided(const Descriptor& d);

/// Gives an output a strided layout: its destination's, or the first input's if it has that rank.
const Descriptor& strided_output(const Problem& problem, Plan& plan, int output);

/// The number of the items' axes, from the indexed one on, along which two items can refer to the
/// same element of the table.
int colliding_axes(const Selection& selection);

/// A loop for each axis of the items, with the strides in elements of {table, items, indices}, all
/// of which must be strided. The table's stride is 0 on the colliding axes, where the indices give
/// the position instead.
std::vector<kernels::Loop> item_axes(const Selection& selection, const Descriptor& table,
                                     const Descriptor& items, const Descriptor& indices);

/// The stride of `d` on one of the `rank` axes that it broadcasts to.
std::int64_t stride_on(const Descriptor& d, int axis, int rank);

}  // namespace opweave
