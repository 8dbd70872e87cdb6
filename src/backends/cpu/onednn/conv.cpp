// A variant names the layout of the activations: "channels_last", "given" (that of x) or
// "preferred" (oneDNN's choice, often blocked). The weights are always in oneDNN's choice.
//
// The transposed operators use the same three primitives, with the source and the target exchanged.

#include <algorithm>
#include <limits>

#include "backends/common/elementwise/mapper.hpp"
#include "backends/cpu/conv/images.hpp"
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/onednn/fused.hpp"
#include "ops/conv/convolution.hpp"

namespace opweave::onednn {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

const Descriptor& x_of(const Problem& problem) { return problem.input(first_factor(problem)); }

std::vector<std::string> variants(const Problem& problem) {
  const Descriptor& x = x_of(problem);
  const Descriptor& destination = problem.destination();
  const bool blocked_result =
      destination ? destination.is_blocked() : problem.policy().allow_opaque;
  if (blocked_result && x.is_blocked()) return {"given", "preferred", "channels_last"};
  if (blocked_result) return {"preferred", "channels_last", "given"};
  if (x.is_channels_last()) return {"channels_last", "preferred"};
  return {"channels_last", "preferred", "given"};
}

/// "winograd4" and "winograd2" are channels-last, with the gradient of x from our own kernel.
std::vector<std::string> backward_variants(const Problem& problem) {
  std::vector<std::string> direct = variants(problem);
  if (!problem.wants(0) || direct[0] != "channels_last") return direct;
  std::vector<std::string> all;
  for (const int side : cpu::winograd_sides(problem)) {
    if (side == 0) all.insert(all.end(), direct.begin(), direct.end());
    if (side != 0) all.push_back(text("winograd", side));
  }
  return all;
}

/// The arguments that describe the forward, backward-data and backward-weights primitives.
struct Geometry {
  Geometry(const Problem& problem, const std::string& variant) : c(convolution_of(problem)) {
    require_ordinary_operands(problem);
    if (c.has_spare_windows()) decline("output_padding reaches a stride beyond the padding");
    const Window& w = c.window;
    for (const Dims& values : {w.stride, w.dilation, w.padding, w.padding_end}) {
      if (std::ranges::max(values) > std::numeric_limits<std::int16_t>::max())
        decline("the window is too large");
    }
    strides = to_dims(w.stride);
    before = to_dims(w.padding);
    after = to_dims(w.padding_end);
    for (const std::int64_t dilation : w.dilation) gaps.push_back(dilation - 1);

    const DType dtype = x_of(problem).dtype();
    const DType result = first_factor(problem) > 0 ? dtype : problem.result().dtype;
    const auto activation = [&](DType of, const Shape& shape) {
      if (variant == "preferred") return any_layout(of, shape);
      const auto layout =
          variant == "given" ? cpu::ImageLayout(x_of(problem)) : cpu::ImageLayout::channels_last();
      return to_desc(layout.describe(of, shape));
    };
    source = activation(c.transposed ? result : dtype, c.source);
    target = activation(c.transposed ? dtype : result, c.target);
    if (c.groups > 1) {
      grouped_weights[0] /= c.groups;
      grouped_weights.insert(0, c.groups);
    }
    weights = any_layout(dtype, grouped_weights);
  }

  dnnl::convolution_forward::primitive_desc forward(
      const dnnl::primitive_attr& attr, const Desc& bias = {},
      dnnl::prop_kind kind = dnnl::prop_kind::forward_training) const {
    return {engine(), kind,    kDirect, source, weights, bias,
            target,   strides, gaps,    before, after,   attr};
  }

  dnnl::convolution_backward_data::primitive_desc backward_data(
      const dnnl::primitive_attr& attr) const {
    return {engine(), kDirect, source, weights,       target, strides,
            gaps,     before,  after,  forward(attr), attr};
  }

  dnnl::convolution_backward_weights::primitive_desc backward_weights(
      const dnnl::primitive_attr& attr, DType dtype, const Desc& bias) const {
    const Desc gradient = any_layout(dtype, grouped_weights);
    return {engine(), kDirect, source, gradient, bias,          target,
            strides,  gaps,    before, after,    forward(attr), attr};
  }

  Convolution c;
  Shape grouped_weights = c.weights;
  Desc source, weights, target;
  dnnl::memory::dims strides, gaps, before, after;
};

Plan plan_forward(const Problem& problem, const std::string& variant) {
  const Geometry g(problem, variant);
  const Shape& filter = g.c.weights;
  const Descriptor bias =
      problem.has(2) ? Descriptor(problem.input(2).dtype(), {filter[0]}) : Descriptor();
  return plan_fused(problem, {.describe =
                                  [&](const dnnl::primitive_attr& attr) {
                                    return g.forward(attr, bias ? to_desc(bias) : Desc(),
                                                     dnnl::prop_kind::forward_inference);
                                  },
                              .set_layouts =
                                  [&](const dnnl::primitive_desc& desc, Plan& plan) {
                                    plan.inputs[0] = from_desc(desc.src_desc());
                                    plan.inputs[1] = from_desc(desc.weights_desc(), filter);
                                    plan.inputs[2] = bias;
                                    plan.outputs[0].descriptor = from_desc(desc.dst_desc());
                                  },
                              .channel_axis_from_back = filter.size() - 2});
}

/// conv_transpose runs on the backward-data primitive. That takes no bias and no post-ops, so the
/// bias and the epilogue are passes of ours.
Plan plan_transposed(const Problem& problem, const std::string& variant) {
  const Geometry g(problem, variant);
  const auto desc = g.backward_data(attributes(problem));
  const Primitive primitive(desc, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC},
                            problem.threads());
  Plan plan(problem);
  plan.inputs[0] = from_desc(desc.diff_dst_desc());
  plan.inputs[1] = from_desc(desc.weights_desc(), g.c.weights);
  const Descriptor& y = plan.outputs[0].descriptor = from_desc(desc.diff_src_desc());
  require_one_rounding(problem, plan, 0, problem.has(2));
  std::optional<kernels::Map> add_bias;
  if (problem.has(2)) {
    const Descriptor bias = along_channels(plan.inputs[2], y.rank() - 2);
    add_bias = cpu::make_map("add", std::vector<MapOperand>{{y}, {y}, {bias}}, problem.threads());
  }
  const EpiloguePass passes(cpu::mapper(), problem, plan);
  plan.workspace = primitive.workspace();
  plan.detail = primitive.name();
  plan.run = [primitive, add_bias, passes](const Arguments& a) {
    primitive.run({a.inputs[0], a.inputs[1], a.outputs[0]}, a.workspace, a.state);
    if (add_bias) add_bias->run(pointers(a.outputs[0], a.outputs[0], a.inputs[2]));
    passes.run(a);
  };
  return plan;
}

Plan plan_backward(const Problem& problem, const std::string& variant) {
  const int side = variant == "winograd4" ? 4 : variant == "winograd2" ? 2 : 0;
  Geometry g(problem, variant);
  const bool transposed = g.c.transposed;
  const dnnl::primitive_attr attr = attributes(problem);
  // Both primitives read the gradient, so they must agree on its layout.
  const auto hint = g.forward(attr);
  g.source = hint.src_desc();
  g.target = hint.dst_desc();
  const Descriptor x = from_desc(transposed ? g.target : g.source);
  const Descriptor grad = from_desc(transposed ? g.source : g.target);
  const int grad_argument = transposed ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST;

  Plan plan = cpu::gemm_layouts(problem);
  plan.inputs[0] = problem.wants(0) || problem.wants(1) ? grad : addressable(plan.inputs[0]);
  const auto add_primitive = [&](const dnnl::primitive_desc& desc, std::vector<int> arguments) {
    const Primitive primitive(desc, std::move(arguments), problem.threads());
    plan.workspace = std::max(plan.workspace, primitive.workspace());
    plan.detail += text(plan.detail.empty() ? "" : ", ", primitive.name());
    return primitive;
  };

  std::optional<Primitive> for_x;
  std::function<void(const Arguments&)> winograd;
  if (side != 0) {
    winograd = cpu::winograd_data_gradient(problem, plan, side);
    plan.detail = text("highway winograd", side);
  } else if (problem.wants(0)) {
    const auto desc =
        transposed ? dnnl::primitive_desc(hint) : dnnl::primitive_desc(g.backward_data(attr));
    for_x = add_primitive(
        desc, {grad_argument, DNNL_ARG_WEIGHTS, transposed ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC});
    plan.inputs[2] = from_desc(desc.weights_desc(), g.c.weights);
    plan.outputs[0].descriptor = x;
  }

  // oneDNN gives the bias's gradient only with the weights', and only as a sum over the target.
  const bool sums_bias = problem.wants(2) && (transposed || !problem.wants(1));
  std::optional<Primitive> for_weights;
  if (problem.wants(1)) {
    Desc bias;
    if (problem.wants(2) && !sums_bias)
      bias =
          to_desc(plan.outputs[2].descriptor = {problem.result(2).dtype, problem.result(2).shape});
    const auto desc = g.backward_weights(attr, problem.result(1).dtype, bias);
    for_weights = add_primitive(desc, {grad_argument, transposed ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC,
                                       DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS});
    plan.inputs[1] = x;
    plan.outputs[1].descriptor = from_desc(desc.diff_weights_desc(), g.c.weights);
  }

  std::optional<cpu::SumToShape> for_bias;
  if (sums_bias) for_bias = cpu::bias_gradient(problem, plan, grad.rank() - 2);
  require_one_rounding(problem, plan);

  plan.run = [for_x, winograd, for_weights, for_bias](const Arguments& a) {
    if (winograd) winograd(a);
    if (for_x) for_x->run({a.inputs[0], a.inputs[2], a.outputs[0]}, a.workspace, a.state);
    if (for_weights)
      for_weights->run({a.inputs[0], a.inputs[1], a.outputs[1], a.outputs[2]}, a.workspace,
                       a.state);
    if (for_bias) for_bias->run(a.inputs[0], a.outputs[2], a.workspace);
  };
  return plan;
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  for (Kernel each :
       {kernel("conv", plan_forward, variants), kernel("conv_transpose", plan_transposed, variants),
        kernel("conv_backward", plan_backward, backward_variants),
        kernel("conv_transpose_backward", plan_backward, backward_variants)}) {
    each.widens = true;
    cpu::add_with_halves(kernels, each);
  }
}

}  // namespace opweave::onednn
