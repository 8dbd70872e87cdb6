#pragma once

#include <optional>

#include "opweave/elementwise.hpp"
#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Normalization: `(x - mean) * rstd * scale + bias`, where `rstd` is
/// `1 / sqrt(variance + epsilon)`. The operators differ in which elements share their statistics.
///
/// Parameters and running statistics have `x`'s dtype or, if that is a half type, f32. Saved
/// statistics are f32, or f64 for f64. They are accurate however far the data is from zero. A NaN
/// or an infinity turns every result that shares its mean into NaN. Without elements, `mean` is 0
/// and `rstd` is NaN.
namespace opweave {

/// One T for the result and for each statistic that the backward operator takes.
template <class T>
struct Normalized {
  T result = {};
  T mean = {};
  T rstd = {};
};

/// One T for each gradient of a norm. Skip the ones that are not needed. A parameter's gradient
/// has that parameter's dtype, which is all that a backward operator takes from `bias`. An absent
/// `bias` counts as having `scale`'s dtype, and an absent `scale` as having `x`'s.
template <class T>
struct NormGradients {
  T x = {};
  T scale = {};
  T bias = {};
};

struct BatchNormOptions {
  double epsilon = 1e-5;
};

/// Normalizes with given statistics. `x` is [N, C, ...] and the others are [C].
Array batch_norm(const Array& x, const Array& mean, const Array& variance, const Array& scale = {},
                 const Array& bias = {}, const BatchNormOptions& options = {},
                 const Output& out = {}, const Epilogue& epilogue = {});

/// The statistics are constants, and have no gradients.
NormGradients<Array> batch_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                         const Array& variance, const Array& scale = {},
                                         const Array& bias = {},
                                         const BatchNormOptions& options = {},
                                         const NormGradients<Output>& out = {});

struct BatchNormTrainingOptions {
  double epsilon = 1e-5;
  /// The batch's weight in the new running statistics. Changing it builds no new plan.
  double momentum = 0.1;
};

/// Normalizes each channel of `x` [N, C, ...] with the batch's own statistics. The running ones, if
/// given, become `(1 - momentum) * running + momentum * batch` in place. The running variance takes
/// the unbiased estimate, so one element per channel is an error. An empty batch changes neither.
Array batch_norm_training(const Array& x, const Array& running_mean = {},
                          const Array& running_variance = {}, const Array& scale = {},
                          const Array& bias = {}, const BatchNormTrainingOptions& options = {},
                          const Output& out = {}, const Epilogue& epilogue = {});

template <class T>
struct NormalizedBatch {
  T result = {};
  /// The running statistics overwrite their inputs unless they have another destination.
  T running_mean = {};
  T running_variance = {};
  T mean = {};
  T rstd = {};
};

/// `mean` and `rstd` are [C].
NormalizedBatch<Array> batch_norm_training_saving(const Array& x, const Array& running_mean = {},
                                                  const Array& running_variance = {},
                                                  const Array& scale = {}, const Array& bias = {},
                                                  const BatchNormTrainingOptions& options = {},
                                                  const NormalizedBatch<Output>& out = {},
                                                  const Epilogue& epilogue = {});

NormGradients<Array> batch_norm_training_backward(const Array& grad, const Array& x,
                                                  const Array& mean, const Array& rstd,
                                                  const Array& scale = {}, const Array& bias = {},
                                                  const NormGradients<Output>& out = {});

struct LayerNormOptions {
  /// The first normalized axis.
  std::int64_t axis = -1;
  double epsilon = 1e-5;
};

/// Normalizes over the axes from `axis` on. `scale` and `bias` have the shape of those axes.
Array layer_norm(const Array& x, const Array& scale = {}, const Array& bias = {},
                 const LayerNormOptions& options = {}, const Output& out = {},
                 const Epilogue& epilogue = {});

/// `mean` and `rstd` have `x`'s shape, with 1 for each normalized axis.
Normalized<Array> layer_norm_saving(const Array& x, const Array& scale = {}, const Array& bias = {},
                                    const LayerNormOptions& options = {},
                                    const Normalized<Output>& out = {},
                                    const Epilogue& epilogue = {});

NormGradients<Array> layer_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                         const Array& rstd, const Array& scale = {},
                                         const Array& bias = {},
                                         const LayerNormOptions& options = {},
                                         const NormGradients<Output>& out = {});

struct RmsNormOptions {
  std::int64_t axis = -1;
  /// If not given, the machine epsilon of f32, or of f64 for f64.
  std::optional<double> epsilon = {};
};

/// `x / sqrt(mean(x * x) + epsilon) * scale` over the axes from `axis` on. An infinity gives NaN in
/// its own place and 0 in the others.
Array rms_norm(const Array& x, const Array& scale = {}, const RmsNormOptions& options = {},
               const Output& out = {}, const Epilogue& epilogue = {});

template <class T>
struct RmsNormalized {
  T result = {};
  T rstd = {};
};

RmsNormalized<Array> rms_norm_saving(const Array& x, const Array& scale = {},
                                     const RmsNormOptions& options = {},
                                     const RmsNormalized<Output>& out = {},
                                     const Epilogue& epilogue = {});

template <class T>
struct RmsNormGradients {
  T x = {};
  T scale = {};
};

RmsNormGradients<Array> rms_norm_backward(const Array& grad, const Array& x, const Array& rstd,
                                          const Array& scale = {},
                                          const RmsNormOptions& options = {},
                                          const RmsNormGradients<Output>& out = {});

struct GroupNormOptions {
  /// A divisor of the number of channels.
  std::int64_t groups = 1;
  double epsilon = 1e-5;
};

/// Normalizes each group of consecutive channels in each image of `x` [N, C, ...]. `scale` and
/// `bias` are [C].
Array group_norm(const Array& x, const Array& scale = {}, const Array& bias = {},
                 const GroupNormOptions& options = {}, const Output& out = {},
                 const Epilogue& epilogue = {});

/// `mean` and `rstd` are [N, groups].
Normalized<Array> group_norm_saving(const Array& x, const Array& scale = {}, const Array& bias = {},
                                    const GroupNormOptions& options = {},
                                    const Normalized<Output>& out = {},
                                    const Epilogue& epilogue = {});

NormGradients<Array> group_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                         const Array& rstd, const Array& scale = {},
                                         const Array& bias = {},
                                         const GroupNormOptions& options = {},
                                         const NormGradients<Output>& out = {});

struct InstanceNormOptions {
  double epsilon = 1e-5;
};

/// `group_norm` with a group for each channel. `x` has at least one spatial axis.
Array instance_norm(const Array& x, const Array& scale = {}, const Array& bias = {},
                    const InstanceNormOptions& options = {}, const Output& out = {},
                    const Epilogue& epilogue = {});

Normalized<Array> instance_norm_saving(const Array& x, const Array& scale = {},
                                       const Array& bias = {},
                                       const InstanceNormOptions& options = {},
                                       const Normalized<Output>& out = {},
                                       const Epilogue& epilogue = {});

NormGradients<Array> instance_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                            const Array& rstd, const Array& scale = {},
                                            const Array& bias = {},
                                            const NormGradients<Output>& out = {});

struct LrnOptions {
  /// The window of channel `c` is from `c - size / 2` to `c + (size - 1) / 2`.
  std::int64_t size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

/// Local response normalization of `x` [N, C, ...]: `x / (k + alpha / size * s) ^ beta`, where `s`
/// is the sum of squares over a window of channels.
Array lrn(const Array& x, const LrnOptions& options = {}, const Output& out = {});

Array lrn_backward(const Array& grad, const Array& x, const LrnOptions& options = {},
                   const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
