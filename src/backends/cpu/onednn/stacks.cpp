#include "backends/cpu/onednn/stacks.hpp"

#include <algorithm>

#include "backends/common/gemm/loops.hpp"
#include "core/layout/overlap.hpp"
#include "core/layout/views.hpp"

namespace opweave::onednn {

Stacks::Stacks(const Problem& problem) : linear(problem.op->name.starts_with("linear")) {
  const int first = first_factor(problem);
  a = problem.input(first).shape();
  b = problem.input(first + 1).shape();
  if (a.size() == 1) a.insert(0, 1);
  if (b.size() == 1) b.push_back(1);
  while (a.size() < b.size()) a.insert(0, 1);
  while (b.size() < a.size()) b.insert(0, 1);
  y = a;
  for (int axis = 0; axis < y.size() - 2; ++axis) y[axis] = std::max(a[axis], b[axis]);
  y.back() = b[b.size() - (linear ? 2 : 1)];
}

std::optional<Stacks> Stacks::flattened() const {
  if (b.first(b.size() - 2).product() != 1) return std::nullopt;
  const std::int64_t rows = a.first(a.size() - 1).product();
  Stacks flat = *this;
  flat.a = {rows, a.back()};
  flat.b = b.from(b.size() - 2);
  flat.y = {rows, y.back()};
  return flat;
}

std::optional<Descriptor> as_stack(const Descriptor& d, const Shape& shape, Order order) {
  const auto view = d.is_strided() ? views::reshape(d, shape) : std::nullopt;
  if (!view || view->descriptor.extent().begin < 0) return std::nullopt;
  const Dims& strides = view->descriptor.strides();
  const int last = shape.size() - 1;
  const auto is_contiguous = [&](int axis) { return shape[axis] == 1 || strides[axis] == 1; };
  if (!is_contiguous(last) && (order == Order::rows || !is_contiguous(last - 1)))
    return std::nullopt;
  Shape distinct = shape;
  for (int axis = 0; axis < last - 1; ++axis) {
    if (strides[axis] == 0) distinct[axis] = 1;
  }
  const Descriptor stack = Descriptor::strided(d.dtype(), distinct, strides);
  return self_overlap(stack) == Overlap::no ? std::optional(stack) : std::nullopt;
}

bool flattening_copies(const Descriptor& d, const Shape& stack, const Shape& flat, Order order) {
  const auto view = d ? as_stack(d, stack, order) : std::nullopt;
  return view && view->shape() == stack && !as_stack(d, flat, order);
}

Descriptor settle(Descriptor& operand, const Shape& shape, bool keep, Order order) {
  if (const auto stack = keep ? as_stack(operand, shape, order) : std::nullopt) return *stack;
  operand = {operand.dtype(), operand.shape()};
  return {operand.dtype(), shape};
}

Descriptor side_by_side(Descriptor& operand) {
  const int row_axis = operand.rank() - 2;
  Dims order = Dims::iota(operand.rank());
  order.erase(row_axis);
  order.insert(0, row_axis);
  operand = Descriptor::dense(operand.dtype(), operand.shape(), order);
  const std::int64_t rows = operand.shape()[row_axis];
  return {operand.dtype(), {rows, operand.size() / rows}};
}

Descriptor transposed(const Descriptor& stack) {
  return views::transpose(stack, -2, -1)->descriptor;
}

}  // namespace opweave::onednn
