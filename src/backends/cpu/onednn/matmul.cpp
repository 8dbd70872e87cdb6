// Variants: "packed" has a matrix of weights in oneDNN's preferred layout, "given" takes each
// operand with its own strides where oneDNN can, and "row_major" makes every operand row-major.

#include <algorithm>

#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/onednn/fused.hpp"
#include "backends/cpu/onednn/stacks.hpp"
#include "core/checked.hpp"

namespace opweave::onednn {
namespace {

std::vector<std::string> forward_variants(const Problem& problem) {
  // oneDNN's integer matmuls saturate, where ours wrap around.
  if (!is_floating(problem.input(0).dtype())) return {};
  if (problem.input(1).rank() != 2) return {"given", "row_major"};
  if (problem.inputs[1].frozen || problem.input(1).is_opaque())
    return {"packed", "given", "row_major"};
  return {"given", "row_major", "packed"};
}

std::vector<std::string> backward_variants(const Problem& /*problem*/) {
  return {"given", "row_major"};
}

/// Describes a batched matmul. Declines if both factors are broadcast along an axis of the result.
Describe describe_gemm(const Desc& left, const Desc& right, const Desc& bias, const Desc& result) {
  for (int axis = 0; axis < result.get_ndims() - 2; ++axis) {
    if (std::max(left.get_dims()[axis], right.get_dims()[axis]) != result.get_dims()[axis])
      decline("both factors are broadcast along one axis");
  }
  return [=](const dnnl::primitive_attr& attr) {
    return dnnl::matmul::primitive_desc(engine(), left, right, bias, result, attr);
  };
}

Plan plan_forward(const Problem& problem, const std::string& variant) {
  require_ordinary_operands(problem);
  const bool packed = variant == "packed";
  const bool keep = variant != "row_major";
  Descriptor a = problem.input(0);
  Descriptor b = problem.input(1);
  Descriptor y = cpu::gemm_layouts(problem).outputs[0].descriptor;
  Stacks shapes(problem);
  if (const auto flat = shapes.flattened()) {
    const bool copies = flattening_copies(a, shapes.a, flat->a) ||
                        flattening_copies(y, shapes.y, flat->y, Order::rows);
    if (variant != "given" || !copies) shapes = *flat;
  }
  const bool linear = shapes.linear;
  const Descriptor left = settle(a, shapes.a, keep);
  const Descriptor stored = settle(b, shapes.b, keep);
  const Descriptor right = linear ? transposed(stored) : stored;
  const Descriptor result = settle(y, shapes.y, keep, Order::rows);

  const bool has_bias = linear && problem.has(2);
  Shape bias_shape = Shape::filled(shapes.y.size(), 1);
  bias_shape.back() = shapes.y.back();
  const Desc bias = has_bias ? to_desc({problem.input(2).dtype(), bias_shape}) : Desc();

  Plan fused = plan_fused(
      problem,
      {.describe = describe_gemm(to_desc(left),
                                 packed ? any_layout(right.dtype(), right.shape()) : to_desc(right),
                                 bias, to_desc(result)),
       .set_layouts =
           [&](const dnnl::primitive_desc& desc, Plan& plan) {
             plan.inputs[0] = a;
             plan.inputs[1] = !packed ? b
                                      : from_desc(linear ? desc.weights_desc().permute_axes({1, 0})
                                                         : desc.weights_desc());
             if (has_bias) plan.inputs[2] = {problem.input(2).dtype(), problem.input(2).shape()};
             plan.outputs[0].descriptor = y;
           },
       // If b is a vector, the result's last axis is not the GEMM's columns.
       .channel_axis_from_back = b.rank() == 1 ? -1 : 0,
       // oneDNN reads outside an operand if the batch axes of the result are out of order.
       .reads_operands = result.is_row_major()});
  // These kernels read the weights and the bias only with unaligned loads.
  fused.takes_misaligned = fused.detail.starts_with("brg_matmul:avx") &&
                           !problem.inputs[1].frozen &&
                           cpu::is_aligned_but_for(problem, {1, has_bias ? 2 : 1});
  return fused;
}

/// The gradient of one factor: a matmul of two inputs. If the factor was broadcast, the batch of
/// results goes to the workspace in f32 and is summed from there.
class Gradient {
 public:
  struct Factor {
    Descriptor stack;
    int input;
  };

  Gradient(const Problem& problem, Plan& plan, int output, const Shape& shape, const Shape& batch,
           Factor left, Factor right, bool keep)
      : output_(output) {
    Plan::Result& result = plan.outputs[output];
    const Descriptor target = settle(result.descriptor, shape, keep);
    result.accumulates = may_accumulate(problem, plan, output);
    Shape batched = batch;
    batched.append(shape.from(batch.size()));
    Descriptor written = batched == shape ? target : Descriptor(DType::f32, batched);
    if (batched != shape) {
      sum_.emplace(written, target, result.accumulates, problem.threads());
      scratch_offset_ = round_up(written.extent().size(), kStorageAlignment);
    } else if (!as_stack(written, shape, Order::rows)) {
      // The GEMM writes row-major, so for a column-major destination it computes the transpose.
      std::swap(left, right);
      for (Descriptor* stack : {&left.stack, &right.stack, &written}) *stack = transposed(*stack);
    }
    inputs_ = {left.input, right.input};

    const Describe describe =
        describe_gemm(to_desc(left.stack), to_desc(right.stack), {}, to_desc(written));
    dnnl::primitive_desc desc = describe(attributes(problem));
    if (!sum_ && result.accumulates) {
      dnnl::post_ops steps;
      steps.append_sum();
      const auto summing = with_post_ops(problem, describe, desc, steps);
      result.accumulates = summing.has_value();
      desc = summing.value_or(desc);
    }
    primitive_ = Primitive(desc, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}, problem.threads());
    const std::int64_t scratch = std::max(primitive_->workspace(), sum_ ? sum_->workspace() : 0);
    plan.workspace = std::max(plan.workspace, scratch_offset_ + scratch);
    plan.detail += text(plan.detail.empty() ? "" : ", ", primitive_->name());
  }

  void run(const Arguments& a) const {
    void* const scratch = static_cast<std::byte*>(a.workspace) + scratch_offset_;
    void* const written = sum_ ? a.workspace : a.outputs[output_];
    primitive_->run({a.inputs[inputs_[0]], a.inputs[inputs_[1]], written}, scratch, a.state);
    if (sum_) sum_->run(written, a.outputs[output_], scratch);
  }

 private:
  int output_;
  std::array<int, 2> inputs_ = {};
  std::optional<Primitive> primitive_;
  std::optional<cpu::SumToShape> sum_;
  std::int64_t scratch_offset_ = 0;
};

/// If one matrix is broadcast against a whole stack, flattening that stack makes the matrix's
/// gradient a single GEMM, with no sum after it. Flattening is worth a copy if the batch of results
/// that would otherwise be summed is larger than the copy.
bool is_worth_a_copy(const Shape& matrix, std::int64_t length) {
  return matrix.product() > length * (matrix[matrix.size() - 2] + matrix.back());
}

Stacks backward_shapes(const Problem& problem, const Plan& plan, bool keep) {
  const Stacks shapes(problem);
  const auto flat = shapes.flattened();
  if (!flat) return shapes;
  const bool copies = flattening_copies(plan.inputs[0], shapes.y, flat->y) ||
                      flattening_copies(plan.outputs[0].descriptor, shapes.a, flat->a) ||
                      (problem.wants(1) && flattening_copies(plan.inputs[1], shapes.a, flat->a));
  const std::int64_t rows = shapes.a[shapes.a.size() - 2];
  const bool pays = problem.wants(1) && is_worth_a_copy(flat->b, rows);
  return keep && copies && !pays ? shapes : *flat;
}

Plan plan_backward(const Problem& problem, const std::string& variant) {
  require_ordinary_operands(problem);
  const bool keep = variant == "given";
  Plan plan = cpu::gemm_layouts(problem);
  const Stacks shapes = backward_shapes(problem, plan, keep);
  const Shape batch = shapes.y.first(shapes.y.size() - 2);
  const auto factor = [&](int input, const Shape& shape, bool transpose) {
    const Descriptor stack = settle(plan.inputs[input], shape, keep);
    return Gradient::Factor{transpose ? transposed(stack) : stack, input};
  };

  std::vector<Gradient> gradients;
  const Shape a_matrix = shapes.a.from(batch.size());
  if (problem.wants(0) && keep && batch.product() > 1 && a_matrix.product() == shapes.a.product() &&
      is_worth_a_copy(a_matrix, shapes.y.back())) {
    gradients.emplace_back(problem, plan, 0, a_matrix, Shape(),
                           Gradient::Factor{side_by_side(plan.inputs[0]), 0},
                           Gradient::Factor{transposed(side_by_side(plan.inputs[2])), 2}, keep);
  } else if (problem.wants(0)) {
    gradients.emplace_back(problem, plan, 0, shapes.a, batch, factor(0, shapes.y, false),
                           factor(2, shapes.b, !shapes.linear), keep);
  }
  if (problem.wants(1)) {
    const auto grad = factor(0, shapes.y, shapes.linear);
    const auto a = factor(1, shapes.a, !shapes.linear);
    gradients.emplace_back(problem, plan, 1, shapes.b, batch, shapes.linear ? grad : a,
                           shapes.linear ? a : grad, keep);
  }
  std::optional<cpu::SumToShape> for_bias;
  plan.inputs[0] = addressable(plan.inputs[0]);
  if (shapes.linear && problem.wants(2)) for_bias = cpu::bias_gradient(problem, plan, 0);

  plan.run = [gradients, for_bias](const Arguments& a) {
    for (const Gradient& gradient : gradients) gradient.run(a);
    if (for_bias) for_bias->run(a.inputs[0], a.outputs[2], a.workspace);
  };
  return plan;
}

}  // namespace

void add_gemm_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"matmul", "linear"}) {
    for (Kernel each : {kernel(op, plan_forward, forward_variants),
                        kernel(op + "_backward", plan_backward, backward_variants)}) {
      each.widens = true;
      cpu::add_with_halves(kernels, each);
    }
  }
}

}  // namespace opweave::onednn
