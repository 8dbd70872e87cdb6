#pragma once

#include "core/views.hpp"

namespace opweave {

/// The view of `array`, or of a row-major copy if it cannot be had of the array itself.
Array view_or_copy(const Array& array, const views::Recipe& recipe);

}  // namespace opweave
