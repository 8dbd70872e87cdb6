// Convolutions on cuDNN. A forward operator can take these forms (see recipe.hpp):
//
//   biased   cuDNN's precompiled pattern: the convolution, a residual or the old result, the bias.
//   fused    Additions, multiplications and ReLU in one graph, which cuDNN compiles at run time
//            for channels-last.
//   plain    The convolution alone.
//   widened  As plain, but in f32, because a half result must be rounded only once. Halves are
//            exact in tf32, so it still runs on tensor cores.
//
// What a form leaves out follows as passes of ours. cuDNN's ReLU is never used: it is only sure to
// keep a NaN on its slowest engine. "fused" selects 0 where `y < 0`, which is false for a NaN.
//
// The transposed operators use the same three convolutions, with source and target exchanged.

#include <algorithm>

#include "backends/common/elementwise/mapper.hpp"
#include "backends/common/gemm/loops.hpp"
#include "backends/cuda/cudnn/images.hpp"
#include "backends/cuda/cudnn/kernels.hpp"
#include "backends/cuda/elementwise/maps.hpp"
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

/// A row-major bias or its gradient, in a shape that broadcasts to an image of this rank.
Descriptor per_channel(const Descriptor& bias, int rank) {
  return {bias.dtype(), channel_shape(bias.size(), rank)};
}

bool starts_with_residual(const Problem& problem) {
  const std::vector<ChainLink> links = leading_links(problem);
  return !links.empty() && links[0].is("add") && links[0].is_only_reader &&
         problem.input(links[0].input).shape() == problem.result().shape;
}

/// Whether the result may be rounded to its dtype before the epilogue's steps from `first` on,
/// without changing what they give.
bool may_round_before(const Problem& problem, std::size_t first) {
  return !is_half(problem.result().dtype) || only_clamps_after(problem, first);
}

/// The number of leading steps of the epilogue that the "fused" form has nodes for.
std::size_t fusible_steps(const Problem& problem) {
  const auto has_node = [](const ChainLink& link) {
    return link.is("relu") || ((link.is("add") || link.is("mul")) && link.is_only_reader);
  };
  const std::vector<ChainLink> links = leading_links(problem);
  return std::ranges::find_if_not(links, has_node) - links.begin();
}

/// The forms to try, best first. Precompiled forms come first if they cost at most a pass or two
/// over the result.
std::vector<std::string> forward_forms(const Problem& problem) {
  const bool has_bias = problem.has(kBias);
  const bool plain_suffices =
      may_round_before(problem, 0) && !(has_bias && is_half(problem.result().dtype));
  const bool fits_pattern = has_bias && !convolution_of(problem).transposed &&
                            may_round_before(problem, starts_with_residual(problem) ? 1 : 0);
  std::vector<std::string> forms;
  if (fits_pattern) forms.emplace_back("biased");
  if (plain_suffices) forms.emplace_back("plain");
  if ((fusible_steps(problem) > 0 || (has_bias && !fits_pattern)) &&
      may_round_before(problem, fusible_steps(problem)))
    forms.emplace_back("fused");
  if (!plain_suffices) forms.emplace_back("widened");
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

  void apply(const ChainLink& link) {
    if (link.is("relu")) return rectify();
    Descriptor& operand = plan_.inputs[link.input];
    Shape shape = operand.shape();
    while (shape.size() < problem_.result().shape.size()) shape.insert(0, 1);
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
  const ImageLayout layout({problem.input(0), problem.destination(), problem.input(1)});
  const DType dtype = form == "widened" ? DType::f32 : problem.result().dtype;
  Recipe recipe{Plan(problem)};
  recipe.has_f32_data = problem.result().dtype == DType::f32;
  Plan& plan = recipe.plan;
  for (const int i : {0, 1}) plan.inputs[i] = layout.describe(dtype, problem.input(i).shape());
  const Descriptor y = plan.outputs[0].descriptor = layout.describe(dtype, problem.result().shape);
  const bool has_bias = problem.has(kBias);
  if (has_bias) plan.inputs[kBias] = {problem.input(kBias).dtype(), problem.input(kBias).shape()};

  Chain chain(problem, plan, layout);
  const std::vector<ChainLink> links = leading_links(problem);
  std::size_t fused_steps = 0;
  MapPass add_bias;
  if (form == "biased") {
    if (starts_with_residual(problem)) {
      chain.apply(links[fused_steps++]);
      plan.outputs[0].may_overwrite = {links[0].input};
    } else if (problem.epilogue.empty() && may_accumulate(problem, plan, 0)) {
      chain.add_old_result();
      plan.outputs[0].accumulates = true;
    }
    chain.add_bias();
  } else if (form == "fused") {
    if (has_bias) chain.add_bias();
    for (; fused_steps < fusible_steps(problem); ++fused_steps) chain.apply(links[fused_steps]);
  } else if (has_bias) {
    const std::vector<MapOperand> operands = {
        {y}, {y}, {per_channel(plan.inputs[kBias], y.rank())}};
    add_bias = cuda::mapper().map(problem, "add", y.shape(), operands);
  }
  recipe.graphs.push_back(std::move(chain).finish());

  const EpiloguePass passes(cuda::mapper(), problem, plan, fused_steps);
  const int count = (is_finished_after(problem, fused_steps) ? 0 : 1) + (add_bias ? 1 : 0);
  plan.detail = text(y.layout(), ", passes after it: ", count);
  plan.run = [add_bias, passes](const Arguments& a) {
    if (add_bias) add_bias(pointers(a.outputs[0], a.outputs[0], a.inputs[kBias]), {}, a.queue);
    passes.run(a);
  };
  return recipe;
}

void add_bias_gradient(const Problem& problem, Plan& plan) {
  Plan::Result& bias = plan.outputs[kBias];
  bias.descriptor = {problem.result(kBias).dtype, problem.result(kBias).shape};
  bias.accumulates = may_accumulate(problem, plan, kBias);
  const Descriptor& grad = plan.inputs[0];
  const SumPass sum = cuda::sum_to_shape(
      problem, grad, {per_channel(bias.descriptor, grad.rank()), bias.accumulates});
  const cuda::WorkspacePart part(plan, sum.workspace);
  plan.run = [sum, part](const Arguments& a) {
    sum.run(a.inputs[0], a.outputs[kBias], part.in(a), a.queue);
  };
}

Recipe backward(const Problem& problem) {
  if (!problem.wants(0) && !problem.wants(1)) decline("the bias's gradient alone is only a sum");
  const Convolution c = checked_convolution(problem);
  const ImageLayout layout({problem.input(1), problem.input(0), problem.input(2)});
  const DType dtype = problem.input(0).dtype();
  Recipe recipe{Plan(problem)};
  recipe.has_f32_data = dtype == DType::f32;
  Plan& plan = recipe.plan;
  const auto input = [&](BoundGraph& bound, int i) {
    plan.inputs[i] = layout.describe(dtype, problem.input(i).shape());
    return bound.input(problem, plan, i, layout.tensor(plan.inputs[i]));
  };
  const auto add_gradient = [&](int output, Operation operation, int a, int b) {
    if (!problem.wants(output)) return;
    BoundGraph& bound = recipe.graphs.emplace_back();
    const Descriptor d = layout.describe(dtype, problem.result(output).shape);
    plan.outputs[output].descriptor = d;
    bound.add({operation,
               {input(bound, a), input(bound, b)},
               {bound.output(problem, plan, output, layout.tensor(d))},
               sliding(c.window)});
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
