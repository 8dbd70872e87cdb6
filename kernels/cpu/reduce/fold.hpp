#pragma once

#include <cstdint>

#include "kernels/cpu/simd/rows.hpp"

/// The innermost step of a reduction: folding a tile of values into running totals.
namespace opweave::kernels {

/// How values are reduced to a total. Some reducers compare each value with a centre, which the
/// caller gives for each total, such as a mean or a maximum.
enum class Reducer : std::uint8_t {
  sum,
  product,
  min,                 ///< NaN if a value is.
  max,                 ///< NaN if a value is.
  squared_deviations,  ///< The sum of (value - centre)^2.
  matches,             ///< How many values equal the centre.
  first_match,         ///< The lowest position of a value that equals the centre or is NaN.
  nonzeros,            ///< How many values are not zero.
  all_nonzero,         ///< 1 or 0.
  nonzero_product,     ///< The product of the values that are not zero.
};

/// A quantity that grows by `down` with each row and by `across` with each column.
struct Grid {
  std::int64_t down = 0;
  std::int64_t across = 0;
};

/// Totals and centres are std::int64_t for values of that type, and otherwise double.
struct FoldTile {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// Contiguous rows, `row_stride` values apart.
  const void* values = nullptr;
  std::int64_t row_stride = 0;
  void* totals = nullptr;
  const void* centres = nullptr;
  /// In elements, for totals and centres alike. `across` is 0 or 1.
  Grid total_steps = {};
  std::int64_t position = 0;
  Grid position_steps = {};
};

/// The functions that implement one Reducer for one type of values.
struct Fold {
  /// Sets totals to the reduction's identity.
  void (*clear)(void* totals, std::int64_t count) = nullptr;
  void (*add)(const FoldTile&) = nullptr;
  /// As `add`, for values that are themselves totals.
  void (*merge)(const FoldTile&) = nullptr;
};

/// For values in `domain`, and the best instruction set that the processor has.
Fold find_fold(Reducer reducer, Domain domain);

}  // namespace opweave::kernels
