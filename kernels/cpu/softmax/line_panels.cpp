// A panel has as many lines as fit in L1, so that the passes over it after the first find it there
// and short lines share the cost of a call. f16 and bf16 are widened into a buffer when a panel is
// opened, and rounded once when it is closed. Where lines are interleaved (`inner` > 1), a panel
// takes them in multiples of 32, which fill a cache line even in a 16-bit type.

#include "kernels/cpu/softmax/line_panels.hpp"
#include "kernels/cpu/gemm/tiling.hpp"

namespace opweave::kernels {
namespace {

constexpr std::int64_t kPanelElements = 4096;
constexpr std::int64_t kAdjacentLines = 32;
/// An exponential costs about as much as streaming this many elements.
constexpr std::int64_t kElementCost = 4;

std::int64_t width_for(const AxisLines& lines) {
  const std::int64_t fitting = std::max<std::int64_t>(kPanelElements / lines.length, 1);
  if (lines.inner == 1) return std::clamp<std::int64_t>(lines.outer, 1, fitting);
  return std::min(lines.inner, ceil_div(fitting, kAdjacentLines) * kAdjacentLines);
}

}  // namespace

LinePanels::LinePanels(const AxisLines& lines, Element element, int inputs, Result result,
                       int threads)
    : lines_(lines),
      in_elements_{element, element},
      out_element_(element),
      inputs_(inputs),
      width_(width_for(lines)),
      panels_(lines.inner == 1 ? ceil_div(lines.outer, width_)
                               : lines.outer * ceil_div(lines.inner, width_)),
      threads_(threads_for(kElementCost * lines.outer * lines.length * lines.inner,
                           static_cast<int>(std::clamp<std::int64_t>(panels_, 1, threads)))) {
  if (element == Element::f32 && result != Result::added) return;
  buffers_ = std::max(inputs, 1);
  buffer_size_ = ceil_div(width_ * lines.length, 16) * 16;
  if (result != Result::none) store_ = row_storer(element, Domain::f32, result == Result::added);
}

LinePanels LinePanels::with_second_input(Element element) const {
  LinePanels panels = *this;
  panels.in_elements_[1] = element;
  panels.inputs_ = 2;
  if (buffers_ > 0) panels.buffers_ = 2;
  return panels;
}

std::int64_t LinePanels::start_of(const LinePanel& panel) const {
  const auto [outer, length, inner] = lines_;
  return (panel.first / inner * length * inner) + (panel.first % inner);
}

/// Calls `visit(elements into the array, floats into the buffer, count)` for each contiguous run.
template <class Visit>
void LinePanels::for_each_run(const LinePanel& panel, const Visit& visit) const {
  const std::int64_t start = start_of(panel);
  if (lines_.inner <= width_) return visit(start, 0, panel.lines * panel.length);
  for (std::int64_t i = 0; i < panel.length; ++i) {
    visit(start + (i * lines_.inner), i * panel.step, panel.lines);
  }
}

LinePanel LinePanels::open(std::int64_t number, const Inputs& in, void* out, float* buffers) const {
  const auto [outer, length, inner] = lines_;
  LinePanel panel;
  if (inner == 1) {
    panel = {number * width_, std::min(width_, outer - (number * width_)), length, length, 1};
  } else {
    const std::int64_t across = ceil_div(inner, width_);
    const std::int64_t line = number % across * width_;
    panel = {(number / across * inner) + line, std::min(width_, inner - line), length, 1,
             buffers_ == 0 ? inner : width_};
  }
  if (buffers_ == 0) {
    const std::int64_t start = start_of(panel);
    for (int i = 0; i < inputs_; ++i) panel.in[i] = static_cast<const float*>(in[i]) + start;
    if (out != nullptr) panel.out = static_cast<float*>(out) + start;
    return panel;
  }
  for (int i = 0; i < inputs_; ++i) {
    float* const buffer = buffers + (i * buffer_size_);
    const LoadRow load = row_loader(in_elements_[i], Domain::f32);
    const std::int64_t size = size_of(in_elements_[i]);
    for_each_run(panel, [&](std::int64_t from, std::int64_t to, std::int64_t count) {
      load(static_cast<const std::byte*>(in[i]) + (from * size), size, count, buffer + to);
    });
    panel.in[i] = buffer;
  }
  panel.out = buffers;
  return panel;
}

void LinePanels::close(const LinePanel& panel, void* out) const {
  if (store_ == nullptr) return;
  const std::int64_t size = size_of(out_element_);
  for_each_run(panel, [&](std::int64_t to, std::int64_t from, std::int64_t count) {
    store_(panel.out + from, count, static_cast<std::byte*>(out) + (to * size), size);
  });
}

}  // namespace opweave::kernels
