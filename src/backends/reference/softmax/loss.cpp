#include <algorithm>

#include "backends/reference/softmax/ctc.hpp"
#include "backends/reference/softmax/softmax.hpp"
#include "backends/reference/tensor.hpp"
#include "ops/softmax/class_loss.hpp"

namespace opweave::reference {
namespace {

using Line = Eigen::ArrayXd;

void deliver(const Line& losses, Reduction reduction, double divisor, Tensor<double>& out) {
  if (reduction == Reduction::none) {
    out.values = losses;
  } else {
    out.values(0) = losses.sum() / (reduction == Reduction::mean ? divisor : 1);
  }
}

/// The gradient of each of `count` losses.
Line spread(const Tensor<double>& grad, Reduction reduction, double divisor, std::int64_t count) {
  if (reduction == Reduction::none) return grad.values;
  return Line::Constant(count, grad.values(0) / (reduction == Reduction::mean ? divisor : 1));
}

/// A call's checked targets, with the weights of their classes.
struct Targets {
  explicit Targets(const Real& call) : loss(class_loss_of(call.problem)) {
    const Tensor<double>& given = call.in[loss.weights];
    weights = given ? given.values : Line::Ones(loss.classes()).eval();
    if (loss.is_soft()) return;
    for (const double value : call.in[loss.targets].values) {
      if (value == static_cast<double>(loss.options.ignore_index)) {
        classes.emplace_back();
        continue;
      }
      // The largest i64 values round up to a double that is out of i64's range.
      const auto target = static_cast<std::int64_t>(std::min(value, 0x1p63 - 1024));
      if (target < 0 || target >= loss.classes()) loss.reject(target, std::ssize(classes));
      classes.emplace_back(target);
      total_weight += weights(target);
    }
  }

  ClassLoss loss;
  Line weights;
  /// Empty where a target is ignored.
  std::vector<std::optional<std::int64_t>> classes;
  double total_weight = 0;
};

/// What each log-probability of a line counts for, given the line's soft targets.
Line shares_of(const Targets& t, const Line& probabilities) {
  const double smoothing = t.loss.options.label_smoothing;
  return t.weights *
         (((1 - smoothing) * probabilities) + (smoothing / static_cast<double>(t.loss.classes())));
}

void soft_loss(Real& call, const Targets& t) {
  Line losses(t.loss.positions().product());
  std::int64_t i = 0;
  for_each_line(t.loss.x_shape, t.loss.class_axis(), [&](const auto& line) {
    losses(i++) =
        -(shares_of(t, call.in[1].values(line)) * log_softmax_of(call.in[0].values(line))).sum();
  });
  deliver(losses, t.loss.options.reduction, static_cast<double>(losses.size()), call.out[0]);
}

void soft_loss_backward(Real& call, const Targets& t) {
  const std::int64_t count = t.loss.positions().product();
  const Line grads =
      spread(call.in[0], t.loss.options.reduction, static_cast<double>(count), count);
  std::int64_t i = 0;
  for_each_line(t.loss.x_shape, t.loss.class_axis(), [&](const auto& line) {
    call.out[0].values(line) =
        log_softmax_gradient(-grads(i++) * shares_of(t, call.in[2].values(line)),
                             log_softmax_of(call.in[1].values(line)));
  });
}

template <bool kLogits>
void class_loss(Real& call) {
  const Targets t(call);
  if (t.loss.is_soft()) return soft_loss(call, t);
  const double smoothing = t.loss.options.label_smoothing;
  Line losses = Line::Zero(std::ssize(t.classes));
  std::int64_t i = 0;
  for_each_line(t.loss.x_shape, t.loss.class_axis(), [&](const auto& line) {
    if (const auto target = t.classes[i]) {
      const Line x = call.in[0].values(line);
      const Line terms = -t.weights * (kLogits ? log_softmax_of(x) : x);
      losses(i) =
          ((1 - smoothing) * terms(*target)) + (smoothing > 0 ? smoothing * terms.mean() : 0);
    }
    ++i;
  });
  deliver(losses, t.loss.options.reduction, t.total_weight, call.out[0]);
}

template <bool kLogits>
void class_loss_backward(Real& call) {
  const Targets t(call);
  if (t.loss.is_soft()) return soft_loss_backward(call, t);
  const double smoothing = t.loss.options.label_smoothing;
  const Line grads =
      spread(call.in[0], t.loss.options.reduction, t.total_weight, std::ssize(t.classes));
  std::int64_t i = 0;
  for_each_line(t.loss.x_shape, t.loss.class_axis(), [&](const auto& line) {
    Line grad = Line::Zero(t.weights.size());
    if (const auto target = t.classes[i]) {
      if (smoothing > 0)
        grad = -grads(i) * smoothing / static_cast<double>(grad.size()) * t.weights;
      grad(*target) -= grads(i) * (1 - smoothing) * t.weights(*target);
    }
    if constexpr (kLogits)
      grad = log_softmax_gradient(grad, log_softmax_of(call.in[1].values(line)));
    call.out[0].values(line) = grad;
    ++i;
  });
}

void mse_loss(Real& call) {
  const Line losses = (call.in[0].values - call.in[1].values).square();
  deliver(losses, call.options.as<MseLossOptions>().reduction, static_cast<double>(losses.size()),
          call.out[0]);
}

void mse_loss_backward(Real& call) {
  const Line difference = call.in[1].values - call.in[2].values;
  const std::int64_t count = difference.size();
  call.out[0].values = 2 * difference *
                       spread(call.in[0], call.options.as<MseLossOptions>().reduction,
                              static_cast<double>(count), count);
  call.out[1].values = -call.out[0].values;
}

}  // namespace

void add_loss_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("cross_entropy", class_loss<true>));
  kernels.push_back(kernel("cross_entropy_backward", class_loss_backward<true>));
  kernels.push_back(kernel("nll_loss", class_loss<false>));
  kernels.push_back(kernel("nll_loss_backward", class_loss_backward<false>));
  kernels.push_back(kernel("mse_loss", mse_loss));
  kernels.push_back(kernel("mse_loss_backward", mse_loss_backward));
  add_ctc_kernels(kernels);
}

}  // namespace opweave::reference
