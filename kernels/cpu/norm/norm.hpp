#pragma once

#include "kernels/cpu/elementwise/tile_program.hpp"
#include "kernels/cpu/norm/operands.hpp"

namespace opweave::kernels::norms {

/// Any norm, over dense [repeats][images][slabs][length][inner] data. A line is all the elements
/// that differ only in `repeats` and `length`, and a position is an index along `length`. A slab is
/// a block of `inner` interleaved lines. In an image, line `slab * inner + i` is a channel.
struct Norm {
  enum class Statistics : std::uint8_t { given, mean_and_variance, mean_square };

  std::int64_t repeats = 1;
  std::int64_t images = 1;
  std::int64_t slabs = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  /// An image's lines from this one on are padding.
  std::int64_t channels = 1;
  /// This many consecutive channels share their statistics, which are [images][channels / group].
  std::int64_t group = 1;

  Statistics statistics = Statistics::mean_and_variance;
  double epsilon = 0;
  /// Parameters are [length] instead of [channels].
  bool parameters_by_position = false;
  /// Whether any parameter, or given or running statistic, is of a half type.
  bool has_half_parameters = false;
  /// Whether it writes running statistics or the gradient of a parameter.
  bool has_totals = false;
  int threads = 1;

  std::int64_t parameter_count() const { return parameters_by_position ? length : channels; }
};

/// Any but `x` may be absent. `grad` is there in a backward pass.
struct Inputs {
  Source grad, x, scale, bias;
  /// The given or the running statistics. In a backward pass, `mean` may be the one that the
  /// forward pass saved.
  Source mean, variance;
  const float* rstd;
};

/// Any may be skipped. `result` may be `x`, and a running statistic may be its input.
struct Results {
  Destination result, running_mean, running_variance;
  float* mean;
  float* rstd;
  /// For `result`, seen as one row in the order of its memory.
  BoundTileProgram epilogue;
};

/// Any may be skipped. `x` may be either input of its shape.
struct Gradients {
  Destination x, scale, bias;
};

std::int64_t workspace_bytes(const Norm& norm);

void forward(const Norm& norm, const Inputs& in, const Results& out, double momentum,
             void* workspace);
void backward(const Norm& norm, const Inputs& in, const Gradients& out, void* workspace);

}  // namespace opweave::kernels::norms
