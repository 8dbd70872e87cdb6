#pragma once

#include "opweave/interop/onednn.hpp"

namespace opweave::onednn {

using Desc = dnnl::memory::desc;

dnnl::memory::dims to_dims(const Dims& dims);
/// Declines i64 and bool.
dnnl::memory::data_type to_data_type(DType dtype);

/// Leaves the layout to the primitive.
Desc any_layout(DType dtype, const Shape& shape);

/// `desc` for an array of another shape with the same elements in the same order, such as grouped
/// weights, for which oneDNN has one more axis.
Descriptor from_desc(const Desc& desc, const Shape& shape);

}  // namespace opweave::onednn
