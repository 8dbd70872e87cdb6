#pragma once

#include <iosfwd>
#include <string>

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// The elements in nested brackets, with a line for each row. An array of more than 1000 elements
/// shows the first three and the last three positions of each axis. It reads from any device. An
/// array whose elements cannot be read, such as a symbolic one, is described instead.
std::string to_string(const Array& array);

/// These write what `to_string` gives.
std::ostream& operator<<(std::ostream& stream, const Array& array);
std::ostream& operator<<(std::ostream& stream, const Dims& dims);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace opweave

#pragma GCC visibility pop
