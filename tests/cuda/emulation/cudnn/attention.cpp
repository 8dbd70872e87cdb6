// The operations into which cudnn-frontend expands attention. Where cuDNN promises nothing, these
// give NaN: for a row that sees no key, and beyond a sequence's length. They also read all the
// padding, so a NaN that was left there shows.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "cuda/emulation/cudnn/execution.hpp"
#include "cuda/emulation/threads.hpp"

#define OF(name) CUDNN_ATTR_OPERATION_##name

namespace opweave::emulation {
namespace {

using Attribute = Description::Attribute;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

/// Of [batch, heads, rows, columns]. Adjacent heads of `a` share one of `b`.
Values product(const Values& a, const Values& b, bool transposes_b = false) {
  const std::int64_t rows = a.shape[2];
  const std::int64_t terms = a.shape[3];
  const std::int64_t columns = b.shape[transposes_b ? 2 : 3];
  const std::int64_t group = a.shape[1] / b.shape[1];
  Values c({a.shape[0], a.shape[1], rows, columns});
  for (std::int64_t row = 0; row < std::ssize(c.data) / columns; ++row) {
    const double* const matrix = &b.data[row / rows / group * terms * columns];
    for (std::int64_t k = 0; k < terms; ++k) {
      for (std::int64_t j = 0; j < columns; ++j) {
        c.data[(row * columns) + j] +=
            a.data[(row * terms) + k] * matrix[transposes_b ? (j * terms) + k : (k * columns) + j];
      }
    }
  }
  return c;
}

/// Sets each sequence's elements from its length on along an axis, if the operation has lengths.
void set_beyond(const Step& step, Attribute lengths, int axis, double value, Values& values) {
  if (!step.operation.has(lengths)) return;
  const Values given = step.read(lengths);
  for (const double length : given.data) {
    require(length >= 1 && length <= static_cast<double>(values.shape[axis]),
            "a sequence's length is out of range");
  }
  for_each_index(values.shape, [&](const Dims& i) {
    if (static_cast<double>(i[axis]) >= given.data.at(i[0])) values[i] = value;
  });
}

void multiply(const Step& step) {
  Values c = product(step.read(OF(MATMUL_ADESC)), step.read(OF(MATMUL_BDESC)));
  if (!step.operation.part(OF(MATMUL_CDESC)).is(CUDNN_ATTR_TENSOR_IS_VIRTUAL))
    set_beyond(step, OF(MATMUL_GEMM_M_OVERRIDE_DESC), 2, kUndefined, c);
  step.write(OF(MATMUL_CDESC), c);
}

/// The single operation that stands for attention without a bias, a band or dropout.
void attend(const Step& step) {
  const double scale = step.read(OF(SDPA_FWD_SCALEDESC)).data[0];
  Values weights = product(step.read(OF(SDPA_FWD_QDESC)), step.read(OF(SDPA_FWD_KDESC)), true);
  set_beyond(step, OF(SDPA_FWD_SEQ_LEN_KVDESC), 3, -kInfinity, weights);
  set_beyond(step, OF(SDPA_FWD_SEQ_LEN_QDESC), 2, kUndefined, weights);
  Shape rows = weights.shape;
  const std::int64_t keys = std::exchange(rows.back(), 1);
  Values statistics(rows);
  for (std::int64_t i = 0; i < std::ssize(statistics.data); ++i) {
    const std::span row(&weights.data[i * keys], keys);
    const double largest = scale * std::ranges::max(row);
    double sum = 0;
    for (double& weight : row) sum += weight = std::exp((scale * weight) - largest);
    for (double& weight : row) weight /= sum;
    statistics.data[i] = largest + std::log(sum);
  }
  step.round_like(OF(SDPA_FWD_QDESC), weights);
  step.write(OF(SDPA_FWD_ODESC), product(weights, step.read(OF(SDPA_FWD_VDESC))));
  step.write(OF(SDPA_FWD_STATSDESC), statistics);
}

/// Adjacent positions of an axis that shrinks are reduced together.
void reduce(const Step& step) {
  const int mode = step.operation.part(OF(REDUCTION_DESC)).get<int>(CUDNN_ATTR_REDUCTION_OPERATOR);
  const bool sums = mode == CUDNN_REDUCE_TENSOR_ADD;
  require(sums || mode == CUDNN_REDUCE_TENSOR_MAX, "a reduction is not emulated");
  const Values x = step.read(OF(REDUCTION_XDESC));
  Values y(step.shape(OF(REDUCTION_YDESC)), sums ? 0 : -kInfinity);
  for_each_index(x.shape, [&](const Dims& from) {
    Dims to = from;
    for (int axis = 0; axis < to.size(); ++axis) to[axis] /= x.shape[axis] / y.shape[axis];
    y[to] = sums ? y[to] + x[from] : std::max(y[to], x[from]);
  });
  step.write(OF(REDUCTION_YDESC), y);
}

/// The frontend's reshapes all transpose the last two axes. The strides of a virtual tensor mean
/// nothing, and may be those of a broadcast bias.
void transpose(const Step& step) {
  const Values x = step.read(OF(RESHAPE_XDESC));
  step.write(OF(RESHAPE_YDESC), generate(step.shape(OF(RESHAPE_YDESC)), [&](const Dims& i) {
               return x[{i[0], i[1], i[3], i[2]}];
             }));
}

}  // namespace

bool run_attention_operation(const Step& step) {
  constexpr std::pair<Attribute, void (*)(const Step&)> kOperations[] = {
      {OF(SDPA_FWD_QDESC), attend},
      {OF(MATMUL_ADESC), multiply},
      {OF(REDUCTION_XDESC), reduce},
      {OF(RESHAPE_XDESC), transpose}};
  for (const auto& [attribute, run] : kOperations) {
    if (!step.operation.has(attribute)) continue;
    run(step);
    return true;
  }
  return false;
}

}  // namespace opweave::emulation
