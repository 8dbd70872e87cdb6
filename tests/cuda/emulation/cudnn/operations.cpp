#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "cuda/emulation/cudnn/execution.hpp"
#include "cuda/emulation/cudnn/library.hpp"
#include "cuda/emulation/gemm.hpp"
#include "cuda/emulation/threads.hpp"

#define OF(name) CUDNN_ATTR_OPERATION_##name

namespace opweave::emulation {
namespace {

using Attribute = Description::Attribute;
using Numbers = std::vector<std::int64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Of a function over `from`, along the axes that have size 1 in `to`.
template <class Function>
Values sum(const Shape& from, const Shape& to, const Function& function) {
  Values result(to);
  for_each_index(from, [&](const Dims& index) { result[index] += function(index); });
  return result;
}

/// Moves an index of the result to where a tap reads. Gives false in the padding.
bool slide(Dims& index, const Dims& tap, const Shape& input, const Numbers& stride,
           const Numbers& padding, const Numbers& dilation) {
  for (int i = 0; i < std::ssize(stride); ++i) {
    std::int64_t& at = index[i + 2];
    at = (at * stride[i]) - padding[i] + (tap[tap.size() - std::ssize(stride) + i] * dilation[i]);
    if (at < 0 || at >= input[i + 2]) return false;
  }
  return true;
}

/// `roles` are the source, the weights and the target, and `result` says which is computed.
void convolve(const Step& step, Attribute settings, std::array<Attribute, 3> roles, int result,
              Attribute alpha, Attribute beta) {
  const Description& c = step.operation.part(settings);
  const bool is_integer =
      step.operation.part(roles[0]).get<int>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_INT8;
  require(c.get<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
              c.get<int>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) ==
                  (is_integer ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT) &&
              step.operation.real(alpha, 1) == 1 && step.operation.real(beta, 0) == 0,
          "a convolution is not a plain cross-correlation in 32 bits");
  const Numbers stride = c.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Numbers padding = c.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Numbers dilation = c.list(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  std::vector<Values> v;
  v.reserve(roles.size());
  for (int i = 0; i < 3; ++i)
    v.push_back(i == result ? Values(step.shape(roles[i])) : step.read(roles[i]));
  const Shape& filter = v[1].shape;
  const std::int64_t filters_in_group = filter[0] / (v[0].shape[1] / filter[1]);
  const std::int64_t pixels = v[0].shape.from(2).product();
  const std::int64_t taps = filter.from(2).product();
  for_each_index(v[2].shape, [&](const Dims& target) {
    std::array<std::int64_t, 3> at = {0, target[1] * filter[1] * taps, v[2].position(target)};
    for_each_index(filter.from(2), [&](const Dims& tap) {
      Dims source = target;
      source[1] = target[1] / filters_in_group * filter[1];
      if (slide(source, tap, v[0].shape, stride, padding, dilation)) {
        at[0] = v[0].position(source);
        for (std::int64_t channel = 0; channel < filter[1]; ++channel) {
          const std::array<double*, 3> e = {&v[0].data[at[0] + (channel * pixels)],
                                            &v[1].data[at[1] + (channel * taps)],
                                            &v[2].data[at[2]]};
          *e[result] += *e[(result + 1) % 3] * *e[(result + 2) % 3];
        }
      }
      ++at[1];
    });
  });
  step.write(roles[result], v[result]);
}

double rectify(const Description& settings, double x) {
  const bool keeps_nan =
      cudnn().relu_keeps_nan &&
      settings.get<int>(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION) == CUDNN_PROPAGATE_NAN;
  return x > 0 || (keeps_nan && std::isnan(x)) ? x : 0;
}

double apply(const Description& settings, int mode, double x, double b, double t) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_CMP_LT: return x < b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GT: return x > b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND: return x != 0 && b != 0 ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    case CUDNN_POINTWISE_RELU_FWD: return rectify(settings, x);
    case CUDNN_POINTWISE_TANH_FWD: return std::tanh(x);
    case CUDNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + std::exp(-x));
    case CUDNN_POINTWISE_SWISH_FWD:
      return x / (1 + std::exp(-x * settings.real(CUDNN_ATTR_POINTWISE_SWISH_BETA, 1)));
    case CUDNN_POINTWISE_GELU_FWD: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD: return gelu_tanh(x);
    default: require(mode == CUDNN_POINTWISE_IDENTITY, "a pointwise mode is not emulated");
  }
  return x;
}

void pointwise(const Step& step) {
  const Description& o = step.operation;
  const Description& settings = o.part(OF(POINTWISE_PW_DESCRIPTOR));
  const int mode = settings.get<int>(CUDNN_ATTR_POINTWISE_MODE);
  require(o.real(OF(POINTWISE_ALPHA1), 1) == 1 && o.real(OF(POINTWISE_ALPHA2), 1) == 1,
          "a pointwise operation is scaled");
  const Shape shape = step.shape(OF(POINTWISE_YDESC));
  if (mode == CUDNN_POINTWISE_GEN_INDEX) {
    const auto axis = static_cast<int>(settings.get(CUDNN_ATTR_POINTWISE_AXIS));
    return step.write(OF(POINTWISE_YDESC),
                      generate(shape, [&](const Dims& i) { return static_cast<double>(i[axis]); }));
  }
  const auto operand = [&](Attribute name) {
    return o.has(name) ? step.read(name).broadcast_to(shape) : Values(shape);
  };
  Values x = operand(OF(POINTWISE_XDESC));
  const Values b = operand(OF(POINTWISE_BDESC));
  const Values t = operand(OF(POINTWISE_TDESC));
  for (std::size_t i = 0; i < x.data.size(); ++i)
    x.data[i] = apply(settings, mode, x.data[i], b.data[i], t.data[i]);
  step.write(OF(POINTWISE_YDESC), x);
}

void pool(const Step& step) {
  const Description& d = step.operation.part(OF(RESAMPLE_FWD_DESC));
  const auto whole = [&](Attribute name) {
    Numbers numbers;
    for (const auto [n, m] : d.list<cudnnFraction_t>(name)) numbers.push_back(n / m);
    return numbers;
  };
  const Shape window(whole(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS));
  const Numbers stride = whole(CUDNN_ATTR_RESAMPLE_STRIDES);
  const Numbers padding = whole(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS);
  const Numbers dilation(stride.size(), 1);
  const int mode = d.get<int>(CUDNN_ATTR_RESAMPLE_MODE);
  const bool keeps_nan = d.get<int>(CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION) == CUDNN_PROPAGATE_NAN;
  const double outside =
      d.get<int>(CUDNN_ATTR_RESAMPLE_PADDING_MODE) == CUDNN_ZERO_PAD ? 0 : -kInfinity;
  const Values x = step.read(OF(RESAMPLE_FWD_XDESC));
  const auto window_at = [&](const Dims& target) {
    double largest = -kInfinity;
    double total = 0;
    int count = 0;
    for_each_index(window, [&](const Dims& tap) {
      Dims source = target;
      const bool inside = slide(source, tap, x.shape, stride, padding, dilation);
      const double value = inside ? x[source] : outside;
      if (value > largest || (keeps_nan && std::isnan(value))) largest = value;
      total += value;
      count += inside || mode == CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING ? 1 : 0;
    });
    return mode == CUDNN_RESAMPLE_MAXPOOL ? largest : total / count;
  };
  step.write(OF(RESAMPLE_FWD_YDESC), generate(step.shape(OF(RESAMPLE_FWD_YDESC)), window_at));
}

/// Batch norm has statistics where it has parameters, and the others have them elsewhere.
Shape statistics_shape(int mode, const Shape& x, const Shape& scale) {
  Shape shape = scale;
  for (int i = 0; mode != CUDNN_BATCH_NORM && i < x.size(); ++i) shape[i] = x[i] / scale[i];
  return shape;
}

void normalize(const Step& step) {
  const int mode = step.operation.get<int>(OF(NORM_FWD_MODE));
  const Values x = step.read(OF(NORM_FWD_XDESC));
  const Values scale = step.read(OF(NORM_FWD_SCALE_DESC));
  const bool has_bias = step.operation.has(OF(NORM_FWD_BIAS_DESC));
  const Values bias = has_bias ? step.read(OF(NORM_FWD_BIAS_DESC)) : Values(scale.shape);
  const double epsilon = step.read(OF(NORM_FWD_EPSILON_DESC)).data[0];
  const Shape shape = statistics_shape(mode, x.shape, scale.shape);
  const double n = static_cast<double>(x.shape.product()) / static_cast<double>(shape.product());
  using I = const Dims&;
  const Values mean =
      sum(x.shape, shape, [&](I i) { return mode == CUDNN_RMS_NORM ? 0 : x[i] / n; });
  const Values variance = sum(x.shape, shape, [&](I i) { return std::pow(x[i] - mean[i], 2) / n; });
  const Values rstd = generate(shape, [&](I i) { return 1 / std::sqrt(variance[i] + epsilon); });
  step.write(OF(NORM_FWD_YDESC), generate(x.shape, [&](I i) {
               return ((x[i] - mean[i]) * rstd[i] * scale[i]) + bias[i];
             }));
  step.write(OF(NORM_FWD_MEAN_DESC), mean);
  step.write(OF(NORM_FWD_INV_VARIANCE_DESC), rstd);
  if (!step.operation.has(OF(NORM_FWD_OUTPUT_RUNNING_MEAN_DESC))) return;

  const double share = step.read(OF(NORM_FWD_EXP_AVG_FACTOR_DESC)).data[0];
  const auto update = [&](Attribute from, Attribute to, const Values& batch, double factor) {
    const Values old = step.read(from);
    step.write(to, generate(shape, [&](I i) {
                 return ((1 - share) * old[i]) + (share * factor * batch[i]);
               }));
  };
  update(OF(NORM_FWD_INPUT_RUNNING_MEAN_DESC), OF(NORM_FWD_OUTPUT_RUNNING_MEAN_DESC), mean, 1);
  update(OF(NORM_FWD_INPUT_RUNNING_VAR_DESC), OF(NORM_FWD_OUTPUT_RUNNING_VAR_DESC), variance,
         n / (n - 1));
}

void normalize_backward(const Step& step) {
  const bool is_rms = step.operation.get<int>(OF(NORM_BWD_MODE)) == CUDNN_RMS_NORM;
  const Values x = step.read(OF(NORM_BWD_XDESC));
  const Values grad = step.read(OF(NORM_BWD_DYDESC));
  const Values scale = step.read(OF(NORM_BWD_SCALE_DESC));
  const Values rstd = step.read(OF(NORM_BWD_INV_VARIANCE_DESC));
  const Values mean = is_rms ? Values(rstd.shape) : step.read(OF(NORM_BWD_MEAN_DESC));
  const double n = static_cast<double>(x.data.size()) / static_cast<double>(rstd.data.size());
  using I = const Dims&;
  const auto unit = [&](I i) { return (x[i] - mean[i]) * rstd[i]; };
  const auto scaled = [&](I i) { return grad[i] * scale[i]; };
  const Values shift = sum(x.shape, rstd.shape, [&](I i) { return is_rms ? 0 : scaled(i) / n; });
  const Values slope = sum(x.shape, rstd.shape, [&](I i) { return scaled(i) * unit(i) / n; });
  step.write(OF(NORM_BWD_DXDESC), generate(x.shape, [&](I i) {
               return rstd[i] * (scaled(i) - shift[i] - (unit(i) * slope[i]));
             }));
  step.write(OF(NORM_BWD_DSCALE_DESC),
             sum(x.shape, scale.shape, [&](I i) { return grad[i] * unit(i); }));
  step.write(OF(NORM_BWD_DBIAS_DESC), sum(x.shape, scale.shape, [&](I i) { return grad[i]; }));
}

}  // namespace

void run_operation(const Step& step) {
  const Description& o = step.operation;
  if (o.has(OF(CONVOLUTION_FORWARD_X))) {
    return convolve(
        step, OF(CONVOLUTION_FORWARD_CONV_DESC),
        {OF(CONVOLUTION_FORWARD_X), OF(CONVOLUTION_FORWARD_W), OF(CONVOLUTION_FORWARD_Y)}, 2,
        OF(CONVOLUTION_FORWARD_ALPHA), OF(CONVOLUTION_FORWARD_BETA));
  }
  if (o.has(OF(CONVOLUTION_BWD_DATA_DX))) {
    return convolve(
        step, OF(CONVOLUTION_BWD_DATA_CONV_DESC),
        {OF(CONVOLUTION_BWD_DATA_DX), OF(CONVOLUTION_BWD_DATA_W), OF(CONVOLUTION_BWD_DATA_DY)}, 0,
        OF(CONVOLUTION_BWD_DATA_ALPHA), OF(CONVOLUTION_BWD_DATA_BETA));
  }
  if (o.has(OF(CONVOLUTION_BWD_FILTER_DW))) {
    return convolve(step, OF(CONVOLUTION_BWD_FILTER_CONV_DESC),
                    {OF(CONVOLUTION_BWD_FILTER_X), OF(CONVOLUTION_BWD_FILTER_DW),
                     OF(CONVOLUTION_BWD_FILTER_DY)},
                    1, OF(CONVOLUTION_BWD_FILTER_ALPHA), OF(CONVOLUTION_BWD_FILTER_BETA));
  }
  if (o.has(OF(POINTWISE_XDESC))) return pointwise(step);
  if (o.has(OF(RESAMPLE_FWD_XDESC))) return pool(step);
  if (o.has(OF(NORM_FWD_XDESC))) return normalize(step);
  if (o.has(OF(NORM_BWD_XDESC))) return normalize_backward(step);
  require(run_attention_operation(step), "a cuDNN operation is not emulated");
}

}  // namespace opweave::emulation
