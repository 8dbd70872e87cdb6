// A variant names the layout of the activations: "channels_last", "given" (that of x) or
// "preferred" (oneDNN's choice, often blocked). The weights are always in oneDNN's choice.

#include "opweave/ops/conv.hpp"

#include <algorithm>
#include <limits>

#include "backends/cpu/images.hpp"
#include "backends/cpu/onednn/fused.hpp"
#include "backends/cpu/planning.hpp"
#include "ops/window.hpp"

namespace opweave::onednn {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

std::vector<std::string> variants(const Problem& problem, const Descriptor& x) {
  const Descriptor& destination = problem.destination();
  const bool blocked_result =
      destination ? destination.is_blocked() : problem.policy().allow_opaque;
  if (blocked_result && x.is_blocked()) return {"given", "preferred", "channels_last"};
  if (blocked_result) return {"preferred", "channels_last", "given"};
  if (x.is_channels_last()) return {"channels_last", "preferred"};
  return {"channels_last", "preferred", "given"};
}

/// What the forward and both backward primitives are described with.
struct Geometry {
  Geometry(const Problem& problem, const std::string& variant, const Descriptor& data,
           const Shape& filter) {
    require_ordinary_operands(problem);
    const Window w = conv_window(problem, data.shape(), filter);
    for (const Dims& values : {w.stride, w.dilation, w.padding, w.padding_end}) {
      if (std::ranges::max(values) > std::numeric_limits<std::int16_t>::max())
        decline("the window is too large");
    }
    strides = to_dims(w.stride);
    before = to_dims(w.padding);
    after = to_dims(w.padding_end);
    for (const std::int64_t dilation : w.dilation) gaps.push_back(dilation - 1);

    const auto activation = [&](const Shape& shape) {
      if (variant == "preferred") return any_layout(data.dtype(), shape);
      const auto layout =
          variant == "given" ? cpu::ImageLayout(data) : cpu::ImageLayout::channels_last();
      return to_desc(layout.describe(data.dtype(), shape));
    };
    x = activation(data.shape());
    y = activation(image_shape(data.shape()[0], filter[0], w.output));
    Shape grouped = filter;
    if (const std::int64_t groups = problem.options<ConvOptions>().groups; groups > 1) {
      grouped[0] /= groups;
      grouped.insert(0, groups);
    }
    weights = any_layout(data.dtype(), grouped);
  }

  dnnl::convolution_forward::primitive_desc forward(dnnl::prop_kind kind, const Desc& bias,
                                                    const dnnl::primitive_attr& attr) const {
    return {engine(), kind, kDirect, x, weights, bias, y, strides, gaps, before, after, attr};
  }

  Desc x, weights, y;
  dnnl::memory::dims strides, gaps, before, after;
};

Plan plan_forward(const Problem& problem, const std::string& variant) {
  const Shape& filter = problem.input(1).shape();
  const Geometry g(problem, variant, problem.input(0), filter);
  const Descriptor bias =
      problem.has(2) ? Descriptor(problem.input(2).dtype(), {filter[0]}) : Descriptor();
  return plan_fused(problem, {.describe =
                                  [&](const dnnl::primitive_attr& attr) {
                                    return g.forward(dnnl::prop_kind::forward_inference,
                                                     bias ? to_desc(bias) : Desc(), attr);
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

Plan plan_backward(const Problem& problem, const std::string& variant) {
  const Shape& filter = problem.input(2).shape();
  Geometry g(problem, variant, problem.input(1), filter);
  const dnnl::primitive_attr attr = attributes(problem);
  const auto hint = g.forward(dnnl::prop_kind::forward_training, {}, attr);
  // Both primitives read the gradient, so they must agree on its layout.
  g.x = hint.src_desc();
  g.y = hint.dst_desc();

  Plan plan(problem);
  plan.inputs[0] = from_desc(g.y);
  std::optional<Primitive> for_x;
  if (problem.wants(0)) {
    const dnnl::convolution_backward_data::primitive_desc desc(
        engine(), kDirect, g.x, g.weights, g.y, g.strides, g.gaps, g.before, g.after, hint, attr);
    for_x = Primitive(desc, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC},
                      problem.threads());
    plan.inputs[2] = from_desc(desc.weights_desc(), filter);
    plan.outputs[0].descriptor = from_desc(g.x);
    plan.workspace = for_x->workspace();
    plan.detail = for_x->name();
  }

  std::optional<Primitive> for_weights;
  if (problem.wants(1) || problem.wants(2)) {
    const Descriptor bias(problem.input(0).dtype(), {filter[0]});
    const dnnl::convolution_backward_weights::primitive_desc desc(
        engine(), kDirect, g.x, g.weights, problem.wants(2) ? to_desc(bias) : Desc(), g.y,
        g.strides, g.gaps, g.before, g.after, hint, attr);
    for_weights = Primitive(
        desc, {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS},
        problem.threads());
    const Descriptor gradient = from_desc(desc.diff_weights_desc(), filter);
    plan.inputs[1] = from_desc(g.x);
    if (problem.wants(1)) plan.outputs[1].descriptor = gradient;
    if (problem.wants(2)) plan.outputs[2].descriptor = bias;
    // oneDNN gives the bias's gradient only with the weights', which then goes to the workspace.
    plan.workspace =
        std::max(plan.workspace,
                 for_weights->workspace() + (problem.wants(1) ? 0 : gradient.extent().size()));
    plan.detail += text(for_x ? ", " : "", for_weights->name());
  }

  plan.run = [for_x, for_weights](const Arguments& a) {
    if (for_x) for_x->run({a.inputs[0], a.inputs[2], a.outputs[0]}, a.workspace, a.state);
    if (!for_weights) return;
    void* const gradient = a.outputs[1] != nullptr
                               ? a.outputs[1]
                               : static_cast<std::byte*>(a.workspace) + for_weights->workspace();
    for_weights->run({a.inputs[0], a.inputs[1], gradient, a.outputs[2]}, a.workspace, a.state);
  };
  return plan;
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  cpu::add_with_halves(kernels, kernel("conv", plan_forward,
                                       [](const Problem& p) { return variants(p, p.input(0)); }));
  cpu::add_with_halves(kernels, kernel("conv_backward", plan_backward,
                                       [](const Problem& p) { return variants(p, p.input(1)); }));
}

}  // namespace opweave::onednn
