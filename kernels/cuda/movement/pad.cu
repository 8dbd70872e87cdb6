// Padding is one launch, which copies each output pixel, margins included, from its source in x.
// The gradient is a gather too: each element of x sums the gradients of all its copies in the
// padded array. Only elements near the edges have more than one.

#include "kernels/cuda/movement/pad.hpp"
#include "kernels/cuda/pool/pick.cuh"
#include "kernels/cuda/pool/pixel_groups.cuh"

namespace opweave::kernels::cuda {
namespace {

using Mode = Padding::Mode;

/// Maps a pixel of the padded array to its source pixel in x, or to -1 for the constant.
struct UnpaddedPixel {
  __device__ std::int64_t operator()(std::int64_t pixel) const {
    std::int64_t source = 0;
    std::int64_t stride = 1;
    for (int a = 0; a < padding.rank; ++a) {
      const Padding::Axis& axis = padding.axes[a];
      const std::int64_t last = axis.input - 1;
      std::int64_t i = axis.output.split(pixel) - axis.before;
      if (i < 0 || i > last) {
        switch (padding.mode) {
          case Mode::constant: return -1;
          case Mode::reflect: i = i < 0 ? -i : (2 * last) - i; break;
          case Mode::replicate: i = i < 0 ? 0 : last; break;
          case Mode::circular: i += i < 0 ? axis.input : -axis.input; break;
        }
      }
      source += i * stride;
      stride *= axis.input;
    }
    return source;
  }

  Padding padding;
};

/// The places on a padded axis that are copies of one position of x: `run` adjacent ones from
/// `first` on, and then up to two others.
struct PaddedPositions {
  __device__ PaddedPositions(Mode mode, const Padding::Axis& axis, std::int64_t i)
      : first(i + axis.before) {
    const std::int64_t last = axis.output.value() - 1;
    if (mode == Mode::replicate) {
      const std::int64_t end = i == last ? axis.input : first + 1;
      if (i == 0) first = 0;
      run = end - first;
      return;
    }
    const bool reflects = mode == Mode::reflect;
    // An edge is its own reflection.
    if (!reflects || i != 0) leading = reflects ? axis.before - i : first - (last + 1);
    if (!reflects || i != last)
      trailing = reflects ? axis.before + (2 * last) - i : first + (last + 1);
    if (trailing >= axis.input) trailing = -1;
  }

  __device__ std::int64_t count() const {
    return run + (leading >= 0 ? 1 : 0) + (trailing >= 0 ? 1 : 0);
  }
  __device__ std::int64_t operator[](std::int64_t i) const {
    if (i < run) return first + i;
    return i == run && leading >= 0 ? leading : trailing;
  }

  std::int64_t first;
  std::int64_t run = 1;
  /// Negative where there is none.
  std::int64_t leading = -1;
  std::int64_t trailing = -1;
};

/// Visits the pixels of the padded array that are copies of a pixel of x. Each is worked out afresh
/// from its number, which spares a thread an array of counters in local memory.
template <class Visit>
__device__ void for_each_copy(const Padding& padding, std::int64_t pixel, const Visit& visit) {
  std::int64_t total = 1;
  for (std::int64_t number = 0; number < total; ++number) {
    std::int64_t position = pixel;
    std::int64_t rest = number;
    std::int64_t source = 0;
    std::int64_t stride = 1;
    total = 1;
    for (int a = 0; a < padding.rank; ++a) {
      const Padding::Axis& axis = padding.axes[a];
      const PaddedPositions copies(padding.mode, axis, axis.output.split(position));
      const std::int64_t count = copies.count();
      const std::int64_t outer = rest < count ? 0 : rest / count;
      source += copies[rest - (outer * count)] * stride;
      rest = outer;
      stride *= axis.input;
      total *= count;
    }
    visit(source);
  }
}

struct FoldJob {
  Padding padding;
  PixelGroups groups;
  const void* grad;
  void* grad_x;
  bool accumulate;
};

__global__ void __launch_bounds__(kBlockSize) fold_floats(const __grid_constant__ FoldJob job) {
  if (global_thread() >= job.groups.count) return;
  const GroupAccess group(job.groups, job.padding.element, global_thread());
  Pack sum = {};
  for_each_copy(job.padding, group.pixel(), [&](std::int64_t pixel) {
    const Pack values = group.floats(group.fetch_floats(job.grad, pixel));
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) sum[i] += values[i];
  });
  group.store_floats(job.grad_x, sum, job.accumulate);
}

/// The f64 form, whose PixelGroups have one element each.
__global__ void __launch_bounds__(kBlockSize) fold_doubles(const __grid_constant__ FoldJob job) {
  if (global_thread() >= job.groups.count) return;
  const PixelGroup group = job.groups.at(global_thread());
  double sum = 0;
  for_each_copy(job.padding, group.pixel, [&](std::int64_t pixel) {
    sum += static_cast<const double*>(job.grad)[group.input + (pixel * job.groups.lanes)];
  });
  double& result = static_cast<double*>(job.grad_x)[group.output];
  result = job.accumulate ? result + sum : sum;
}

}  // namespace

void pad(const Padding& padding, const void* x, void* out, std::uint64_t constant,
         StreamHandle stream) {
  launch_pick(padding.images, size_of(padding.element), PickJob<UnpaddedPixel>{{padding}, x, out},
              constant, stream);
}

void fold_margins(const Padding& padding, const void* grad, void* grad_x, bool accumulate,
                  StreamHandle stream) {
  const bool doubles = padding.element == Element::f64;
  FoldJob job{padding, doubles ? PixelGroups(padding.images, true, 1) : PixelGroups(padding.images),
              grad, grad_x, accumulate};
  job.groups.pack_for(grad, grad_x);
  launch_each(doubles ? fold_doubles : fold_floats, job.groups.count, stream, job);
}

}  // namespace opweave::kernels::cuda
