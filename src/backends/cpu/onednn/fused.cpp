#include "backends/cpu/onednn/fused.hpp"

#include <algorithm>
#include <array>

#include "backends/common/elementwise/mapper.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::onednn {
namespace {

constexpr int kGemmArguments = 4;
constexpr int kMostPostOps = 8;

/// The descriptor of an epilogue's operand, if it has a form that oneDNN's post-ops read fast: laid
/// out like the result, one value for each channel, or a single value.
std::optional<Desc> post_op_operand(const Descriptor& operand, const Descriptor& result,
                                    const Desc& result_desc, int channel_axis_from_back) {
  if (operand.matches(result) && result.is_dense()) return result_desc;
  Shape shape = Shape::filled(result_desc.get_ndims(), 1);
  if (operand.size() > 1) {
    const int axis = operand.rank() - 1 - channel_axis_from_back;
    if (channel_axis_from_back < 0 || axis < 0 || operand.shape()[axis] != operand.size())
      return std::nullopt;
    shape[shape.size() - 1 - channel_axis_from_back] = operand.size();
  }
  if (!operand.is_row_major()) return std::nullopt;
  return to_desc({operand.dtype(), shape});
}

/// The post-op for an activation, if oneDNN's is right for non-finite values. Its ReLU and clipping
/// turn NaN into a bound, and its exact GELU turns infinity into NaN.
std::optional<dnnl::algorithm> activation_for(const ChainLink& link) {
  if (link.is("silu")) return dnnl::algorithm::eltwise_swish;
  if (link.step->op().name == "gelu" &&
      link.step->options().as<GeluOptions>().approximate == GeluApproximation::tanh)
    return dnnl::algorithm::eltwise_gelu_tanh;
  return std::nullopt;
}

/// The leading steps of the epilogue that oneDNN can do.
dnnl::post_ops leading_steps(const Problem& problem, const Plan& plan, const Desc& result,
                             const GemmPrimitive& gemm) {
  dnnl::post_ops steps;
  if (!gemm.reads_operands) return steps;
  for (const ChainLink& link : leading_links(problem)) {
    if (steps.len() == kMostPostOps) break;
    if (const auto activation = activation_for(link)) {
      steps.append_eltwise(*activation, 1, 0);
      continue;
    }
    if (!link.is("add") && !link.is("mul")) break;
    const int operand = link.input;
    if (problem.inputs[operand].alignment < size_of(problem.input(operand).dtype())) break;
    const auto desc = post_op_operand(problem.input(operand), plan.outputs[0].descriptor, result,
                                      gemm.channel_axis_from_back);
    if (!desc) break;
    steps.append_binary(link.is("add") ? dnnl::algorithm::binary_add : dnnl::algorithm::binary_mul,
                        *desc);
  }
  return steps;
}

}  // namespace

std::optional<dnnl::primitive_desc> with_post_ops(const Problem& problem, const Describe& describe,
                                                  const dnnl::primitive_desc& plain,
                                                  const dnnl::post_ops& steps) {
  if (steps.len() == 0) return std::nullopt;
  // oneDNN 3.13's SSE4.1 kernels read a post-op's memory as if it were aligned, and crash.
  if (std::string_view(plain.impl_info_str()).ends_with("sse41")) return std::nullopt;
  dnnl::primitive_attr attr = attributes(problem);
  attr.set_post_ops(steps);
  try {
    dnnl::primitive_desc fused = describe(attr);
    if (std::string_view(fused.impl_info_str()) == plain.impl_info_str() &&
        fused.dst_desc() == plain.dst_desc()) {
      return fused;
    }
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented) throw;
  }
  return std::nullopt;
}

void require_one_rounding(const Problem& problem, const Plan& plan, std::size_t fused,
                          bool bias_pass) {
  const bool passes_round = bias_pass || !only_clamps_after(problem, fused);
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    const Descriptor& written = plan.outputs[i].descriptor;
    if (written && is_half(written.dtype()) && (passes_round || problem.accumulates(i)))
      decline(problem.output_name(i), " would be rounded to ", written.dtype(), " twice");
  }
}

Plan plan_fused(const Problem& problem, const GemmPrimitive& gemm) {
  Plan plan(problem);
  const dnnl::primitive_desc plain = gemm.describe(attributes(problem));
  gemm.set_layouts(plain, plan);

  dnnl::post_ops steps = leading_steps(problem, plan, plain.dst_desc(), gemm);
  const bool sums = problem.epilogue.empty() && may_accumulate(problem, plan, 0);
  if (sums) steps.append_sum();
  const auto fused = with_post_ops(problem, gemm.describe, plain, steps);
  if (fused) gemm.set_layouts(*fused, plan);
  plan.outputs[0].accumulates = sums && fused;

  std::vector<int> arguments = {DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS};
  std::vector<int> operands;
  const int post_ops = fused && !sums ? steps.len() : 0;
  const std::vector<ChainLink> links = leading_links(problem);
  for (int i = 0; i < post_ops; ++i) {
    if (links[i].input < 0) continue;
    arguments.push_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1);
    operands.push_back(links[i].input);
  }
  require_one_rounding(problem, plan, post_ops);
  const Primitive primitive(fused.value_or(plain), arguments, problem.threads());
  const EpiloguePass passes(cpu::mapper(), problem, plan, post_ops);
  plan.workspace = primitive.workspace();
  plan.detail = primitive.name();
  if (!problem.epilogue.empty()) {
    plan.detail += text(", ", post_ops, " of ", problem.epilogue.steps().size(),
                        " epilogue steps as post-ops");
  }
  plan.run = [=, has_bias = problem.input_count() > 2](const Arguments& a) {
    std::array<const void*, kGemmArguments + kMostPostOps> data = {
        a.outputs[0], a.inputs[0], a.inputs[1], has_bias ? a.inputs[2] : nullptr};
    for (std::size_t i = 0; i < operands.size(); ++i)
      data[kGemmArguments + i] = a.inputs[operands[i]];
    primitive.run(data, a.workspace, a.state);
    passes.run(a);
  };
  return plan;
}

}  // namespace opweave::onednn
