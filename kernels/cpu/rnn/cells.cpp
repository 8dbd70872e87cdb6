// Applies the cell formulas of kernels/common/recurrent_cells.inc to a row of units, a vector at a
// time.

#include "kernels/cpu/rnn/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rnn/cells.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/common/formulas.inc"
#include "kernels/common/recurrent_cells.inc"

// The structs come by value, so that the stores cannot alias them.

HWY_FLATTEN void reset_row(RecurrentLayers r, CellStep s, std::int64_t count) {
  for_each_vector(count, [&](std::int64_t i, auto access) { reset_state(r, s, i, access); });
}

HWY_FLATTEN void forward_row(RecurrentLayers r, CellStep s, std::int64_t count) {
  for_each_vector(count, [&](std::int64_t i, auto access) { forward_step(r, s, i, access); });
}

HWY_FLATTEN void backward_row(RecurrentLayers r, CellGradientStep s, std::int64_t count) {
  for_each_vector(count, [&](std::int64_t i, auto access) { backward_step(r, s, i, access); });
}

HWY_FLATTEN void backward_reset_row(RecurrentLayers r, CellGradientStep s, std::int64_t count) {
  for_each_vector(count,
                  [&](std::int64_t i, auto access) { backward_through_reset(r, s, i, access); });
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(reset_row);
HWY_EXPORT(forward_row);
HWY_EXPORT(backward_row);
HWY_EXPORT(backward_reset_row);

void reset_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(reset_row)(layers, step, count);
}

void forward_units(const RecurrentLayers& layers, const CellStep& step, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(forward_row)(layers, step, count);
}

void backward_units(const RecurrentLayers& layers, const CellGradientStep& step,
                    std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(backward_row)(layers, step, count);
}

void backward_units_through_reset(const RecurrentLayers& layers, const CellGradientStep& step,
                                  std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(backward_reset_row)(layers, step, count);
}

}  // namespace opweave::kernels
#endif
