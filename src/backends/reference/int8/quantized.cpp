// Integer results must equal the fast kernels' exactly, so each step on real numbers rounds to f32
// as theirs does.

#include "ops/int8/quantized.hpp"

#include <algorithm>
#include <cmath>

#include "backends/reference/elementwise/program.hpp"
#include "backends/reference/sums.hpp"

namespace opweave::reference {
namespace {

using Part = QuantizedOperands::Part;
constexpr int kAbsent = QuantizedOperands::kAbsent;

float f32(double value) { return static_cast<float>(value); }

/// An operator's parameters, each in a shape that broadcasts to the values that it belongs to.
class Parameters {
 public:
  explicit Parameters(Real& call) : call_(call) {}

  float at(int input, const Dims& index) const {
    return input == kAbsent ? 0 : f32(call_.in[input][index]);
  }

  float real(double value, const Part& part, const Dims& index) const {
    return (f32(value) - at(part.zero_point, index)) * at(part.scale, index);
  }

  /// Rounds, shifts and saturates `quotient`, a real number that is already divided by its scale.
  float quantized(float quotient, const Part& part, const Dims& index) const {
    const float lowest = call_.problem.input(part.zero_point).dtype() == DType::u8 ? 0 : -128;
    return std::clamp(std::nearbyint(quotient) + at(part.zero_point, index), lowest, lowest + 255);
  }

  /// The epilogue, and then the result's quantization if it has one.
  void apply_epilogue_and_quantize(const Part& out, bool by_reciprocal) const {
    Tensor<double>& y = call_.out[0];
    if (call_.problem.op->quantizes) apply_epilogue(call_);
    if (out.scale == kAbsent) return;
    for_each_index(y.shape, [&](const Dims& index) {
      const float scale = at(out.scale, index);
      const float value = f32(y[index]);
      y[index] = quantized(by_reciprocal ? value * (1 / scale) : value / scale, out, index);
    });
  }

 private:
  Real& call_;
};

/// Reshapes a parameter for broadcasting: to a scalar if it has one element, and otherwise to
/// `rank` axes with its values along `axis`.
void align(Real& call, int input, int axis = 0, int rank = 0) {
  if (input == kAbsent) return;
  Tensor<double>& parameter = call.in[input];
  const std::int64_t size = parameter.values.size();
  parameter.shape = Shape::filled(size == 1 ? 0 : rank, 1);
  if (size != 1) parameter.shape[axis] = size;
}

void subtract_zero_point(Real& call, const Part& part, int axis = 0) {
  Tensor<double>& values = call.in[part.values];
  align(call, part.zero_point, axis, values.shape.size());
  for_each_index(values.shape, [&](const Dims& index) {
    values[index] -= Parameters(call).at(part.zero_point, index);
  });
}

void elementwise(Real& call) {
  const QuantizedOperands o(call.problem);
  for (const Part& part : {o.x, o.residual, o.out}) {
    for (const int i : {part.scale, part.zero_point}) {
      if (i != kAbsent) call.in[i].shape = parameter_shape(call.problem, i);
    }
  }
  const Parameters p(call);
  for_each_index(call.out[0].shape, [&](const Dims& index) {
    const double x = call.in[0][index];
    float value = o.x.scale == kAbsent ? f32(x) : p.real(x, o.x, index);
    if (o.residual.values != kAbsent)
      value += p.real(call.in[o.residual.values][index], o.residual, index);
    call.out[0][index] = value;
  });
  p.apply_epilogue_and_quantize(o.out, false);
}

void dynamic_quantize(Real& call) {
  const auto& x = call.in[0].values;
  float low = 0;
  float high = 0;
  for (const double value : x) {
    low = std::min(low, f32(value));
    high = std::max(high, f32(value));
  }
  const float scale = x.isNaN().any() ? NAN : high == low ? 1 : (high - low) / 255;
  const float start = std::clamp(std::nearbyint(-low / scale), 0.0F, 255.0F);
  const float zero_point = std::isnan(start) ? 0 : start;
  for (std::int64_t i = 0; i < x.size(); ++i)
    call.out[0].values(i) = std::nearbyint(f32(x(i)) / scale) + zero_point;
  call.out[1].values(0) = scale;
  call.out[2].values(0) = zero_point;
}

void integer_gemm(Real& call) {
  const QuantizedOperands o(call.problem);
  const bool convolves = call.problem.op->name == "quantized_conv";
  Tensor<double>& y = call.out[0];
  subtract_zero_point(call, o.x);
  subtract_zero_point(call, o.weights, convolves ? 0 : call.in[1].shape.size() - 1);
  (convolves ? convolve : multiply)(call);

  for (const int i : {o.x.scale, o.weights.scale, o.bias, o.product.scale, o.product.zero_point,
                      o.residual.scale, o.residual.zero_point, o.out.scale, o.out.zero_point})
    align(call, i, filter_axis(*call.problem.op, y.shape.size()), y.shape.size());
  const Parameters p(call);
  const bool has_integer_bias =
      o.bias != kAbsent && call.problem.input(o.bias).dtype() == DType::i32;
  for_each_index(y.shape, [&](const Dims& index) {
    const double exact = y[index] + (has_integer_bias ? call.in[o.bias][index] : 0);
    y[index] = static_cast<std::int32_t>(static_cast<std::int64_t>(exact));
    if (o.x.scale == kAbsent) return;
    float value = f32(y[index]) * (p.at(o.x.scale, index) * p.at(o.weights.scale, index));
    if (!has_integer_bias) value += p.at(o.bias, index);
    if (o.product.scale != kAbsent) {
      const float stored =
          p.quantized(value * (1 / p.at(o.product.scale, index)), o.product, index);
      value = p.real(stored, o.product, index);
    }
    if (o.residual.values != kAbsent)
      value += p.real(call.in[o.residual.values][index], o.residual, index);
    y[index] = value;
  });
  p.apply_epilogue_and_quantize(o.out, true);
}

void avg_pool(Real& call) {
  const QuantizedOperands o(call.problem);
  subtract_zero_point(call, o.x);
  for (const int i : {o.out.scale, o.out.zero_point}) align(call, i);
  const float scale = f32(call.in[o.x.scale].values(0));
  sum_windows(call, [&](double sum, double divisor) { return f32(sum) * scale / f32(divisor); });
  Parameters(call).apply_epilogue_and_quantize(o.out, false);
}

}  // namespace

void add_int8_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"quantize", "dequantize", "requantize", "quantized_add"})
    kernels.push_back(kernel(op, elementwise));
  kernels.push_back(kernel("dynamic_quantize", dynamic_quantize));
  kernels.push_back(kernel("quantized_conv", integer_gemm));
  kernels.push_back(kernel("quantized_matmul", integer_gemm));
  kernels.push_back(kernel("quantized_avg_pool", avg_pool));
}

}  // namespace opweave::reference
