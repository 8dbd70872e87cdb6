// Rounding to integers is part of these operators' contracts, so it is done in f32 as the kernels
// do it. All sums are in f64.

#include "opweave/ops/lowbit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/tensor.hpp"
#include "ops/lowbit/lowbit.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::reference {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A row of the weights whose codes are input `codes`.
Eigen::RowVectorXd dequantized(const Real& call, const LowBitMatrix& m, int codes,
                               std::int64_t row) {
  Eigen::RowVectorXd values(m.depth);
  for (std::int64_t k = 0; k < m.depth; ++k) {
    const auto byte =
        static_cast<int>(call.in[codes].values((row * m.row_bytes) + (k * m.bits / 8)));
    const int code = m.bits == 8 ? byte : k % 2 == 0 ? byte % 16 : byte / 16;
    const std::int64_t group = (row * m.groups) + (k >> m.group_shift);
    const int middle = m.is_signed ? 0 : 1 << (m.bits - 1);
    values(k) =
        (code - (call.in[3] ? call.in[3].values(group) : middle)) * call.in[2].values(group);
  }
  return values;
}

void round_to_int8(std::span<double> block) {
  float largest = 0;
  bool is_finite = true;
  for (const double value : block) {
    largest = std::max(largest, std::abs(static_cast<float>(value)));
    is_finite = is_finite && std::isfinite(static_cast<float>(value));
  }
  for (double& value : block) {
    const float steps = largest == 0 ? 0 : static_cast<float>(value) / largest * 127;
    value = is_finite ? double{std::nearbyint(steps)} * (largest / 127) : kNaN;
  }
}

void linear(Real& call) {
  const LowBitMatrix m = lowbit_matrix(call.problem);
  const std::int64_t rows = call.out[0].values.size() / m.rows;
  auto x = matrix(call.in[0], 0, rows, m.depth);
  for (std::int64_t i = 0; has_int8_activations(call.problem) && i < rows; ++i) {
    for (std::int64_t k = 0; k < m.depth; k += m.activation_block)
      round_to_int8(
          {&x(i, k), static_cast<std::size_t>(std::min(m.activation_block, m.depth - k))});
  }
  Matrix weights(m.depth, m.rows);
  for (std::int64_t n = 0; n < m.rows; ++n) weights.col(n) = dequantized(call, m, 1, n);
  auto y = matrix(call.out[0], 0, rows, m.rows);
  y = product(x, weights);
  if (call.in[4]) y.rowwise() += call.in[4].values.matrix().transpose();
}

void embed(Real& call) {
  const LowBitMatrix m = lowbit_matrix(call.problem);
  const auto rows = static_cast<double>(m.rows);
  for (std::int64_t i = 0; i < call.in[1].values.size(); ++i) {
    const double index = call.in[1].values(i);
    if (index < -rows || index >= rows)
      index_out_of_range(lowbit_selection(call.problem), 0, "indices", text(index));
    matrix(call.out[0], i, 1, m.depth) =
        dequantized(call, m, 0, static_cast<std::int64_t>(index < 0 ? index + rows : index));
  }
}

void quantize(Real& call) {
  const LowBitMatrix m = lowbit_matrix(call.problem);
  const bool symmetric = call.options.as<LowBitQuantizeOptions>().symmetric;
  const auto middle = static_cast<float>(1 << (m.bits - 1));
  const float top = (2 * middle) - 1;
  for_each_index({m.rows, m.groups}, [&](const Dims& group) {
    const std::int64_t first = group[1] << m.group_shift;
    const std::int64_t count = std::min(m.depth - first, std::int64_t{1} << m.group_shift);
    const Eigen::ArrayXf x =
        call.in[0].values.segment((group[0] * m.depth) + first, count).cast<float>();
    const float low = count > 0 ? std::min(x.minCoeff(), 0.0F) : 0;
    const float high = count > 0 ? std::max(x.maxCoeff(), 0.0F) : 0;
    const float exact =
        symmetric ? (-low >= high ? low : high) / -middle : (high / top) - (low / top);
    const auto scale = static_cast<float>(
        x.allFinite() ? converted(double{exact}, call.problem.input(0).dtype()) : kNaN);
    const auto steps = [&](float value) {
      return scale == 0 || std::isnan(scale) ? 0 : std::nearbyint(value / scale);
    };
    const float zero = symmetric ? middle : std::min(steps(-low), top);
    call.out[1][group] = scale;
    if (!symmetric) call.out[2][group] = zero;
    for (std::int64_t k = first; k < first + count; ++k) {
      const float code = std::clamp(steps(x(k - first)) + zero, 0.0F, top);
      call.out[0].values((group[0] * m.row_bytes) + (k * m.bits / 8)) +=
          m.bits == 4 && k % 2 == 1 ? 16 * code : code;
    }
  });
}

}  // namespace

void add_lowbit_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("lowbit_linear", linear));
  kernels.push_back(kernel("lowbit_embedding", embed));
  kernels.push_back(kernel("lowbit_quantize", quantize));
}

}  // namespace opweave::reference
