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

struct CtcLossOptions {
  /// `none` gives a loss for each sequence. `mean` first divides each by its target's length, or by
  /// 1 if that is 0.
  Reduction reduction = Reduction::mean;
  /// The class that stands for no label.
  std::int64_t blank = 0;
  /// A sequence whose loss is infinite gets a loss and a gradient of zero.
  bool zero_infinity = false;
};

/// Connectionist temporal classification: minus the log of the summed probabilities of all
/// alignments of a sequence with its target. That is infinite if there is no alignment.
///
/// `x` is [T, N, C] and holds log-probabilities, and `targets` is [N, S]. `lengths`, from 0 to T,
/// and `target_lengths`, from 0 to S, are [N], and are T and S if left out. All three are i32 or
/// i64. What lies past a length is ignored. A length out of range, or a label that is not a class,
/// is an error, which a GPU reports later.
Array ctc_loss(const Array& x, const Array& targets, const Array& lengths = {},
               const Array& target_lengths = {}, const CtcLossOptions& options = {},
               const Output& out = {});
/// The gradient for `x` itself, without the term `exp(x)` that PyTorch adds and that the backward
/// of log_softmax cancels. It is zero past a sequence's end, and before that NaN if the sequence's
/// loss is not finite.
Array ctc_loss_backward(const Array& grad, const Array& x, const Array& targets,
                        const Array& lengths = {}, const Array& target_lengths = {},
                        const CtcLossOptions& options = {}, const Output& out = {});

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
