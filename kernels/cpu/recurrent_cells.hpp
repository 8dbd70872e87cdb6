#pragma once

#include "kernels/common/recurrent.hpp"

/// The functions of common/recurrent_cells.inc, on `count` adjacent units.
namespace opweave::kernels {

void reset_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count);
void advance_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count);
void retreat_units(const RecurrentLayers& layers, const CellGradientStep& step, std::int64_t count);
void retreat_units_through_reset(const RecurrentLayers& layers, const CellGradientStep& step,
                                 std::int64_t count);

}  // namespace opweave::kernels
