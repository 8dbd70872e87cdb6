// Two or three passes over each line while its panel is in cache, with one exponential for each
// element. Every pass reads a place before it writes there, so the output may be an input.

#include "kernels/cpu/softmax/softmax.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax/softmax.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/softmax/line_panels-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using panels::for_each_group;

HWY_FLATTEN void softmax_panel(const LinePanel& panel) {
  for_each_group(panel, [x = panel.in[0], y = panel.out](auto group) {
    const Vector scale = splat(1) / group.exponentiate(x, y);
    group.for_each([&](auto at) { at.store(at.load(y) * scale, y); });
  });
}

HWY_FLATTEN void log_softmax_panel(const LinePanel& panel) {
  for_each_group(panel, [x = panel.in[0], y = panel.out](auto group) {
    const Vector largest = group.largest(x);
    const Vector log_sum = group.log_sum(x, largest);
    // The maximum is subtracted first, since adding the logarithm to a large maximum would lose it.
    group.for_each([&](auto at) { at.store((at.load(x) - largest) - log_sum, y); });
  });
}

HWY_FLATTEN void softmax_backward_panel(const LinePanel& panel) {
  for_each_group(panel, [grad = panel.in[0], y = panel.in[1], out = panel.out](auto group) {
    const Vector dot = group.sum([&](auto at) { return at.load(grad) * at.load(y); });
    group.for_each([&](auto at) { at.store((at.load(grad) - dot) * at.load(y), out); });
  });
}

HWY_FLATTEN void log_softmax_backward_panel(const LinePanel& panel) {
  for_each_group(panel, [grad = panel.in[0], y = panel.in[1], out = panel.out](auto group) {
    const Vector total = group.sum([&](auto at) { return at.load(grad); });
    group.for_each([&](auto at) { at.store(at.load(grad) - (exp(at.load(y)) * total), out); });
  });
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(softmax_panel);
HWY_EXPORT(log_softmax_panel);
HWY_EXPORT(softmax_backward_panel);
HWY_EXPORT(log_softmax_backward_panel);

void softmax(const LinePanel& panel) { HWY_DYNAMIC_DISPATCH(softmax_panel)(panel); }
void log_softmax(const LinePanel& panel) { HWY_DYNAMIC_DISPATCH(log_softmax_panel)(panel); }

void softmax_backward(const LinePanel& panel) {
  HWY_DYNAMIC_DISPATCH(softmax_backward_panel)(panel);
}

void log_softmax_backward(const LinePanel& panel) {
  HWY_DYNAMIC_DISPATCH(log_softmax_backward_panel)(panel);
}

}  // namespace opweave::kernels
#endif
