#pragma once

#include "backends/common/layouts.hpp"
#include "kernels/common/loops.hpp"
#include "ops/index/selection.hpp"

/// What every backend's planning of the indexing operators shares.
namespace opweave {

/// `d`, or a dense descriptor in its axis order if it is not strided.
Descriptor as_strided(const Descriptor& d);

/// Gives an output a strided layout: its destination's, or the first input's if it has that rank.
const Descriptor& strided_output(const Problem& problem, Plan& plan, int output);

/// The number of the items' axes, from the indexed one on, along which two items can meet.
int colliding_axes(const Selection& selection);

/// A loop for each axis of the items, with the strides in elements of {table, items, indices},
/// which are strided. The table stands still along the colliding axes.
std::vector<kernels::Loop> item_axes(const Selection& selection, const Descriptor& table,
                                     const Descriptor& items, const Descriptor& indices);

/// The stride of `d` on one of the `rank` axes that it broadcasts to.
std::int64_t stride_on(const Descriptor& d, int axis, int rank);

}  // namespace opweave
