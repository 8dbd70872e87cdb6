// Convolutions on cuDNN. A forward operator can take these forms (see recipe.hpp):
//
//   rectified  As biased, and then cuDNN's ReLU, if it keeps NaN on this GPU (see VendorRelu).
//   biased     A precompiled pattern: the convolution, a residual or the old result, the bias.
//   plain      The convolution alone.
//   compiled   For a half type: additions, multiplications and activations in one graph, which
//              cuDNN compiles at run time for channels-last. Its ReLU selects 0 where `y < 0`,
//              which is false for a NaN.
//
// What a form leaves out follows as one pass of ours, over the result in its own dtype.
//
// The transposed operators use the same three convolutions, with source and target exchanged.

#include <algorithm>
#include <numeric>

#include "backends/common/elementwise/mapper.hpp"
#include "backends/common/gemm/loops.hpp"
#include "backends/cuda/cudnn/images.hpp"
#include "backends/cuda/cudnn/kernels.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/gemm/planning.hpp"
#include "backends/cuda/gemm/vendor_relu.hpp"
#include "backends/cuda/reduce/sum_to_shape.hpp"
#include "core/layout/views.hpp"
#include "ops/conv/convolution.hpp"

namespace opweave::cudnn {
namespace {

constexpr int kBias = 2;

Convolution checked_convolution(const Problem& problem) {
  Convolution c = convolution_of(problem);
  if (c.has_spare_windows()) decline("output_padding reaches a stride beyond the padding");
  return c;
}

/// The layout for all of a call's images. `models` are its arrays, the most important first.
///
/// Tensor cores read channels-last, and around any other layout cuDNN transposes the images and
/// the weights in each call. So new results are channels-last, and the next layer needs no
/// conversion. Under `strict`, where a conversion is an error, the operands keep their layout.
ImageLayout layout_for(const Problem& problem, std::initializer_list<Descriptor> models) {
  const Policy& policy = problem.policy();
  const bool uses_tensor_cores =
      is_half(problem.input(0).dtype()) || policy.precision != Precision::f32;
  const bool is_free = !problem.destination() && !policy.strict;
  return uses_tensor_cores && is_free ? ImageLayout({}) : ImageLayout(models);
}

/// A row-major bias or its gradient, in a shape that broadcasts to an image of this rank.
Descriptor per_channel(const Descriptor& bias, int rank) {
  return {bias.dtype(), channel_shape(bias.size(), rank)};
}

Shape with_rank(Shape shape, int rank) {
  while (shape.size() < rank) shape.insert(0, 1);
  return shape;
}

bool starts_with_residual(const Problem& problem) {
  const std::vector<ChainLink> links = leading_links(problem);
  return !links.empty() && links[0].is("add") && links[0].is_only_reader &&
         problem.input(links[0].input).shape() == problem.result().shape;
}

/// cuDNN's node for an activation that it computes as precisely as a half type needs.
std::optional<Operation> half_activation(const ChainLink& link) {
  constexpr std::pair<std::string_view, Operation> kNodes[] = {{"sigmoid", Operation::sigmoid},
                                                               {"tanh", Operation::tanh},
                                                               {"silu", Operation::silu},
                                                               {"gelu", Operation::gelu},
                                                               {"gelu_tanh", Operation::gelu_tanh}};
  for (const auto& [name, operation] : kNodes) {
    if (link.is(name)) return operation;
  }
  return std::nullopt;
}

/// The number of leading steps of the epilogue that the "compiled" form has nodes for.
std::size_t fusible_steps(const Problem& problem) {
  // cuDNN also takes operands that broadcast in other ways, and then reads them wrongly.
  const auto is_whole_or_by_channel = [&](const Shape& given) {
    const Shape& result = problem.result().shape;
    const Shape shape = with_rank(given, result.size());
    return shape == result || shape == channel_shape(result[1], result.size());
  };
  const auto has_node = [&](const ChainLink& link) {
    if (!link.is("add") && !link.is("mul")) return link.is("relu") || half_activation(link);
    return link.is_only_reader && is_whole_or_by_channel(problem.input(link.input).shape());
  };
  const std::vector<ChainLink> links = leading_links(problem);
  return std::ranges::find_if_not(links, has_node) - links.begin();
}

/// The forms to try, best first. The precompiled ones come first, because a compile for each new
/// size of image would cost more than their pass does in thousands of calls.
std::vector<std::string> forward_forms(const Problem& problem) {
  const Convolution c = convolution_of(problem);
  // Some of cuDNN's fused engines overlook an operand's alignment, and fault on it.
  const auto is_aligned = [](const auto& operand) { return operand.alignment >= kMaxAlignment; };
  if (!std::ranges::all_of(problem.inputs, is_aligned) || !is_aligned(problem.outputs[0]))
    return {"plain"};
  const bool fits_pattern = problem.has(kBias) && !c.transposed;
  const std::size_t residuals = starts_with_residual(problem) ? 1 : 0;
  std::vector<std::string> forms;
  if (fits_pattern && cuda::VendorRelu::is_offered(problem, residuals))
    forms.emplace_back("rectified");
  if (fits_pattern) forms.emplace_back("biased");
  // With a bias, a depthwise convolution gets only cuDNN's generic engine.
  const bool is_depthwise = c.groups > 1 && c.weights[1] == 1;
  forms.emplace(is_depthwise ? forms.begin() : forms.end(), "plain");
  // In f32, cuDNN offers an engine for such graphs that it then fails to compile.
  if (is_half(problem.result().dtype) &&
      (fusible_steps(problem) > 0 || (problem.has(kBias) && !fits_pattern)))
    forms.emplace_back("compiled");
  return forms;
}

/// Builds a forward graph: the convolution, and then one pointwise node after another.
class Chain {
 public:
  Chain(const Problem& problem, Plan& plan, const ImageLayout& layout)
      : problem_(problem),
        plan_(plan),
        layout_(layout),
        result_(layout.tensor(plan.outputs[0].descriptor)) {
    const Convolution c = checked_convolution(problem);
    const TensorId x = bound_.input(problem, plan, 0, layout.tensor(plan.inputs[0]));
    const TensorId weights = bound_.input(problem, plan, 1, layout.tensor(plan.inputs[1]));
    last_ = {c.transposed ? Operation::conv_source_gradient : Operation::conv,
             {x, weights},
             {},
             sliding(c.window)};
  }

  void add_bias() {
    const Descriptor bias = per_channel(plan_.inputs[kBias], problem_.result().shape.size());
    then(Operation::add, bound_.input(problem_, plan_, kBias, layout_.tensor(bias)));
  }

  void add_old_result() { then(Operation::add, bound_.output(problem_, plan_, 0, result_)); }

  void activate(Operation operation) {
    last_ = {operation, {close(bound_.intermediate(result_))}, {}};
  }

  void apply(const ChainLink& link) {
    if (link.is("relu")) return rectify();
    if (const std::optional<Operation> activation = half_activation(link))
      return activate(*activation);
    Descriptor& operand = plan_.inputs[link.input];
    const Shape shape = with_rank(operand.shape(), problem_.result().shape.size());
    const std::optional<views::View> own_rank =
        views::reshape(layout_.describe(operand.dtype(), shape), operand.shape());
    operand = own_rank->descriptor;
    then(link.is("add") ? Operation::add : Operation::mul,
         bound_.input(problem_, plan_, link.input, layout_.tensor(operand.dtype(), shape)));
  }

  BoundGraph finish() && {
    close(bound_.output(problem_, plan_, 0, result_));
    return std::move(bound_);
  }

 private:
  TensorId close(TensorId output) {
    last_.outputs = {output};
    bound_.add(last_);
    return output;
  }

  void then(Operation operation, TensorId operand) {
    last_ = {operation, {close(bound_.intermediate(result_)), operand}, {}};
  }

  void rectify() {
    const TensorId y = close(bound_.intermediate(result_));
    const TensorId zero = bound_.constant(0);
    const TensorId is_negative = bound_.intermediate(result_, DType::boolean);
    bound_.add({Operation::less, {y, zero}, {is_negative}});
    last_ = {Operation::select, {zero, y, is_negative}, {}};
  }

  const Problem& problem_;
  Plan& plan_;
  ImageLayout layout_;
  Tensor result_;
  BoundGraph bound_;
  /// The latest node. It joins the graph once its output is known.
  Node last_{};
};

Recipe forward(const Problem& problem, const std::string& form) {
  const ImageLayout layout =
      layout_for(problem, {problem.input(0), problem.destination(), problem.input(1)});
  const DType dtype = problem.result().dtype;
  Recipe recipe{Plan(problem)};
  recipe.has_f32_data = dtype == DType::f32;
  recipe.is_convolution = true;
  recipe.ends_with_relu = form == "rectified";
  Plan& plan = recipe.plan;
  for (const int i : {0, 1}) plan.inputs[i] = layout.describe(dtype, problem.input(i).shape());
  const Descriptor y = plan.outputs[0].descriptor = layout.describe(dtype, problem.result().shape);
  const bool has_bias = problem.has(kBias);
  if (has_bias) plan.inputs[kBias] = {problem.input(kBias).dtype(), problem.input(kBias).shape()};

  Chain chain(problem, plan, layout);
  const std::vector<ChainLink> links = leading_links(problem);
  std::size_t fused_steps = 0;
  Descriptor later_bias;
  if (form == "biased" || form == "rectified") {
    if (starts_with_residual(problem)) {
      chain.apply(links[fused_steps++]);
      plan.outputs[0].may_overwrite = {links[0].input};
    } else if (problem.epilogue.empty() && may_accumulate(problem, plan, 0)) {
      chain.add_old_result();
      plan.outputs[0].accumulates = true;
    }
    chain.add_bias();
    if (recipe.ends_with_relu) {
      chain.activate(Operation::relu);
      ++fused_steps;
    }
  } else if (form == "compiled") {
    if (has_bias) chain.add_bias();
    for (; fused_steps < fusible_steps(problem); ++fused_steps) {
      chain.apply(links[fused_steps]);
      plan.rounds_to_half |= half_activation(links[fused_steps]).has_value();
    }
  } else if (has_bias) {
    later_bias = per_channel(plan.inputs[kBias], y.rank());
  }
  recipe.graphs.push_back(std::move(chain).finish());

  const cuda::FinishingPass pass(problem, plan, later_bias, fused_steps);
  plan.detail = text(y.layout(), ", passes after it: ", pass ? 1 : 0);
  plan.run = [pass](const Arguments& a) { pass.run(a); };
  return recipe;
}

void add_bias_gradient(const Problem& problem, Plan& plan) {
  Plan::Result& bias = plan.outputs[kBias];
  bias.descriptor = {problem.result(kBias).dtype, problem.result(kBias).shape};
  bias.accumulates = may_accumulate(problem, plan, kBias);
  const Descriptor& grad = plan.inputs[0];
  const SumPass sum = cuda::sum_to_shape(
      problem, grad, {per_channel(bias.descriptor, grad.rank()), bias.accumulates});
  const WorkspacePart part(plan, sum.workspace);
  plan.run = [sum, part](const Arguments& a) {
    sum.run(a.inputs[0], a.outputs[kBias], part.in(a), a.queue);
  };
}

/// The source of a weights' gradient, copied into the workspace with as much of its padding as
/// makes the rest symmetric. Some of cuDNN's engines take asymmetric padding and then give a wrong
/// gradient.
TensorId with_symmetric_padding(const Problem& problem, const ImageLayout& layout, int source,
                                Window& window, Recipe& recipe) {
  const Descriptor& given = recipe.plan.inputs[source];
  Shape shape = given.shape();
  Dims start = Dims::filled(shape.size(), 0);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const std::int64_t rest = std::min(window.padding[axis], window.padding_end[axis]);
    start[2 + axis] = window.padding[axis] - rest;
    shape[2 + axis] += start[2 + axis] + window.padding_end[axis] - rest;
    window.padding[axis] = window.padding_end[axis] = rest;
  }
  const Descriptor padded = layout.describe(given.dtype(), shape);
  const WorkspacePart part(recipe.plan, padded.extent().size());
  const std::int64_t offset =
      std::inner_product(start.begin(), start.end(), padded.strides().begin(), std::int64_t{0}) *
      size_of(given.dtype());
  const MapOperand operands[] = {
      {Descriptor::strided(given.dtype(), given.shape(), padded.strides())}, {given}};
  const MapPass copy = cuda::mapper().map(problem, "", given.shape(), operands);
  recipe.before = [=](const Arguments& a) {
    driver_of(a.queue->stream)->zero(part.in(a), part.size());
    auto* const from = static_cast<std::byte*>(const_cast<void*>(a.inputs[source]));
    copy({part.in<std::byte>(a) + offset, from}, {}, a.queue);
  };
  return recipe.graphs.back().located(layout.tensor(padded),
                                      [part](const Arguments& a) { return part.in(a); });
}

Recipe backward(const Problem& problem) {
  if (!problem.wants(0) && !problem.wants(1)) decline("the bias's gradient alone is only a sum");
  const Convolution c = checked_convolution(problem);
  const ImageLayout layout =
      layout_for(problem, {problem.input(1), problem.input(0), problem.input(2)});
  const DType dtype = problem.input(0).dtype();
  Recipe recipe{Plan(problem)};
  recipe.has_f32_data = dtype == DType::f32;
  recipe.is_convolution = true;
  Plan& plan = recipe.plan;
  const auto add_gradient = [&](int output, Operation operation, int a, int b) {
    if (!problem.wants(output)) return;
    BoundGraph& bound = recipe.graphs.emplace_back();
    for (const int i : {a, b}) plan.inputs[i] = layout.describe(dtype, problem.input(i).shape());
    const auto input = [&](int i) {
      return bound.input(problem, plan, i, layout.tensor(plan.inputs[i]));
    };
    const Descriptor d = layout.describe(dtype, problem.result(output).shape);
    plan.outputs[output].descriptor = d;
    Window window = c.window;
    const bool pads = output == 1 && window.padding != window.padding_end;
    const std::vector inputs = {
        input(a), pads ? with_symmetric_padding(problem, layout, b, window, recipe) : input(b)};
    bound.add({operation,
               inputs,
               {bound.output(problem, plan, output, layout.tensor(d))},
               sliding(window)});
  };
  const int target = c.transposed ? 1 : 0;
  add_gradient(0, c.transposed ? Operation::conv : Operation::conv_source_gradient, 0, 2);
  add_gradient(1, Operation::conv_weights_gradient, target, 1 - target);
  if (problem.wants(kBias)) add_bias_gradient(problem, plan);
  plan.detail = plan.inputs[0].layout();
  return recipe;
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"conv", "conv_transpose"}) {
    kernels.push_back(make_kernel(op, {forward_forms, forward}));
    kernels.push_back(make_kernel(op + "_backward", backward));
  }
}

}  // namespace opweave::cudnn
