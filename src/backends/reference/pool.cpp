#include <cmath>
#include <limits>

#include "backends/reference/taps.hpp"

namespace opweave::reference {
namespace {

void pool(Real& call) {
  const auto [kind, window] = pooling_of(call.problem);
  const Taps taps = taps_of(window);
  const std::int64_t images = call.in[0].shape.first(2).product();
  const auto x = matrix(call.in[0], 0, images, window.input.product());
  auto y = matrix(call.out[0], 0, images, taps.cols());
  for_each_index({images, taps.cols()}, [&](const Dims& index) {
    double largest = -std::numeric_limits<double>::infinity();
    double sum = 0;
    double count = 0;
    for (const std::int64_t pixel : taps.col(index[1])) {
      if (pixel == kInPadding && kind == Pooling::Kind::average_with_padding) ++count;
      if (pixel < 0) continue;
      const double value = x(index[0], pixel);
      if (value > largest || std::isnan(value)) largest = value;
      sum += value;
      ++count;
    }
    y(index[0], index[1]) = kind == Pooling::Kind::max ? largest : sum / count;
  });
}

}  // namespace

void add_pool_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"max_pool", "avg_pool", "global_avg_pool", "global_max_pool"}) {
    kernels.push_back(kernel(op, pool));
  }
}

}  // namespace opweave::reference
