#pragma once

#include <string_view>

#include "opweave/extend/problem.hpp"

namespace opweave {

/// What a call of any norm but lrn asks for, forward or backward.
struct Normalization {
  enum class Kind : std::uint8_t { batch, batch_training, layer, rms, group, instance };

  /// Positions among the operator's inputs, or -1 for one that the call lacks.
  struct Inputs {
    int grad, x, scale, bias;
    /// The statistics: given by the caller, running, or saved by the forward pass.
    int mean, variance, rstd;
    /// What is added to x before it is normalized.
    int residual;
  };

  /// The output that has `x + residual`, if the operator takes a residual.
  static constexpr int kSum = 1;

  Kind kind = {};
  Inputs inputs = {};
  double epsilon = 0;
  /// The first axis of x that the parameters lie along.
  int axis = 1;
  Shape parameters = {};
  Spec statistics = {};

  bool is_backward() const { return inputs.grad >= 0; }
  bool adds_residual() const { return inputs.residual >= 0; }
  /// Whether an input is a statistic that the forward operator saved.
  bool is_saved(int i) const { return inputs.rstd >= 0 && (i == inputs.rstd || i == inputs.mean); }
  bool spans_batch() const { return kind == Kind::batch || kind == Kind::batch_training; }
  bool spans_last_axes() const { return kind == Kind::layer || kind == Kind::rms; }
};

/// Checks x and the options.
Normalization normalization_of(const Problem& problem);

/// The forward operators, in the order of Kind. Each has a "<name>_backward".
inline constexpr std::string_view kNormNames[] = {
    "batch_norm", "batch_norm_training", "layer_norm", "rms_norm", "group_norm", "instance_norm"};
/// The operators that add a residual first. They have no backward operators of their own.
inline constexpr std::string_view kAddNormNames[] = {"add_layer_norm", "add_rms_norm"};

}  // namespace opweave
