#include "kernels/cpu/panel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/panel.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

struct FloatStep {
  HWY_INLINE static Vector apply(Vector left, Vector right, Vector sum) {
    return hn::MulAdd(left, right, sum);
  }
};

void multiply_floats(const PanelProduct& product) { tiles::multiply_panel<FloatStep>(product); }

PanelShape shape_of_panel() { return {kLanes, tiles::kWidth}; }

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(shape_of_panel);

PanelShape panel_shape() { return HWY_DYNAMIC_DISPATCH(shape_of_panel)(); }

void multiply(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_floats)(product); }

}  // namespace opweave::kernels
#endif
