#include "opweave/ops/norm.hpp"

#include <algorithm>
#include <cmath>

#include "backends/reference/tensor.hpp"
#include "ops/norm/normalization.hpp"

namespace opweave::reference {
namespace {

using Values = Eigen::ArrayXd;
using Kind = Normalization::Kind;

/// The elements of x, divided into sets that share a statistic or a parameter.
struct Sets {
  std::int64_t count;
  /// The set of each element.
  std::vector<std::int64_t> of = {};

  double size() const { return static_cast<double>(of.size()) / static_cast<double>(count); }

  Values sum(const Values& values) const {
    Values sums = Values::Zero(count);
    for (std::int64_t i = 0; i < values.size(); ++i) sums(of[i]) += values(i);
    return sums;
  }
  Values mean(const Values& values) const { return sum(values) / size(); }

  /// Each set's value, for each of its elements.
  Values spread(const Values& values) const { return values(of); }
};

/// Deals the elements to `count` sets in turn, `run` consecutive elements at a time.
Sets deal(std::int64_t elements, std::int64_t count, std::int64_t run) {
  Sets sets{count};
  for (std::int64_t i = 0; i < elements; ++i) sets.of.push_back(i / run % count);
  return sets;
}

struct Norm : Normalization {
  explicit Norm(const Real& call)
      : Normalization(normalization_of(call.problem)), x(call.in[inputs.x].values) {
    if (adds_residual()) {
      const DType dtype = call.problem.result().dtype;
      x = (x + call.in[inputs.residual].values).unaryExpr([&](double sum) {
        return static_cast<double>(converted(sum, dtype));
      });
    }
    const std::int64_t run = call.in[inputs.x].shape.from(axis + parameters.size()).product();
    by_parameter = deal(x.size(), parameters.product(), run);
    const std::int64_t count = statistics.shape.product();
    by_statistic = spans_batch()
                       ? by_parameter
                       : deal(x.size(), count, x.size() / std::max<std::int64_t>(count, 1));
    const auto parameter = [&](int input, double otherwise) -> Values {
      if (input < 0) return Values::Constant(x.size(), otherwise);
      return by_parameter.spread(call.in[input].values);
    };
    scale = parameter(inputs.scale, 1);
    bias = parameter(inputs.bias, 0);
  }

  Values rstd_of(const Values& variance) const {
    return variance.unaryExpr([&](double value) { return 1 / std::sqrt(value + epsilon); });
  }

  Values x, scale, bias;
  Sets by_parameter{}, by_statistic{};
};

void update_running(Real& call, const Sets& channels, const Values& mean, const Values& variance) {
  const double momentum = call.options.as<BatchNormTrainingOptions>().momentum;
  const auto update = [&](int i, const Values& batch) {
    if (!call.in[i]) return;
    call.out[i].values = call.in[i].values;
    if (!channels.of.empty())
      call.out[i].values = (1 - momentum) * call.in[i].values + momentum * batch;
  };
  update(1, mean);
  update(2, variance * channels.size() / (channels.size() - 1));
}

void forward(Real& call) {
  const Norm n(call);
  const Sets& sets = n.by_statistic;
  const bool given = n.kind == Kind::batch;
  Values mean = Values::Zero(sets.count);
  if (given) {
    mean = call.in[n.inputs.mean].values;
  } else if (n.kind != Kind::rms && n.x.size() > 0) {
    mean = sets.mean(n.x);
  }
  const Values deviation = n.x - sets.spread(mean);
  const Values variance = given ? call.in[n.inputs.variance].values : sets.mean(deviation.square());
  const Values rstd = n.rstd_of(variance);
  call.out[0].values = deviation * sets.spread(rstd) * n.scale + n.bias;
  if (given) return;
  if (n.adds_residual()) call.out[Normalization::kSum].values = n.x;
  call.out.back().values = rstd;
  if (n.kind != Kind::rms) call.out[call.out.size() - 2].values = mean;
  if (n.kind == Kind::batch_training) update_running(call, sets, mean, variance);
}

void backward(Real& call) {
  const Norm n(call);
  const Sets& sets = n.by_statistic;
  const bool given = n.kind == Kind::batch;
  const bool centered = !given && n.kind != Kind::rms;
  const auto mean_of = [&](const Values& values) { return sets.spread(sets.mean(values)); };
  const Values& grad = call.in[0].values;
  const Values rstd = sets.spread(given ? n.rstd_of(call.in[n.inputs.variance].values)
                                        : call.in[n.inputs.rstd].values);
  Values deviation = n.x;
  if (n.inputs.mean >= 0) deviation -= sets.spread(call.in[n.inputs.mean].values);
  // The saved mean was rounded, so take off what is left of the true one.
  if (centered) deviation -= mean_of(deviation);
  const Values normal = deviation * rstd;

  const Values grad_normal = grad * n.scale;
  Values slope = grad_normal;
  if (centered) slope -= mean_of(grad_normal);
  if (!given) slope -= normal * mean_of(grad_normal * normal);
  call.out[0].values = slope * rstd;
  call.out[1].values = n.by_parameter.sum(grad * normal);
  if (n.kind != Kind::rms) call.out[2].values = n.by_parameter.sum(grad);
}

/// Calls `visit(i, j)` for each position i of x and each position j in its window.
template <class Visit>
void for_each_neighbour(const Shape& shape, std::int64_t size, const Visit& visit) {
  const std::int64_t plane = shape.from(2).product();
  for (std::int64_t i = 0; i < shape.product(); ++i) {
    const std::int64_t channel = i / plane % shape[1];
    const std::int64_t last = std::min((size - 1) / 2, shape[1] - 1 - channel);
    for (std::int64_t step = -std::min(size / 2, channel); step <= last; ++step) {
      visit(i, i + (step * plane));
    }
  }
}

void lrn(Real& call) {
  const auto& o = call.options.as<LrnOptions>();
  const Shape& shape = call.in.back().shape;
  const Values& x = call.in.back().values;
  const double weight = o.alpha / static_cast<double>(o.size);
  Values base = Values::Constant(x.size(), o.k);
  for_each_neighbour(shape, o.size, [&](auto i, auto j) { base(i) += weight * x(j) * x(j); });
  // Forward, this is the result. Backward, the first input is the gradient, and this is the term of
  // x's gradient that comes through the numerator.
  const Values direct =
      call.in[0].values / base.unaryExpr([&](double value) { return std::pow(value, o.beta); });
  Values& result = call.out[0].values;
  result = direct;
  if (call.in.size() == 1) return;
  for_each_neighbour(shape, o.size, [&](auto i, auto j) {
    result(j) -= direct(i) * x(i) / base(i) * o.beta * 2 * weight * x(j);
  });
}

}  // namespace

void add_norm_kernels(std::vector<Kernel>& kernels) {
  for (const std::string_view op : kNormNames) {
    kernels.push_back(kernel(text(op), forward));
    kernels.push_back(kernel(text(op, "_backward"), backward));
  }
  for (const std::string_view op : kAddNormNames) kernels.push_back(kernel(text(op), forward));
  for (const char* op : {"lrn", "lrn_backward"}) kernels.push_back(kernel(op, lrn));
}

}  // namespace opweave::reference
