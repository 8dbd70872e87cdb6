#pragma once

#include <string_view>

#include "kernels/cpu/elementwise/row_functions.hpp"

namespace opweave::kernels {

/// A functor on contiguous integers or bools as they lie in memory, without widening them. Only the
/// cheap functors have one, since for them the widening would be most of the work. Null otherwise.
RowFunction find_integer_row(std::string_view name, Element inputs, Element output);

}  // namespace opweave::kernels
