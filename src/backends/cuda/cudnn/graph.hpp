#pragma once

#include <cstdint>
#include <vector>

#include "opweave/dtype.hpp"

/// A cuDNN operation graph as plain data. All arithmetic is in f32, or in i32 if the first tensor
/// is s8.
namespace opweave::cudnn {

using Numbers = std::vector<std::int64_t>;

/// A position in Graph::tensors.
using TensorId = int;
inline constexpr TensorId kAbsent = -1;

struct Tensor {
  enum class Place : std::uint8_t {
    device,
    host,     ///< One f32, read when the plan is launched.
    nowhere,  ///< Passed from one node to the next.
  };

  DType dtype;
  Numbers shape;
  Numbers strides;
  int alignment = 16;
  Place place = Place::device;
};

/// The comment on each operation lists its inputs and, after the semicolon, its outputs. Those with
/// a question mark may be kAbsent. A backward operation outputs the gradients of what it lists.
enum class Operation : std::uint8_t {
  conv,                   ///< source, weights; target
  conv_source_gradient,   ///< target, weights; source
  conv_weights_gradient,  ///< target, source; weights
  identity,               ///< x; result
  relu,                   ///< x; result
  sigmoid,                ///< x; result
  tanh,                   ///< x; result
  silu,                   ///< x; result
  gelu,                   ///< x; result
  gelu_tanh,              ///< x; result
  add,                    ///< a, b; result
  mul,                    ///< a, b; result
  less,                   ///< a, b; result
  select,                 ///< if_true, if_false, condition; result
  /// query, key, value, scale, bias?, query lengths?, key lengths?, dropout's mask?, its
  /// scale?, that scale's inverse (only in the gradient)?; result, log_sum_exp?
  attention,
  /// The inputs of `attention`, then result, grad, log_sum_exp; query, key, value, bias?
  attention_backward,
};

/// The sliding window of a convolution, with a value for each spatial axis.
struct Sliding {
  Numbers stride;
  Numbers dilation;
  Numbers padding;
  Numbers padding_end;
};

/// The options of an attention node.
struct Attending {
  /// How many keys before its position and after it a query sees, or -1 for no limit.
  std::int64_t left_window = -1;
  std::int64_t right_window = -1;
  bool bottom_right = false;
  /// Whether the gradient must give the same bits on every run. cuDNN builds a different graph for
  /// that.
  bool deterministic = false;
};

struct Node {
  Operation operation;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Sliding window = {};
  Attending attending = {};
};

struct Graph {
  std::vector<Tensor> tensors;
  /// In topological order.
  std::vector<Node> nodes;
};

}  // namespace opweave::cudnn
