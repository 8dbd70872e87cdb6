// Variants: "packed" has a matrix of weights in oneDNN's layout, "given" takes each operand with
// its own strides where oneDNN can, and "row_major" takes none.

#include <algorithm>

#include "backends/cpu/onednn/fused.hpp"
#include "backends/cpu/planning.hpp"
#include "core/overlap.hpp"
#include "core/views.hpp"

namespace opweave::onednn {
namespace {

bool is_linear(const Problem& problem) { return problem.op->name == "linear"; }

std::vector<std::string> variants(const Problem& problem) {
  if (problem.input(1).rank() != 2) return {"given", "row_major"};
  if (problem.inputs[1].frozen || problem.input(1).is_opaque())
    return {"packed", "given", "row_major"};
  return {"given", "row_major", "packed"};
}

/// The shapes of a, b and the result as stacks of matrices of one rank.
struct Stacks {
  explicit Stacks(const Problem& problem)
      : a(problem.input(0).shape()), b(problem.input(1).shape()) {
    if (is_linear(problem)) std::swap(b[0], b[1]);
    if (a.size() == 1) a.insert(0, 1);
    if (b.size() == 1) b.push_back(1);
    while (a.size() < b.size()) a.insert(0, 1);
    while (b.size() < a.size()) b.insert(0, 1);
    y = a;
    for (int axis = 0; axis < y.size() - 2; ++axis) y[axis] = std::max(a[axis], b[axis]);
    y.back() = b.back();
  }

  /// With one matrix on the right, the stack on the left is one tall matrix.
  void flatten() {
    const std::int64_t rows = a.first(a.size() - 1).product();
    a = {rows, a.back()};
    b = b.from(b.size() - 2);
    y = {rows, b.back()};
  }

  Shape a, b, y;
};

/// `d` as a stack of matrices, if their rows or columns are contiguous as a GEMM needs.
std::optional<Descriptor> as_stack(const Descriptor& d, const Shape& shape,
                                   bool rows_only = false) {
  if (!d.is_strided() || self_overlap(d) != Overlap::no) return std::nullopt;
  const auto view = views::reshape(d, shape);
  if (!view || view->descriptor.extent().begin < 0) return std::nullopt;
  const auto is_contiguous = [&](int axis) {
    return shape[axis] == 1 || view->descriptor.strides()[axis] == 1;
  };
  const bool usable =
      is_contiguous(shape.size() - 1) || (!rows_only && is_contiguous(shape.size() - 2));
  return usable ? std::optional(view->descriptor) : std::nullopt;
}

Descriptor transposed(const Descriptor& d) {
  const auto view = views::transpose(d, 0, 1);
  return view ? view->descriptor : Descriptor(d.dtype(), {d.shape()[1], d.shape()[0]});
}

Plan plan_product(const Problem& problem, const std::string& variant) {
  require_ordinary_operands(problem);
  const bool linear = is_linear(problem);
  const bool packed = variant == "packed";
  const DType dtype = problem.result().dtype;
  Stacks shapes(problem);
  Descriptor a = problem.input(0);
  Descriptor b = problem.input(1);
  Descriptor y = Plan(problem).outputs[0].descriptor;

  // Makes the operand row-major unless it can be used as it is, and gives it as a stack.
  const auto settle = [&](Descriptor& operand, const Shape& shape, bool rows_only) {
    const auto stack = variant == "row_major" ? std::nullopt : as_stack(operand, shape, rows_only);
    if (!stack) operand = {dtype, operand.shape()};
    return to_desc(stack.value_or(Descriptor(dtype, shape)));
  };
  if (b.rank() <= 2) {
    Stacks flat = shapes;
    flat.flatten();
    const bool costs_a_copy = (as_stack(a, shapes.a) && !as_stack(a, flat.a)) ||
                              (as_stack(y, shapes.y, true) && !as_stack(y, flat.y, true));
    if (variant != "given" || !costs_a_copy) shapes = flat;
  }
  const Desc a_desc = settle(a, shapes.a, false);
  const Desc y_desc = settle(y, shapes.y, true);
  if (linear) b = transposed(b);
  const Desc b_desc = packed ? any_layout(dtype, shapes.b) : settle(b, shapes.b, false);
  if (linear) b = transposed(b);

  const bool has_bias = linear && problem.has(2);
  Shape bias_shape = Shape::filled(shapes.y.size(), 1);
  bias_shape.back() = shapes.y.back();
  const Desc bias_desc = has_bias ? to_desc({problem.input(2).dtype(), bias_shape}) : Desc();

  return plan_fused(
      problem,
      {.describe =
           [&](const dnnl::primitive_attr& attr) {
             return dnnl::matmul::primitive_desc(engine(), a_desc, b_desc, bias_desc, y_desc, attr);
           },
       .set_layouts =
           [&](const dnnl::primitive_desc& desc, Plan& plan) {
             plan.inputs[0] = a;
             plan.inputs[1] = !packed ? b
                                      : from_desc(linear ? desc.weights_desc().permute_axes({1, 0})
                                                         : desc.weights_desc());
             if (has_bias) plan.inputs[2] = {problem.input(2).dtype(), problem.input(2).shape()};
             plan.outputs[0].descriptor = y;
           },
       // Against a vector, the result's last axis is not the columns.
       .channel_axis_from_back = b.rank() == 1 ? -1 : 0});
}

}  // namespace

void add_matmul_kernels(std::vector<Kernel>& kernels) {
  cpu::add_with_halves(kernels, kernel("matmul", plan_product, variants));
  cpu::add_with_halves(kernels, kernel("linear", plan_product, variants));
}

}  // namespace opweave::onednn
