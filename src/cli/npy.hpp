#pragma once

#include <filesystem>
#include <string_view>

#include "opweave/array.hpp"

/// NumPy's file format for one array.
namespace opweave::cli {

/// Takes format versions 1 to 3, C and Fortran order, and either byte order. The array keeps the
/// file's order. Integers of a type that opweave lacks become i64, or f64 if one is too large for
/// that. Sizes in the header are checked against the bytes that are present.
Array parse_npy(std::string_view bytes);

/// Writes an array of any device and layout. The format has no bf16, which is written as f32.
void write_npy(const std::filesystem::path& file, const Array& array, bool fortran_order);

}  // namespace opweave::cli
