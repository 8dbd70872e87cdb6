#include <algorithm>
#include <cmath>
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
  // On an H100, some engines give a wrong gradient for such a layer.
  require(result != 1 || padding == c.list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
          "the weights' gradient has asymmetric padding");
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
  require(run_attention_operation(step), "a cuDNN operation is not emulated");
}

}  // namespace opweave::emulation
