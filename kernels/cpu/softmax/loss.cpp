// Cross-entropy makes the passes of a softmax over each line while its panel is in cache, and never
// stores the log-probabilities. What concerns only the target's class is done for one line at a
// time, outside the vector loops.

#include "kernels/cpu/softmax/loss.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax/loss.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/softmax/line_panels-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using panels::for_each_group;
using panels::PerLine;

template <class Place>
HWY_INLINE Vector weighted(Vector value, Place at, const float* weights) {
  return weights == nullptr ? value : value * at.load_shared(weights);
}

HWY_FLATTEN void entropy_panel(const LinePanel& panel, const ClassTargets& t, float* losses) {
  for_each_group(panel, [&, x = panel.in[0], weights = t.weights](auto group) {
    const Vector largest = group.largest(x);
    const PerLine log_sums = group.unpack(group.log_sum(x, largest));
    const PerLine weighted_gaps = group.unpack(t.shared == 0 ? splat(0) : group.sum([&](auto at) {
      return weighted(largest - at.load(x), at, weights);
    }));
    const PerLine maxima = group.unpack(largest);
    for (std::int64_t i = 0; i < group.lines; ++i) {
      const std::int64_t position = panel.first + group.first + i;
      losses[position] = 0;
      if (t.ignores(position)) continue;
      const float gap = maxima[i] - x[panel.offset(group.first + i, t.target(position))];
      losses[position] = t.cross_entropy(position, log_sums[i], gap, weighted_gaps[i]);
    }
  });
}

HWY_FLATTEN void entropy_backward_panel(const LinePanel& panel, const ClassTargets& t,
                                        const float* grads) {
  for_each_group(panel, [&, out = panel.out, weights = t.weights](auto group) {
    const std::int64_t first = panel.first + group.first;
    PerLine by_probability = {};
    PerLine by_weight = {};
    PerLine at_target = {};
    for (std::int64_t i = 0; i < group.lines; ++i) {
      const ClassTargets::Slopes slopes = t.slopes(first + i, grads[first + i]);
      by_probability[i] = slopes.by_probability;
      by_weight[i] = slopes.by_weight;
      at_target[i] = slopes.at_target;
    }
    const Vector scale = group.pack(by_probability) / group.exponentiate(panel.in[0], out);
    const Vector smoothing = group.pack(by_weight);
    group.for_each(
        [&](auto at) { at.store((at.load(out) * scale) - weighted(smoothing, at, weights), out); });
    for (std::int64_t i = 0; i < group.lines; ++i) {
      if (t.ignores(first + i)) continue;
      out[panel.offset(group.first + i, t.target(first + i))] -= at_target[i];
    }
  });
}

/// What a log-probability counts for in a loss with soft targets.
template <class Place>
HWY_INLINE Vector share_at(Place at, const float* targets, const ClassTargets& t) {
  return weighted(hn::MulAdd(at.load(targets), splat(t.kept), splat(t.shared)), at, t.weights);
}

// The targets come by value, so that the stores cannot alias them.

HWY_FLATTEN void soft_entropy_panel(const LinePanel& panel, ClassTargets t, float* losses) {
  for_each_group(panel, [&, x = panel.in[0], targets = panel.in[1]](auto group) {
    const Vector largest = group.largest(x);
    const Vector log_sum = group.log_sum(x, largest);
    const PerLine sums = group.unpack(group.sum(
        [&](auto at) { return share_at(at, targets, t) * ((largest - at.load(x)) + log_sum); }));
    std::copy_n(sums.begin(), group.lines, losses + panel.first + group.first);
  });
}

HWY_FLATTEN void soft_entropy_backward_panel(const LinePanel& panel, ClassTargets t,
                                             const float* grads) {
  for_each_group(panel, [&, out = panel.out, targets = panel.in[1]](auto group) {
    PerLine of_lines = {};
    std::copy_n(grads + panel.first + group.first, group.lines, of_lines.begin());
    const Vector grad = group.pack(of_lines);
    const Vector total = group.sum([&](auto at) { return share_at(at, targets, t); });
    const Vector scale = total / group.exponentiate(panel.in[0], out);
    group.for_each([&](auto at) {
      at.store(grad * ((at.load(out) * scale) - share_at(at, targets, t)), out);
    });
  });
}

float sum_of_squares(const float* a, const float* b, std::int64_t count) {
  Vector total = splat(0);
  for_each_vector(count, [&](std::int64_t i, auto access) {
    const Vector difference = access.load(a + i) - access.load(b + i);
    total += difference * difference;
  });
  return hn::ReduceSum(Floats(), total);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(entropy_panel);
HWY_EXPORT(entropy_backward_panel);
HWY_EXPORT(soft_entropy_panel);
HWY_EXPORT(soft_entropy_backward_panel);
HWY_EXPORT(sum_of_squares);

void cross_entropy(const LinePanel& panel, const ClassTargets& targets, float* losses) {
  if (targets.is_soft()) return HWY_DYNAMIC_DISPATCH(soft_entropy_panel)(panel, targets, losses);
  HWY_DYNAMIC_DISPATCH(entropy_panel)(panel, targets, losses);
}

void cross_entropy_backward(const LinePanel& panel, const ClassTargets& targets,
                            const float* grads) {
  if (targets.is_soft())
    return HWY_DYNAMIC_DISPATCH(soft_entropy_backward_panel)(panel, targets, grads);
  HWY_DYNAMIC_DISPATCH(entropy_backward_panel)(panel, targets, grads);
}

void nll_loss(const AxisLines& lines, Element element, const void* x, const ClassTargets& targets,
              float* losses, int threads) {
  // Each target reads a cache line of its own.
  constexpr std::int64_t kTargetCost = 16;
  const LoadRow load = row_loader(element, Domain::f32);
  const std::int64_t count = lines.outer * lines.inner;
  parallel_for(count, threads_for(kTargetCost * count, threads),
               [&](std::int64_t begin, std::int64_t end, int) {
                 for (std::int64_t position = begin; position < end; ++position) {
                   losses[position] = 0;
                   if (targets.ignores(position)) continue;
                   const std::int64_t row =
                       (position / lines.inner * lines.length) + targets.target(position);
                   const std::int64_t offset = (row * lines.inner) + (position % lines.inner);
                   load(static_cast<const std::byte*>(x) + (offset * size_of(element)), 0, 1,
                        &losses[position]);
                   losses[position] *= -targets.weight(position);
                 }
               });
}

void nll_loss_backward(const LinePanel& panel, const ClassTargets& targets, const float* grads) {
  if (panel.step == 1) {
    std::fill_n(panel.out, panel.lines * panel.length, 0.0F);
  } else {
    for (std::int64_t i = 0; i < panel.length; ++i)
      std::fill_n(panel.out + panel.offset(0, i), panel.lines, 0.0F);
  }
  for (std::int64_t line = 0; line < panel.lines; ++line) {
    const std::int64_t position = panel.first + line;
    if (targets.ignores(position)) continue;
    panel.out[panel.offset(line, targets.target(position))] =
        -targets.weight(position) * grads[position];
  }
}

void sum_squared_differences(Element element, const void* a, const void* b, std::int64_t count,
                             float* sums, int threads) {
  const LoadRow load = row_loader(element, Domain::f32);
  const std::int64_t chunks = (count + kSquaresPerSum - 1) / kSquaresPerSum;
  parallel_for(chunks, threads_for(2 * count, threads),
               [&](std::int64_t begin, std::int64_t end, int) {
                 std::array<std::array<float, kSquaresPerSum>, 2> buffers;
                 for (std::int64_t chunk = begin; chunk < end; ++chunk) {
                   const std::int64_t first = chunk * kSquaresPerSum;
                   const std::int64_t size = std::min(kSquaresPerSum, count - first);
                   const auto floats = [&](const void* operand, float* buffer) -> const float* {
                     if (element == Element::f32) return static_cast<const float*>(operand) + first;
                     load(static_cast<const std::byte*>(operand) + (first * size_of(element)),
                          size_of(element), size, buffer);
                     return buffer;
                   };
                   sums[chunk] = HWY_DYNAMIC_DISPATCH(sum_of_squares)(
                       floats(a, buffers[0].data()), floats(b, buffers[1].data()), size);
                 }
               });
}

}  // namespace opweave::kernels
#endif
