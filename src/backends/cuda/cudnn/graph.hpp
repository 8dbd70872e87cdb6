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

  bool operator==(const Tensor&) const = default;
};

/// The comment on each operation lists its inputs and, after the semicolon, its outputs. Those with
/// a question mark may be kAbsent. A backward operation outputs the gradients of what it lists.
enum class Operation : std::uint8_t {
  conv,                   ///< source, weights; target
  conv_source_gradient,   ///< target, weights; source
  conv_weights_gradient,  ///< target, source; weights
  identity,               ///< x; result
  add,                    ///< a, b; result
  mul,                    ///< a, b; result
  less,                   ///< a, b; result
  select,                 ///< if_true, if_false, condition; result
  max_pool,               ///< x; result
  avg_pool,               ///< x; result
  avg_pool_with_padding,  ///< x; result
  layer_norm,             ///< x, scale, bias, epsilon; result, mean?, rstd?
  layer_norm_backward,    ///< grad, x, scale, mean, rstd; x, scale, bias
  rms_norm,               ///< x, scale, epsilon; result, rstd?
  rms_norm_backward,      ///< grad, x, scale, rstd; x, scale
  /// x, scale, bias, epsilon, running mean?, running variance?, momentum?;
  /// result, mean, rstd, running mean?, running variance?
  batch_norm,
  batch_norm_backward,  ///< grad, x, scale, mean, rstd; x, scale, bias
  attention,            ///< query, key, value, scale; result, log_sum_exp?
  attention_backward,   ///< query, key, value, result, grad, log_sum_exp, scale; query, key, value
};

/// The sliding window of a convolution or a pool, with a value for each spatial axis.
struct Sliding {
  Numbers kernel;
  Numbers stride;
  Numbers dilation;
  Numbers padding;
  Numbers padding_end;

  bool operator==(const Sliding&) const = default;
};

struct Node {
  Operation operation;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Sliding window = {};

  bool operator==(const Node&) const = default;
};

struct Graph {
  std::vector<Tensor> tensors;
  /// In topological order.
  std::vector<Node> nodes;
  /// Whether attention's gradient must give the same bits on every run. cuDNN builds a different
  /// graph for that.
  bool deterministic = false;

  bool operator==(const Graph&) const = default;
};

}  // namespace opweave::cudnn
