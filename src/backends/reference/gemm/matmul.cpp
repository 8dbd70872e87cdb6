#include "backends/reference/sums.hpp"

namespace opweave::reference {
namespace {

/// The matrices of `a`, `b` and their product that belong together.
class Stacks {
 public:
  Stacks(const Shape& a, const Shape& b)
      : rows_(a.size() > 1 ? a[a.size() - 2] : 1),
        inner_(a.back()),
        columns_(b.size() > 1 ? b.back() : 1),
        a_(a.first(std::max(a.size() - 2, 0))),
        b_(b.first(std::max(b.size() - 2, 0))) {}

  template <class Visit>
  void for_each(Tensor<double>& a, Tensor<double>& b, Tensor<double>& y, const Visit& visit) const {
    std::int64_t next = 0;
    for_each_index(*broadcast_shapes(a_.shape, b_.shape), [&](const Dims& index) {
      visit(matrix(a, a_.position(index), rows_, inner_),
            matrix(b, b_.position(index), inner_, columns_), matrix(y, next++, rows_, columns_));
    });
  }

  /// `y = a * b` in integers, which are unsigned here so that they may wrap around.
  void multiply(const Tensor<std::int64_t>& a, const Tensor<std::int64_t>& b,
                Tensor<std::int64_t>& y) const {
    std::int64_t next = 0;
    for_each_index(*broadcast_shapes(a_.shape, b_.shape), [&](const Dims& index) {
      const std::int64_t left = a_.position(index) * rows_ * inner_;
      const std::int64_t right = b_.position(index) * inner_ * columns_;
      for_each_index(Shape{rows_, columns_}, [&](const Dims& at) {
        std::uint64_t sum = 0;
        for (std::int64_t k = 0; k < inner_; ++k) {
          sum += static_cast<std::uint64_t>(a.values(left + (at[0] * inner_) + k)) *
                 static_cast<std::uint64_t>(b.values(right + (k * columns_) + at[1]));
        }
        y.values(next++) = static_cast<std::int64_t>(sum);
      });
    });
  }

 private:
  std::int64_t rows_;
  std::int64_t inner_;
  std::int64_t columns_;
  // Tensors of the batch axes alone tell which matrix of each stack an index means.
  Tensor<double> a_;
  Tensor<double> b_;
};

void multiply_integers(Exact& call) {
  Stacks(call.in[0].shape, call.in[1].shape).multiply(call.in[0], call.in[1], call.out[0]);
}

void matmul_backward(Real& call) {
  const Stacks stacks(call.in[1].shape, call.in[2].shape);
  stacks.for_each(
      call.out[0], call.in[2], call.in[0],
      [](auto grad_a, const auto& b, const auto& grad) { grad_a += product(grad, b.transpose()); });
  stacks.for_each(
      call.in[1], call.out[1], call.in[0],
      [](const auto& a, auto grad_b, const auto& grad) { grad_b += product(a.transpose(), grad); });
}

/// One row for each index of all axes but the last.
Eigen::Map<Matrix> rows_of(Tensor<double>& t) {
  return matrix(t, 0, t.shape.first(t.shape.size() - 1).product(), t.shape.back());
}

void linear(Real& call) {
  auto y = rows_of(call.out[0]);
  y = product(rows_of(call.in[0]), rows_of(call.in[1]).transpose());
  if (call.in[2]) y.rowwise() += call.in[2].values.matrix().transpose();
}

void linear_backward(Real& call) {
  const auto grad = rows_of(call.in[0]);
  rows_of(call.out[0]) = product(grad, rows_of(call.in[2]));
  rows_of(call.out[1]) = product(grad.transpose(), rows_of(call.in[1]));
  rows_of(call.out[2]) = grad.colwise().sum();
}

}  // namespace

void multiply(Real& call) {
  const Stacks stacks(call.in[0].shape, call.in[1].shape);
  stacks.for_each(call.in[0], call.in[1], call.out[0],
                  [](const auto& a, const auto& b, auto y) { y = product(a, b); });
}

void add_gemm_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("matmul", multiply, multiply_integers));
  kernels.push_back(kernel("matmul_backward", matmul_backward));
  kernels.push_back(kernel("linear", linear));
  kernels.push_back(kernel("linear_backward", linear_backward));
}

}  // namespace opweave::reference
