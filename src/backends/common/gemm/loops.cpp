#include "backends/common/gemm/loops.hpp"

#include <algorithm>

#include "core/layout/views.hpp"
#include "ops/conv/convolution.hpp"

namespace opweave {
namespace {

std::pair<Shape, Shape> factors_of(const Problem& problem) {
  const int first = first_factor(problem);
  return {problem.input(first).shape(), problem.input(first + 1).shape()};
}

GemmLoops matmul_loops(const Problem& problem) {
  const auto [a, b] = factors_of(problem);
  GemmLoops product;
  const int batch_axes = std::max({a.size(), b.size(), 2}) - 2;
  int axis = 0;
  for (; axis < batch_axes; ++axis) {
    GemmLoops::Loop loop{1, {{{}, {}, {axis}}}};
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
  return product;
}

GemmLoops linear_loops(const Problem& problem) {
  const auto [x, weights] = factors_of(problem);
  const int last = x.size() - 1;
  GemmLoops product{.bias_axis = last};
  for (int axis = 0; axis < last; ++axis)
    product.loops.push_back({x[axis], {{{axis}, {}, {axis}}}});
  product.loops.push_back({weights[0], {{{}, {0}, {last}}}});
  product.loops.push_back({weights[1], {{{last}, {1}, {}}}});
  return product;
}

}  // namespace

GemmLoops matrix_loops(const Problem& problem) {
  return problem.op->name.starts_with("linear") ? linear_loops(problem) : matmul_loops(problem);
}

GemmLoops convolution_loops(const Problem& problem) {
  const Convolution c = convolution_of(problem);
  const Window& w = c.window;
  GemmLoops product{.bias_axis = 1, .images = true};
  using Move = GemmLoops::Move;
  const auto loop = [&](std::int64_t size, Move source, Move weights, Move target) {
    if (c.transposed) std::swap(source, target);
    product.loops.push_back({size, {source, weights, target}});
  };
  const std::int64_t channels = c.weights[1];
  const std::int64_t filters = c.weights[0] / c.groups;
  loop(c.source[0], {0}, {}, {0});
  loop(c.groups, {1, channels}, {0, filters}, {1, filters});
  loop(filters, {}, {0}, {1});
  loop(channels, {1}, {1}, {});
  for (int i = 0; i < w.rank(); ++i) loop(w.kernel[i], {i + 2, w.dilation[i]}, {i + 2}, {});
  for (int i = 0; i < w.rank(); ++i) loop(w.output[i], {i + 2, w.stride[i]}, {}, {i + 2});
  product.margins[c.transposed ? 2 : 0] = {image_shape(0, 0, w.padding),
                                           image_shape(0, 0, w.padding_end)};
  return product;
}

std::vector<GemmTask> gemm_tasks(const Problem& problem) {
  std::vector<GemmTask> tasks = {{{0, 1}, 0, {0, 1, 2}}};
  if (first_factor(problem) > 0) tasks = {{{0, 2}, 0, {2, 1, 0}}, {{1, 0}, 1, {0, 2, 1}}};
  std::erase_if(tasks, [&](const GemmTask& task) { return !problem.wants(task.output); });
  return tasks;
}

Plan strided_layouts(const Problem& problem) {
  Plan plan(problem);
  const auto unblock = [](Descriptor& d) {
    if (d && !d.is_strided()) d = d.strided_like(d.dtype(), d.shape());
  };
  for (int i = 0; i < problem.input_count(); ++i) unblock(plan.inputs[i]);
  for (Plan::Result& output : plan.outputs) unblock(output.descriptor);
  return plan;
}

bool may_accumulate(const Problem& problem, const Plan& plan, int output) {
  return problem.accumulates(output) &&
         plan.outputs[output].descriptor.matches(problem.destination(output));
}

Descriptor along_channels(Descriptor& bias, int trailing) {
  if (!bias.is_strided()) bias = {bias.dtype(), bias.shape()};
  Shape shape = bias.shape();
  shape.append(Shape::filled(trailing, 1));
  return views::reshape(bias, shape)->descriptor;
}

}  // namespace opweave
