// The loss kernels that take one target, or one pack of elements, at a time (see threads/fold.cuh).
// Their sums are in double, which costs one f64 addition for each such item.

#include "kernels/cuda/index/out_of_range.cuh"
#include "kernels/cuda/simd/packs.cuh"
#include "kernels/cuda/softmax/loss.hpp"
#include "kernels/cuda/threads/fold.cuh"

namespace opweave::kernels::cuda {

__device__ inline TargetSummary operator+(const TargetSummary& a, const TargetSummary& b) {
  return {a.bad_index + b.bad_index, a.total_weight + b.total_weight,
          a.sum_of_weights + b.sum_of_weights};
}

namespace {

struct TargetChecker {
  using Value = TargetSummary;

  /// Item `i` checks the target at position `i`, and also adds the weight of class `i`.
  __device__ TargetSummary item(std::int64_t i) const {
    const ClassTargets& t = scores.targets;
    TargetSummary summary = {};
    if (i < weighed_classes) summary.sum_of_weights = t.weights[i];
    if (i >= scores.positions() || (!t.is_soft() && t.ignores(i))) return summary;
    if (t.is_soft()) {
      summary.total_weight = 1;
    } else if (t.target(i) < 0 || t.target(i) >= scores.lines.length) {
      summary.bad_index = {true, i, t.target(i)};
    } else {
      summary.total_weight = t.weight(i);
    }
    return summary;
  }

  __device__ void finish(TargetSummary summary) const {
    if (weighed_classes == 0) summary.sum_of_weights = scores.targets.sum_of_weights;
    *scores.summary = summary;
    send(summary.bad_index, report);
  }

  ClassScores scores;
  std::int64_t weighed_classes;
  ErrorReport report;
};

struct PickJob {
  ClassScores scores;
  Divisor inner;
  LossOutput losses;
};

__global__ void __launch_bounds__(kBlockSize) pick_losses(const __grid_constant__ PickJob job) {
  const ClassScores& s = job.scores;
  const std::int64_t position = global_thread();
  if (position >= s.positions() || s.summary->bad_index.found) return;
  float loss = 0;
  if (!s.targets.ignores(position)) {
    std::int64_t outer = position;
    const std::int64_t column = job.inner.split(outer);
    const std::int64_t row = (outer * s.lines.length) + s.targets.target(position);
    loss = -s.targets.weight(position) * load_float(s.x, s.element, (row * s.lines.inner) + column);
  }
  store_float(job.losses.data, job.losses.element, position, loss, job.losses.accumulate);
}

struct LossSummer {
  using Value = double;

  __device__ double item(std::int64_t i) const { return losses[i]; }

  __device__ void finish(double sum) const {
    if (summary->bad_index.found) return;
    if (mean) sum /= summary->total_weight;
    store_float(out.data, out.element, 0, static_cast<float>(sum), out.accumulate);
  }

  const float* losses;
  const TargetSummary* summary;
  bool mean;
  LossOutput out;
};

struct SquareSummer {
  using Value = double;

  /// The first items are packs, and the rest single elements.
  __device__ double item(std::int64_t i) const {
    if (i >= packs) {
      const std::int64_t at = i + (packs * (kPackSize - 1));
      const float difference = load_float(a, out.element, at) - load_float(b, out.element, at);
      return difference * difference;
    }
    const PackBits bits[] = {fetch(a, out.element, i * kPackSize),
                             fetch(b, out.element, i * kPackSize)};
    const Pack x = unpack(bits[0], out.element);
    const Pack y = unpack(bits[1], out.element);
    float sum = 0;
#pragma unroll
    for (int j = 0; j < kPackSize; ++j) sum += (x[j] - y[j]) * (x[j] - y[j]);
    return sum;
  }

  __device__ void finish(double sum) const {
    store_float(out.data, out.element, 0, static_cast<float>(sum / divisor), out.accumulate);
  }

  const void* a;
  const void* b;
  std::int64_t packs;
  double divisor;
  LossOutput out;
};

}  // namespace

void check_targets(const ClassScores& scores, const ErrorReport& report, void* workspace,
                   StreamHandle stream) {
  const bool weighs = scores.targets.weights != nullptr && scores.targets.shared != 0;
  const std::int64_t classes = weighs ? scores.lines.length : 0;
  fold(TargetChecker{scores, classes, report}, std::max(scores.positions(), classes), workspace,
       stream);
}

void nll_loss(const ClassScores& scores, const LossOutput& losses, StreamHandle stream) {
  launch_each(pick_losses, scores.positions(), stream, PickJob{scores, scores.lines.inner, losses});
}

void sum_losses(const ClassScores& scores, const float* losses, bool mean, const LossOutput& out,
                void* workspace, StreamHandle stream) {
  fold(LossSummer{losses, scores.summary, mean, out}, scores.positions(), workspace, stream);
}

void sum_squared_differences(const void* a, const void* b, std::int64_t count, double divisor,
                             const LossOutput& out, void* workspace, StreamHandle stream) {
  const bool packed = is_aligned(a, kPackAlignment) && is_aligned(b, kPackAlignment);
  const std::int64_t packs = packed ? count / kPackSize : 0;
  fold(SquareSummer{a, b, packs, divisor, out}, count - (packs * (kPackSize - 1)), workspace,
       stream);
}

}  // namespace opweave::kernels::cuda
