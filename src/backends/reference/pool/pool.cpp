#include "ops/pool/pool.hpp"

#include <cmath>
#include <limits>

#include "backends/reference/sums.hpp"
#include "backends/reference/taps.hpp"
#include "core/checked.hpp"

namespace opweave::reference {
namespace {

struct Region {
  /// Positions in one image, in row-major order.
  std::vector<std::int64_t> pixels;
  double divisor = 0;
};

std::vector<Region> adaptive_regions(const Window& w) {
  std::vector<Region> regions;
  for_each_index(w.output, [&](const Dims& out) {
    Dims first;
    Dims sizes;
    for (int axis = 0; axis < w.rank(); ++axis) {
      first.push_back(out[axis] * w.input[axis] / w.output[axis]);
      sizes.push_back(ceil_div((out[axis] + 1) * w.input[axis], w.output[axis]) - first.back());
    }
    Region& region = regions.emplace_back();
    for_each_index(sizes, [&](const Dims& tap) {
      std::int64_t pixel = 0;
      for (int axis = 0; axis < w.rank(); ++axis) {
        pixel = (pixel * w.input[axis]) + first[axis] + tap[axis];
      }
      region.pixels.push_back(pixel);
      ++region.divisor;
    });
  });
  return regions;
}

/// The window of each output position.
std::vector<Region> regions_of(const Pooling& pooling) {
  if (pooling.adaptive) return adaptive_regions(pooling.window);
  const bool padding_counts = pooling.kind == Pooling::Kind::average_with_padding;
  const Taps taps = taps_of(pooling.window);
  std::vector<Region> regions(taps.cols());
  for (std::int64_t out = 0; out < taps.cols(); ++out) {
    for (const std::int64_t pixel : taps.col(out)) {
      if (pixel >= 0) regions[out].pixels.push_back(pixel);
      if (pixel >= 0 || (pixel == kInPadding && padding_counts)) ++regions[out].divisor;
    }
  }
  return regions;
}

/// Calls `visit(region, image, out)` for each element `out` of the pool's result, where `image` is
/// the position in x of the first pixel of that element's channel.
template <class Visit>
void for_each_region(const Real& call, const Visit& visit) {
  const Pooling pooling = pooling_of(call.problem);
  const std::vector<Region> regions = regions_of(pooling);
  std::int64_t out = 0;
  for (std::int64_t image = 0; image < call.in[0].shape.first(2).product(); ++image) {
    for (const Region& region : regions) {
      visit(region, image * pooling.window.input.product(), out++);
    }
  }
}

void max_pool(Real& call) {
  for_each_region(call, [&](const Region& region, std::int64_t image, std::int64_t out) {
    double largest = -std::numeric_limits<double>::infinity();
    std::int64_t index = -1;
    for (const std::int64_t pixel : region.pixels) {
      const double value = call.in[0].values(image + pixel);
      if (index < 0 || value > largest || std::isnan(value)) {
        largest = value;
        index = pixel;
      }
    }
    call.out[0].values(out) = largest;
    call.out[1].values(out) = static_cast<double>(index);
  });
}

void max_pool_backward(Real& call) {
  const std::int64_t outputs = call.in[0].shape.from(2).product();
  const std::int64_t pixels = call.out[0].shape.from(2).product();
  for (std::int64_t out = 0; out < call.in[0].values.size(); ++out) {
    const double index = call.in[1].values(out);
    if (index < -1 || index >= static_cast<double>(pixels)) {
      reject_pool_index(call.problem.op->name, index, pixels);
    }
    if (index < 0) continue;
    call.out[0].values((out / outputs * pixels) + static_cast<std::int64_t>(index)) +=
        call.in[0].values(out);
  }
}

void avg_pool(Real& call) { sum_windows(call, std::divides()); }

void avg_pool_backward(Real& call) {
  for_each_region(call, [&](const Region& region, std::int64_t image, std::int64_t out) {
    for (const std::int64_t pixel : region.pixels) {
      call.out[0].values(image + pixel) += call.in[0].values(out) / region.divisor;
    }
  });
}

}  // namespace

void sum_windows(Real& call, const std::function<double(double, double)>& mean) {
  for_each_region(call, [&](const Region& region, std::int64_t image, std::int64_t out) {
    double sum = 0;
    for (const std::int64_t pixel : region.pixels) sum += call.in[0].values(image + pixel);
    call.out[0].values(out) = mean(sum, region.divisor);
  });
}

void add_pool_kernels(std::vector<Kernel>& kernels) {
  for (const std::string prefix : {"", "adaptive_", "global_"}) {
    kernels.push_back(kernel(prefix + "max_pool", max_pool));
    kernels.push_back(kernel(prefix + "max_pool_backward", max_pool_backward));
    kernels.push_back(kernel(prefix + "avg_pool", avg_pool));
    kernels.push_back(kernel(prefix + "avg_pool_backward", avg_pool_backward));
  }
}

}  // namespace opweave::reference
