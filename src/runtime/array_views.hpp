#pragma once

#include "core/layout/views.hpp"

namespace opweave {

/// The view of `array`, or of a row-major copy if it cannot be had of the array itself.
Array view_or_copy(const Array& array, const views::Recipe& recipe);

/// As `Array::to`, for a copy that is to stay, and whose memory is therefore likely to be new.
Array lasting_copy(const Array& array, const Descriptor& descriptor);

}  // namespace opweave
