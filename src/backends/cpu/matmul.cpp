// Small matrix products. Larger ones are oneDNN's.

#include <algorithm>

#include "backends/cpu/products.hpp"
#include "backends/cpu/small_product.hpp"

namespace opweave::cpu {
namespace {

std::pair<Shape, Shape> factors_of(const Problem& problem) {
  const int first = first_factor(problem);
  return {problem.input(first).shape(), problem.input(first + 1).shape()};
}

Plan plan_matmul(const Problem& problem) {
  const auto [a, b] = factors_of(problem);
  ProductLoops product;
  const int batch_axes = std::max({a.size(), b.size(), 2}) - 2;
  int axis = 0;
  for (; axis < batch_axes; ++axis) {
    ProductLoops::Loop loop{1, {{{}, {}, {axis}}}};
    for (const int role : {0, 1}) {
      const Shape& shape = role == 0 ? a : b;
      const int own = axis - batch_axes + shape.size() - 2;
      if (own < 0 || shape[own] == 1) continue;
      loop.size = shape[own];
      loop.moves[role].axis = own;
    }
    product.loops.push_back(loop);
  }
  if (a.size() > 1) product.loops.push_back({a[a.size() - 2], {{{a.size() - 2}, {}, {axis++}}}});
  if (b.size() > 1) product.loops.push_back({b.back(), {{{}, {b.size() - 1}, {axis}}}});
  product.loops.push_back({a.back(), {{{a.size() - 1}, {std::max(b.size() - 2, 0)}, {}}}});
  return plan_small_product(problem, product);
}

Plan plan_linear(const Problem& problem) {
  const auto [x, weights] = factors_of(problem);
  const int last = x.size() - 1;
  ProductLoops product{.bias_axis = last};
  for (int axis = 0; axis < last; ++axis)
    product.loops.push_back({x[axis], {{{axis}, {}, {axis}}}});
  product.loops.push_back({weights[0], {{{}, {0}, {last}}}});
  product.loops.push_back({weights[1], {{{last}, {1}, {}}}});
  return plan_small_product(problem, product);
}

}  // namespace

void add_matmul_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"matmul", "matmul_backward"})
    kernels.push_back(highway_kernel(op, plan_matmul));
  for (const char* op : {"linear", "linear_backward"})
    kernels.push_back(highway_kernel(op, plan_linear));
}

}  // namespace opweave::cpu
