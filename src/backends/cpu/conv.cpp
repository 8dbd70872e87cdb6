// Small convolutions. Larger ones are oneDNN's.

#include "backends/cpu/planning.hpp"
#include "backends/cpu/small_product.hpp"
#include "ops/convolution.hpp"

namespace opweave::cpu {
namespace {

Plan plan_conv(const Problem& problem) {
  const Convolution c = convolution_of(problem);
  const Window& w = c.window;
  ProductLoops product{.bias_axis = 1, .images = true, .any_size = c.has_spare_windows()};
  using Move = ProductLoops::Move;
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
  return plan_small_product(problem, product);
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"conv", "conv_backward", "conv_transpose", "conv_transpose_backward"})
    kernels.push_back(highway_kernel(op, plan_conv));
}

}  // namespace opweave::cpu
