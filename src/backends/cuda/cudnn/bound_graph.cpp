#include "backends/cuda/cudnn/bound_graph.hpp"

#include <algorithm>
#include <ranges>

namespace opweave::cudnn {
namespace {

/// An operand's alignment at run time. The dispatcher copies one that it cannot use in place to
/// fully aligned memory of its own.
int alignment_as(const Descriptor& wanted, const Descriptor& given, int alignment) {
  const bool is_used = given && wanted.matches(given) && alignment >= size_of(given.dtype());
  return is_used ? alignment : kMaxAlignment;
}

}  // namespace

Tensor dense_tensor(DType dtype, const Shape& shape, const Dims& order) {
  Tensor tensor{dtype, {shape.begin(), shape.end()}, Numbers(shape.size())};
  std::int64_t stride = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    tensor.strides[axis] = stride;
    stride *= tensor.shape[axis];
  }
  return tensor;
}

int input_alignment(const Problem& problem, const Plan& plan, int input) {
  return alignment_as(plan.inputs[input], problem.input(input), problem.inputs[input].alignment);
}

int output_alignment(const Problem& problem, const Plan& plan, int output) {
  const Problem::Result& given = problem.outputs[output];
  if (!problem.wants(output) || given.compact) return kMaxAlignment;
  return alignment_as(plan.outputs[output].descriptor, given.destination, given.alignment);
}

TensorId BoundGraph::input(const Problem& problem, const Plan& plan, int input, Tensor tensor) {
  tensor.alignment = input_alignment(problem, plan, input);
  return add_tensor(std::move(tensor),
                    {[input](const Arguments& a) { return const_cast<void*>(a.inputs[input]); }});
}

TensorId BoundGraph::output(const Problem& problem, Plan& plan, int output, Tensor tensor) {
  if (problem.wants(output)) {
    tensor.alignment = output_alignment(problem, plan, output);
    return add_tensor(std::move(tensor),
                      {[output](const Arguments& a) { return a.outputs[output]; }});
  }
  const Descriptor unwanted =
      Descriptor::strided(tensor.dtype, Shape(tensor.shape), Dims(tensor.strides));
  const WorkspacePart part(plan, unwanted.extent().size());
  return add_tensor(std::move(tensor), {[part](const Arguments& a) { return part.in(a); }});
}

TensorId BoundGraph::located(Tensor tensor, std::function<const void*(const Arguments&)> address) {
  return add_tensor(std::move(tensor), {[address = std::move(address)](const Arguments& a) {
                      return const_cast<void*>(address(a));
                    }});
}

TensorId BoundGraph::scalar(Scalar value) {
  const Numbers ones(graph.tensors.front().shape.size(), 1);
  return add_tensor(
      {.dtype = DType::f32, .shape = ones, .strides = ones, .place = Tensor::Place::host},
      {.value = std::move(value)});
}

TensorId BoundGraph::constant(double value) {
  return scalar([value](const Arguments&) { return static_cast<float>(value); });
}

TensorId BoundGraph::intermediate(Tensor model, DType dtype) {
  model.dtype = dtype;
  model.place = Tensor::Place::nowhere;
  return add_tensor(std::move(model), {});
}

TensorId BoundGraph::add_tensor(Tensor tensor, Source source) {
  if (std::ranges::count(tensor.shape, 0) > 0) decline("an operand is empty");
  if (sources_.size() == kMaxTensors) decline("the graph is too large");
  graph.tensors.push_back(std::move(tensor));
  sources_.push_back(std::move(source));
  return static_cast<TensorId>(sources_.size()) - 1;
}

void BoundGraph::locate(const Arguments& arguments, Data& data) const {
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const auto& [address, value] = sources_[i];
    if (address) data.addresses[i] = address(arguments);
    if (value) data.addresses[i] = &(data.scalars[i] = value(arguments));
  }
}

}  // namespace opweave::cudnn
