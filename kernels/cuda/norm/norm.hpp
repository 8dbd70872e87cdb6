#pragma once

#include "kernels/cuda/norm/operands.hpp"

namespace opweave::kernels::cuda::norms {

/// The last step of a forward norm: one of the functors with one input that are shorthands of an
/// epilogue (see functors::kIsShorthand).
struct Activation {
  static constexpr int kNone = -1;

  int functor = kNone;
  /// For `clamp`.
  double bounds[2] = {};
};

/// Any norm, over dense [repeats][slabs][length][inner] data. Either `repeats` or `inner` is 1. A
/// *line* is all the elements that differ only along `repeats` and `length`, and has the number
/// `slab * inner + i`. A *set* is the elements that share a mean and a variance: one or more lines.
struct Norm {
  enum class Statistics : std::uint8_t { given, mean_and_variance, mean_square };

  std::int64_t repeats = 1;
  std::int64_t slabs = 1;
  Divisor length = {};
  Divisor inner = {};
  /// The number of consecutive lines that form a set.
  Divisor lines_per_set = {};
  std::int64_t sets = 0;
  /// Consecutive groups of this many lines belong to consecutive channels, cyclically.
  Divisor lines_per_channel = {};
  Divisor channels = {};
  /// If true, as in layer norm, the scale and bias are [length] and not [channels], and each line
  /// is a set.
  bool parameters_by_position = false;

  Statistics statistics = Statistics::mean_and_variance;
  double epsilon = 0;
  bool backward = false;
  /// Whether it writes running statistics or the gradient of a parameter.
  bool has_totals = false;
  int multiprocessors = 1;
  Activation activation = {};

  OW_HOST_DEVICE bool is_given() const { return statistics == Statistics::given; }
  OW_HOST_DEVICE bool is_centered() const { return statistics == Statistics::mean_and_variance; }
  OW_HOST_DEVICE std::int64_t lines() const { return slabs * inner.value(); }
  OW_HOST_DEVICE std::int64_t set_size() const {
    return lines_per_set.value() * repeats * length.value();
  }
  OW_HOST_DEVICE std::int64_t set_of(std::int64_t line) const {
    lines_per_set.split(line);
    return line;
  }
  OW_HOST_DEVICE std::int64_t channel_of(std::int64_t line) const {
    lines_per_channel.split(line);
    return channels.split(line);
  }
};

/// Any but `x` may be absent.
struct Inputs {
  Source grad, x, scale, bias;
  /// The statistics: given for inference, running for training, or saved for the backward pass.
  Source mean, variance, rstd;
  double momentum;
  /// Is added to `x` before all else, and the sum is rounded to the type of `x`. Only for a norm
  /// that `fits_in_registers`.
  Source residual = {};
  /// Is added to the normalized data, before the activation.
  Source addend = {};
};

/// Any output may be skipped. A running statistic may overwrite its input.
struct Outputs {
  /// The normalized data or the gradient for `x`. It may overwrite any input of its shape.
  Destination result = {};
  Destination running_mean = {};
  Destination running_variance = {};
  Destination mean = {};
  Destination rstd = {};
  Destination grad_scale = {};
  Destination grad_bias = {};
  /// `x + residual`. It may overwrite either.
  Destination sum = {};
};

/// Whether the norm is one pass, in which a team of threads holds each set in its registers.
bool fits_in_registers(const Norm& norm);

std::int64_t workspace_bytes(const Norm& norm);

void run(const Norm& norm, const Inputs& in, const Outputs& out, void* workspace,
         StreamHandle stream);

}  // namespace opweave::kernels::cuda::norms
