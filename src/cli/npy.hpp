#pragma once

#include <filesystem>

#include "opweave/array.hpp"

/// NumPy's file format for one array.
namespace opweave::cli {

/// Takes format versions 1 to 3, C and Fortran order, and either byte order. The array keeps the
/// file's order. Nothing larger than the file is allocated.
Array read_npy(const std::filesystem::path& file);

/// From any device and layout. The format has no bf16, which is written as f32.
void write_npy(const std::filesystem::path& file, const Array& array, bool fortran_order);

}  // namespace opweave::cli
