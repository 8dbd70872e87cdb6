#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

void matmul(Real& call) {
  Tensor<double>& a = call.in[0];
  Tensor<double>& b = call.in[1];
  const std::int64_t inner = a.shape.back();
  if (a.shape.size() == 1) a.shape = {1, inner};
  if (b.shape.size() == 1) b.shape = {inner, 1};
  const std::int64_t rows = a.shape[a.shape.size() - 2];
  const std::int64_t columns = b.shape.back();
  // Tensors of the batch axes alone tell which matrix of each stack an index means.
  const Tensor<double> a_stack(a.shape.first(a.shape.size() - 2));
  const Tensor<double> b_stack(b.shape.first(b.shape.size() - 2));
  std::int64_t next = 0;
  for_each_index(call.out[0].shape.first(std::max(a_stack.shape.size(), b_stack.shape.size())),
                 [&](const Dims& index) {
                   matrix(call.out[0], next++, rows, columns) =
                       product(matrix(a, a_stack.position(index), rows, inner),
                               matrix(b, b_stack.position(index), inner, columns));
                 });
}

void linear(Real& call) {
  const std::int64_t features = call.in[1].shape[0];
  const std::int64_t inner = call.in[1].shape[1];
  const std::int64_t rows = call.out[0].values.size() / features;
  auto y = matrix(call.out[0], 0, rows, features);
  y = product(matrix(call.in[0], 0, rows, inner),
              matrix(call.in[1], 0, features, inner).transpose());
  if (call.in[2]) y.rowwise() += call.in[2].values.matrix().transpose();
}

}  // namespace

void add_matmul_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("matmul", matmul));
  kernels.push_back(kernel("linear", linear));
}

}  // namespace opweave::reference
