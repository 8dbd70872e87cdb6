#include "ops/conv/window.hpp"

#include <algorithm>

#include "core/checked.hpp"
#include "opweave/extend/expect.hpp"

namespace opweave {

std::int64_t Window::span(int axis) const {
  return checked_add(checked_mul(kernel[axis] - 1, dilation[axis]), 1);
}

Dims per_spatial_axis(std::string_view op, std::string_view name, const Dims& values, int rank,
                      std::int64_t least) {
  expect_option(op, values.size() == 1 || values.size() == rank, name, values,
                text("one value, or one for each of the ", rank, " spatial axes"));
  expect_option(op, std::ranges::min(values) >= least, name, values, text("at least ", least));
  return values.size() == 1 ? Dims::filled(rank, values[0]) : values;
}

Window resolve_window(const Problem& problem, Window options, bool ceil_mode) {
  const std::string& op = problem.op->name;
  Window w = options;
  const auto per_axis = [&](std::string_view name, Dims& values, std::int64_t least) {
    values = per_spatial_axis(op, name, values, w.rank(), least);
  };
  per_axis("kernel", w.kernel, 1);
  per_axis("stride", w.stride, 1);
  per_axis("dilation", w.dilation, 1);
  per_axis("padding", w.padding, 0);
  per_axis("padding_end", w.padding_end, 0);

  for (int axis = 0; axis < w.rank(); ++axis) {
    const std::int64_t before_end = checked_add(w.input[axis], w.padding[axis]);
    const std::int64_t padded = checked_add(before_end, w.padding_end[axis]);
    const std::int64_t room =
        checked_add(padded, ceil_mode ? w.stride[axis] - 1 : 0) - w.span(axis);
    if (room < 0) {
      fail(ErrorCode::shape, op, ": x has size ", padded, " with its padding on axis ", axis + 2,
           ", expected at least the window's ", w.span(axis));
    }
    std::int64_t count = (room / w.stride[axis]) + 1;
    if (ceil_mode && (count - 1) * w.stride[axis] >= before_end) --count;
    w.output.push_back(count);
  }
  return w;
}

Shape image_shape(std::int64_t batch, std::int64_t channels, const Dims& spatial) {
  Shape shape{batch, channels};
  shape.append(spatial);
  return shape;
}

}  // namespace opweave
