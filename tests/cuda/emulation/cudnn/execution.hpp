#pragma once

#include <functional>

#include "cuda/emulation/cudnn/description.hpp"
#include "opweave/dims.hpp"

/// cuDNN's operations on the host, in f64, as its manual defines them.
namespace opweave::emulation {

/// The work of running an operation graph on a variant pack. Values on the host are read now.
std::function<void()> bind_graph(std::shared_ptr<const Description> graph, const Description& pack);

/// Visits each index in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Dims&)>& visit);

/// A tensor's values, row-major.
struct Values {
  explicit Values(const Shape& dims, double value = 0) : shape(dims), data(dims.product(), value) {}

  /// Axes of size 1 broadcast.
  std::int64_t position(const Dims& index) const {
    std::int64_t at = 0;
    for (int axis = 0; axis < shape.size(); ++axis)
      at = (at * shape[axis]) + (shape[axis] == 1 ? 0 : index[axis]);
    return at;
  }
  double& operator[](const Dims& index) { return data.at(position(index)); }
  double operator[](const Dims& index) const { return data.at(position(index)); }

  Values broadcast_to(const Shape& larger) const;

  Shape shape;
  std::vector<double> data;
};

/// One operation's view of the tensors.
class Step {
 public:
  using Attribute = Description::Attribute;

  struct Tensors {
    std::map<std::int64_t, std::byte*> addresses;
    /// Virtual tensors, and those passed by value.
    std::map<std::int64_t, Values> values;
  };

  Step(const Description& description, Tensors& tensors)
      : operation(description), tensors_(tensors) {}

  Shape shape(Attribute tensor) const;
  Values read(Attribute tensor) const;
  /// Rounds values to a tensor's type, if that is a half type.
  void round_like(Attribute tensor, Values& values) const;
  /// Does nothing if the operation lacks the tensor.
  void write(Attribute tensor, const Values& values) const;

  const Description& operation;

 private:
  Tensors& tensors_;
};

template <class Function>
Values generate(const Shape& shape, const Function& function) {
  Values result(shape);
  for_each_index(shape, [&](const Dims& index) { result[index] = function(index); });
  return result;
}

void run_operation(const Step& step);
/// Runs one of the operations that attention is made of, and gives whether it was one.
bool run_attention_operation(const Step& step);

}  // namespace opweave::emulation
