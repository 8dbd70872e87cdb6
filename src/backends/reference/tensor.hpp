#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <vector>

#include "backends/reference/backend.hpp"
#include "core/layout/indices.hpp"

namespace opweave::reference {

/// An operand's values in row-major order.
template <class T>
struct Tensor {
  using Values = Eigen::Array<T, Eigen::Dynamic, 1>;

  Tensor() = default;
  /// All zeros.
  explicit Tensor(const Shape& sizes)
      : shape(sizes), values(Values::Zero(sizes.product())), present(true) {}

  explicit operator bool() const { return present; }

  /// An index's position in `values`. The index may be of a shape that this one broadcasts to.
  std::int64_t position(const Dims& index) const {
    std::int64_t position = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t i = index[index.size() - shape.size() + axis];
      position = (position * shape[axis]) + (shape[axis] == 1 ? 0 : i);
    }
    return position;
  }
  T operator[](const Dims& index) const { return values(position(index)); }
  T& operator[](const Dims& index) { return values(position(index)); }

  Shape shape;
  Values values;
  bool present = false;
};

/// Holds every value of every dtype exactly, for programs that mix floats with 64-bit integers.
using Number = long double;

/// A value as it is after conversion to a dtype.
Number converted(double value, DType dtype);
Number converted(std::int64_t value, DType dtype);

/// One call. Every output that applies is there, full of zeros, also if it is skipped.
template <class T>
struct Call {
  const Problem& problem;
  /// The call's options. Unlike the problem's, they include the run-time fields.
  OptionsView options;
  std::vector<Tensor<T>> in = {};
  std::vector<Tensor<T>> out = {};
  std::vector<Tensor<Number>> epilogue_operands = {};
};

using Real = Call<double>;
using Exact = Call<std::int64_t>;

/// The kernel "reference.<op>". `exact`, if given, serves calls without a floating operand.
Kernel kernel(const std::string& op, std::function<void(Real&)> real,
              std::function<void(Exact&)> exact = {});
/// The same for an operator whose operands may be of any dtypes at once.
Kernel kernel_on_numbers(const std::string& op, std::function<void(Call<Number>&)> compute);

/// As `kernel`, for a generic lambda that takes both Real and Exact calls.
template <class Compute>
Kernel kernel_for_all_dtypes(const std::string& op, const Compute& compute) {
  return kernel(op, compute, compute);
}

/// Calls `visit(positions)` for each line along `axis`, with the sequence of its positions.
template <class Visit>
void for_each_line(const Shape& shape, int axis, const Visit& visit) {
  const std::int64_t inner = shape.from(axis + 1).product();
  for (std::int64_t outer = 0; outer < shape.first(axis).product(); ++outer) {
    for (std::int64_t i = 0; i < inner; ++i) {
      visit(Eigen::seqN((outer * shape[axis] * inner) + i, shape[axis], inner));
    }
  }
}

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Matrix number `index` of a tensor that is a stack of `rows` by `columns` matrices.
inline Eigen::Map<Matrix> matrix(Tensor<double>& tensor, std::int64_t index, std::int64_t rows,
                                 std::int64_t columns) {
  return {tensor.values.data() + (index * rows * columns), rows, columns};
}

/// `a * b`, compiled once because Eigen's matmul is slow to compile.
Matrix product(const Matrix& a, const Matrix& b);

}  // namespace opweave::reference
