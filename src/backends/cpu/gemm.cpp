// Packed weights are an ordinary blocked layout, so the dispatcher and engines pack and keep them.

#include "backends/cpu/gemm.hpp"

#include <limits>
#include <numeric>

#include "backends/cpu/fused_result.hpp"
#include "backends/cpu/maps.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/sliding.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/gemm.hpp"
#include "kernels/cpu/panel.hpp"

namespace opweave::cpu {
namespace {

constexpr std::int64_t kLargestOffset = std::numeric_limits<std::int32_t>::max();
/// With fewer channels a tap is too short a loop, and the whole window becomes one.
constexpr std::int64_t kFewChannels = 8;

/// A copy of the images with their padding, in the order that their axes have.
class PaddedImages {
 public:
  PaddedImages(const Descriptor& images, const Window& w, int threads)
      : whole_(padded(images, w)),
        copy_(make_copy(images, {part(images.shape())}, threads)),
        corner_(whole_.offset_of(image_shape(0, 0, w.padding))) {
    for (int i = 0; i < w.rank(); ++i) {
      add_margin(i + 2, 0, w.padding[i]);
      add_margin(i + 2, w.padding[i] + w.input[i], w.padding_end[i]);
    }
  }

  const Descriptor& descriptor() const { return whole_; }

  void fill(const void* images, float* whole) const {
    const float zero = 0;
    copy_.run(pointers(whole + corner_, images));
    for (const auto& [offset, clear] : margins_) clear.run(pointers(whole + offset, &zero));
  }

 private:
  static Descriptor padded(const Descriptor& images, const Window& w) {
    Shape shape = images.shape();
    for (int i = 0; i < w.rank(); ++i)
      shape[i + 2] = checked_add(checked_add(shape[i + 2], w.padding[i]), w.padding_end[i]);
    return images.strided_like(DType::f32, shape);
  }

  Descriptor part(const Shape& shape) const {
    return Descriptor::strided(DType::f32, shape, whole_.strides());
  }

  void add_margin(int axis, std::int64_t start, std::int64_t size) {
    if (size == 0) return;
    Shape shape = whole_.shape();
    shape[axis] = size;
    const Descriptor zeros = Descriptor::strided(DType::f32, shape, Dims::filled(shape.size(), 0));
    margins_.emplace_back(start * whole_.strides()[axis], make_copy(zeros, {part(shape)}, 1));
  }

  Descriptor whole_;
  kernels::Map copy_;
  std::int64_t corner_;
  std::vector<std::pair<std::int64_t, kernels::Map>> margins_;
};

/// For images in any layout that the window never leaves: it reads them all from its first tap.
kernels::Gemm whole_windows(const Descriptor& images, const Convolution& c, int threads) {
  kernels::Sliding window = sliding_over(images, c.window);
  std::vector<std::int32_t> offsets;
  for (std::int64_t i = 0; i < window.down.taps; ++i) {
    for (std::int64_t j = 0; j < window.across.taps; ++j) {
      for (std::int64_t channel = 0; channel < c.weights[1]; ++channel) {
        const std::int64_t offset = (i * window.down.dilation * window.down.stride) +
                                    (j * window.across.dilation * window.across.stride) +
                                    (channel * images.strides()[1]);
        if (std::abs(offset) > kLargestOffset) decline("its images are too large");
        offsets.push_back(static_cast<std::int32_t>(offset));
      }
    }
  }
  for (kernels::SlidingAxis* axis : {&window.down, &window.across}) {
    axis->input = axis->source(axis->output - 1, 0) + axis->before + 1;
    axis->taps = 1;
    axis->before = 0;
  }
  return {window, std::move(offsets), c.weights[0], threads};
}

bool is_mostly_padding(const Window& w) {
  for (int i = 0; i < w.rank(); ++i) {
    if (std::max(w.padding[i], w.padding_end[i]) > w.input[i]) return true;
  }
  return false;
}

Plan with_gemm(Plan plan, const kernels::Gemm& gemm, const FusedResult& result,
               const std::optional<PaddedImages>& padded = {}) {
  const std::int64_t own = round_up(gemm.workspace(), kStorageAlignment);
  plan.workspace = checked_add(own, padded ? padded->descriptor().extent().size() : 0);
  plan.footprint = gemm.footprint();
  plan.run = [=](const Arguments& a) {
    const auto* left = a.input<float>(0);
    if (padded) {
      auto* const copy = reinterpret_cast<float*>(static_cast<std::byte*>(a.workspace) + own);
      padded->fill(std::exchange(left, copy), copy);
    }
    gemm.run(left, a.inputs[1], result.bind(a), {}, a.workspace);
    result.complete(a);
  };
  return plan;
}

}  // namespace

std::vector<std::int32_t> adjacent_offsets(std::int64_t count) {
  if (count > kLargestOffset) decline("its sums are too long");
  std::vector<std::int32_t> offsets(count);
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}

Dims packing_order(const Problem& problem) {
  if (problem.op->name == "matmul") return {1, 0};
  Dims order = taps_then(problem.input(1).shape(), {1});
  order.insert(0, 0);
  return order;
}

Descriptor in_panels(const Shape& shape, const Dims& order) {
  return Descriptor::dense(DType::f32, shape, order,
                           {static_cast<int>(order[0]), kernels::panel_shape().width});
}

kernels::Sliding rows_of(const Descriptor& matrix) {
  const std::int64_t rows = matrix.size() / matrix.shape().back();
  const std::int64_t stride = row_stride_of(matrix, matrix.rank() - 1).value();
  return {.down = {}, .across = {.input = rows, .output = rows, .stride = stride}};
}

Plan plan_packed_matmul(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32});
  Plan plan(problem);
  plan.inputs[1] = in_panels(problem.input(1).shape(), packing_order(problem));
  Descriptor& x = plan.inputs[0];
  const int last = x.rank() - 1;
  if (!row_stride_of(x, last)) x = {DType::f32, x.shape()};
  const kernels::Gemm gemm(rows_of(x), adjacent_offsets(x.shape()[last]),
                           problem.result().shape.back(), problem.threads());
  const FusedResult result(problem, plan, last);
  return with_gemm(std::move(plan), gemm, result);
}

Plan plan_direct_conv(const Problem& problem) {
  const Convolution c = plain_convolution(problem);
  if (c.groups > 1) decline("it has groups");
  Plan plan(problem);
  plan.inputs[1] = in_panels(c.weights, packing_order(problem));
  const FusedResult result(problem, plan, 1);
  Descriptor& x = plan.inputs[0];
  if (c.weights[1] >= kFewChannels || is_mostly_padding(c.window)) {
    x = with_adjacent_channels(x);
    const kernels::Gemm gemm(sliding_over(x, c.window), adjacent_offsets(c.weights[1]),
                             c.weights[0], problem.threads());
    return with_gemm(std::move(plan), gemm, result);
  }
  x = addressable(x);
  std::optional<PaddedImages> padded;
  if (!x.is_strided() || std::ranges::max(c.window.padding) > 0 ||
      std::ranges::max(c.window.padding_end) > 0)
    padded.emplace(x, c.window, problem.threads());
  const kernels::Gemm gemm = whole_windows(padded ? padded->descriptor() : x, c, problem.threads());
  return with_gemm(std::move(plan), gemm, result, padded);
}

}  // namespace opweave::cpu
