#pragma once

#include "core/layout/views.hpp"

namespace opweave {

/// The view of `array`, or of a row-major copy if it cannot be had of the array itself.
Array view_or_copy(const Array& array, const views::Recipe& recipe);

/// Like `Array::to`, for a long-lived copy such as a packed weight. Its memory is likely to be new,
/// so the pages are pre-faulted.
Array lasting_copy(const Array& array, const Descriptor& descriptor);

}  // namespace opweave
