#pragma once

#include "opweave/descriptor.hpp"

namespace opweave {

/// The same memory under a shape that differs from its own only in axes of size 1.
Descriptor with_unit_axes(const Descriptor& d, const Shape& shape);

}  // namespace opweave
