#pragma once

#include <functional>

#include "backends/cuda/cudnn/graph.hpp"
#include "backends/cuda/planning.hpp"

namespace opweave::cudnn {

/// Dense in a given order of axes. cuDNN tells layouts apart by the strides of size-1 axes too.
Tensor dense_tensor(DType dtype, const Shape& shape, const Dims& order);

/// The alignment that an operand has when it reaches a plan which asks for it like this.
int input_alignment(const Problem& problem, const Plan& plan, int input);
int output_alignment(const Problem& problem, const Plan& plan, int output);

/// A graph that knows where in a call each of its tensors is.
class BoundGraph {
 public:
  static constexpr int kMaxTensors = 32;

  using Scalar = std::function<float(const Arguments&)>;

  /// Where the tensors of one call are.
  struct Data {
    std::array<void*, kMaxTensors> addresses{};
    std::array<float, kMaxTensors> scalars{};
  };

  // `tensor` is a view of the operand as the plan has it by now.
  TensorId input(const Problem& problem, const Plan& plan, int input, Tensor tensor);
  /// An output that is skipped goes to the workspace.
  TensorId output(const Problem& problem, Plan& plan, int output, Tensor tensor);
  /// One that is not an operand, at an address that is fully aligned.
  TensorId located(Tensor tensor, std::function<const void*(const Arguments&)> address);
  /// Of the rank of the first tensor.
  TensorId scalar(Scalar value);
  TensorId constant(double value);
  /// In the shape of `model`.
  TensorId intermediate(Tensor model, DType dtype = DType::f32);

  void add(Node node) { graph.nodes.push_back(std::move(node)); }

  void locate(const Arguments& arguments, Data& data) const;

  Graph graph;

 private:
  struct Source {
    std::function<void*(const Arguments&)> address = {};
    Scalar value = {};
  };

  TensorId add_tensor(Tensor tensor, Source source);

  std::vector<Source> sources_;
};

}  // namespace opweave::cudnn
