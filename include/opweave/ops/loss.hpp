#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Losses. Those over classes take scores `x` [N, C, ...] or [C], i32 or i64 `targets` of that
/// shape without the C axis, and optional `weights` [C], which may be f32 when `x` is a half type.
/// A target that is neither a class nor `ignore_index` is an error, which a GPU reports later.
namespace opweave {

/// `none` gives a loss for each target. The others give one value, with no axes.
enum class Reduction : std::uint8_t { none, mean, sum };
std::span<const std::string_view> choices(Reduction);

struct CrossEntropyOptions {
  /// `mean` divides by the summed weights of the targets that are not ignored, and is NaN if all
  /// are.
  Reduction reduction = Reduction::mean;
  /// A target with this value has no loss.
  std::int64_t ignore_index = -100;
  /// From 0 to 1: the part of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// `-weights[target] * log_softmax(x)[target]`, for logits `x`.
///
/// The targets may also be *soft*: a probability for each class, in the shape of `x`, and in its
/// dtype or f32 beside a half type. The loss is then `-sum(weights * targets * log_softmax(x))`
/// over the classes. `ignore_index` does not apply, `mean` divides by the number of losses, and
/// the targets get no gradient.
Array cross_entropy(const Array& x, const Array& targets, const Array& weights = {},
                    const CrossEntropyOptions& options = {}, const Output& out = {});
Array cross_entropy_backward(const Array& grad, const Array& x, const Array& targets,
                             const Array& weights = {}, const CrossEntropyOptions& options = {},
                             const Output& out = {});

struct NllLossOptions {
  Reduction reduction = Reduction::mean;
  std::int64_t ignore_index = -100;
};

/// `-weights[target] * x[target]`, for log-probabilities `x`. The options are as for cross_entropy.
Array nll_loss(const Array& x, const Array& targets, const Array& weights = {},
               const NllLossOptions& options = {}, const Output& out = {});

Array nll_loss_backward(const Array& grad, const Array& targets, const Array& weights,
                        const Shape& x_shape, const NllLossOptions& options = {},
                        const Output& out = {});

struct MseLossOptions {
  Reduction reduction = Reduction::mean;
};

/// `(x - targets)^2`, for operands of one shape and dtype.
Array mse_loss(const Array& x, const Array& targets, const MseLossOptions& options = {},
               const Output& out = {});

template <class T>
struct MseGradients {
  T x = {};
  T targets = {};
};

MseGradients<Array> mse_loss_backward(const Array& grad, const Array& x, const Array& targets,
                                      const MseLossOptions& options = {},
                                      const MseGradients<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
