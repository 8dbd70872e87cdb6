#pragma once

#include <functional>

#include "backends/cuda/cudnn/graph.hpp"
#include "backends/cuda/planning.hpp"

namespace opweave::cudnn {

/// A tensor that is dense in the given order of axes. Axes of size 1 get proper strides too,
/// because cuDNN tells layouts apart by them.
Tensor dense_tensor(DType dtype, const Shape& shape, const Dims& order);

/// The alignment that an operand will have at run time, given the layout that the plan asks for.
int input_alignment(const Problem& problem, const Plan& plan, int input);
int output_alignment(const Problem& problem, const Plan& plan, int output);

/// A cuDNN graph, with a way to find each tensor's address among a call's arguments.
class BoundGraph {
 public:
  static constexpr int kMaxTensors = 32;

  using Scalar = std::function<float(const Arguments&)>;

  /// Where the tensors of one call are.
  struct Data {
    std::array<void*, kMaxTensors> addresses{};
    std::array<float, kMaxTensors> scalars{};
  };

  // These add a tensor to the graph. `tensor` must be a view of the operand in the layout that the
  // plan already has for it.
  TensorId input(const Problem& problem, const Plan& plan, int input, Tensor tensor);
  /// An output that is skipped goes to the workspace.
  TensorId output(const Problem& problem, Plan& plan, int output, Tensor tensor);
  /// A tensor that is not an operand. Its address must be fully aligned.
  TensorId located(Tensor tensor, std::function<const void*(const Arguments&)> address);
  /// An f32 that is passed by value, with the rank of the graph's first tensor.
  TensorId scalar(Scalar value);
  TensorId constant(double value);
  /// A virtual tensor, passed between nodes, with the shape of `model`.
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
