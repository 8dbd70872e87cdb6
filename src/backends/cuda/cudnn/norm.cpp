// Layer norm, RMS norm and batch-norm training, with their gradients. The first two see x as
// [rows, columns, 1, 1]. Batch norm takes its parameters and running statistics only in f32.

#include "opweave/ops/norm.hpp"

#include "backends/cuda/cudnn/images.hpp"
#include "backends/cuda/cudnn/kernels.hpp"
#include "ops/norm/normalization.hpp"

namespace opweave::cudnn {
namespace {

using enum Normalization::Kind;

/// Puts a norm's operands in a graph, and their layouts in the plan.
class Operands {
 public:
  enum class Role : std::uint8_t { data, parameter, statistic };

  Operands(const Problem& problem, const Normalization& n, Recipe& recipe)
      : problem_(problem),
        n_(n),
        plan_(recipe.plan),
        bound_(recipe.graphs.emplace_back()),
        x_(problem.input(n.inputs.x)),
        layout_({x_}) {
    if (x_.size() == 0) decline("x is empty");
    if (n.inputs.scale < 0) decline("it needs a scale");
    if (n.kind != rms && !n.is_backward() && n.inputs.bias < 0) decline("it needs a bias");
    if (n.spans_batch() && x_.rank() > 5) decline("x has more than three spatial axes");
  }

  TensorId input(int i, Role role) {
    plan_.inputs[i] = describe(role, problem_.input(i).shape());
    return bound_.input(problem_, plan_, i, tensor(role));
  }

  TensorId output(int i, Role role) {
    if (problem_.wants(i)) plan_.outputs[i].descriptor = describe(role, problem_.result(i).shape);
    return bound_.output(problem_, plan_, i, tensor(role));
  }

  BoundGraph& graph() { return bound_; }

 private:
  DType dtype(Role role) const {
    if (role == Role::data) return x_.dtype();
    const auto is_half_input = [&](int i) { return i < 0 || is_half(problem_.input(i).dtype()); };
    const bool stays_half = role == Role::parameter && !n_.spans_batch() &&
                            is_half_input(n_.inputs.scale) && is_half_input(n_.inputs.bias);
    return stays_half ? x_.dtype() : DType::f32;
  }

  Descriptor describe(Role role, const Shape& shape) const {
    return role == Role::data && n_.spans_batch() ? layout_.describe(dtype(role), shape)
                                                  : Descriptor(dtype(role), shape);
  }

  Tensor tensor(Role role) const {
    const std::int64_t parameters = n_.parameters.product();
    if (n_.spans_batch()) {
      return layout_.tensor(dtype(role),
                            role == Role::data ? x_.shape() : channel_shape(parameters, x_.rank()));
    }
    const Shape shape = {role == Role::parameter ? 1 : x_.size() / parameters,
                         role == Role::statistic ? 1 : parameters, 1, 1};
    return dense_tensor(dtype(role), shape, {0, 2, 3, 1});
  }

  const Problem& problem_;
  const Normalization& n_;
  Plan& plan_;
  BoundGraph& bound_;
  Descriptor x_;
  ImageLayout layout_;
};

using enum Operands::Role;

void add_running_statistics(const Normalization& n, Plan& plan, Operands& operands, Node& node) {
  if ((n.inputs.mean < 0) != (n.inputs.variance < 0))
    decline("it updates both running statistics or neither");
  if (n.inputs.mean < 0) {
    for (int i = 0; i < 3; ++i) node.inputs.push_back(kAbsent);
    for (int i = 0; i < 2; ++i) node.outputs.push_back(kAbsent);
    return;
  }
  // A running statistic has the same index among the operator's inputs as among its outputs.
  for (const int i : {n.inputs.mean, n.inputs.variance}) {
    node.inputs.push_back(operands.input(i, statistic));
    node.outputs.push_back(operands.output(i, statistic));
    plan.outputs[i].may_overwrite = {i};
  }
  // cuDNN rejects statistics that differ in their alignment.
  std::vector<Tensor>& tensors = operands.graph().graph.tensors;
  std::vector<TensorId> statistics(node.outputs.begin() + 1, node.outputs.end());
  statistics.insert(statistics.end(), node.inputs.end() - 2, node.inputs.end());
  int alignment = kMaxAlignment;
  for (const TensorId id : statistics) alignment = std::min(alignment, tensors[id].alignment);
  for (const TensorId id : statistics) tensors[id].alignment = alignment;
  node.inputs.push_back(operands.graph().scalar([](const Arguments& a) {
    return static_cast<float>(a.options.as<BatchNormTrainingOptions>().momentum);
  }));
}

Recipe forward(const Problem& problem) {
  if (!problem.epilogue.empty()) decline("it has no epilogue");
  const Normalization n = normalization_of(problem);
  Recipe recipe{Plan(problem)};
  Operands operands(problem, n, recipe);
  Node node{n.kind == layer ? Operation::layer_norm
            : n.kind == rms ? Operation::rms_norm
                            : Operation::batch_norm,
            {operands.input(n.inputs.x, data), operands.input(n.inputs.scale, parameter)},
            {operands.output(0, data)}};
  if (n.kind != rms) node.inputs.push_back(operands.input(n.inputs.bias, parameter));
  node.inputs.push_back(operands.graph().constant(n.epsilon));

  // The saved statistics are the last outputs, and cuDNN gives all or none.
  const int end = static_cast<int>(problem.outputs.size());
  const int first = end - (n.kind == rms ? 1 : 2);
  const bool saves = n.spans_batch() || problem.wants(first) || problem.wants(end - 1);
  for (int i = first; i < end; ++i)
    node.outputs.push_back(saves ? operands.output(i, statistic) : kAbsent);
  if (n.spans_batch()) add_running_statistics(n, recipe.plan, operands, node);
  operands.graph().add(node);
  return recipe;
}

Recipe backward(const Problem& problem) {
  const Normalization n = normalization_of(problem);
  if (n.kind != rms && problem.input(n.inputs.x).dtype() == DType::f32)
    decline("it takes the saved mean as exact, which loses digits of f32 data far from zero");
  Recipe recipe{Plan(problem)};
  Operands operands(problem, n, recipe);
  Node node{n.kind == layer ? Operation::layer_norm_backward
            : n.kind == rms ? Operation::rms_norm_backward
                            : Operation::batch_norm_backward,
            {operands.input(n.inputs.grad, data), operands.input(n.inputs.x, data),
             operands.input(n.inputs.scale, parameter)},
            {operands.output(0, data), operands.output(1, parameter)}};
  if (n.kind != rms) {
    node.inputs.push_back(operands.input(n.inputs.mean, statistic));
    node.outputs.push_back(operands.output(2, parameter));
  }
  node.inputs.push_back(operands.input(n.inputs.rstd, statistic));
  operands.graph().add(node);
  return recipe;
}

}  // namespace

void add_norm_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"layer_norm", "rms_norm", "batch_norm_training"}) {
    kernels.push_back(make_kernel(op, forward));
    kernels.push_back(make_kernel(op + "_backward", backward));
  }
}

}  // namespace opweave::cudnn
