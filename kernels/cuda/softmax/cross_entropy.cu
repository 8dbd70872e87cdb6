// Cross entropy and its gradient. A team of 1 to 1024 threads shares the line of logits of one
// target, in chunks of eight classes. If the classes are contiguous, a team's threads are adjacent.
// Otherwise adjacent threads take adjacent lines. Chunks start at aligned addresses, so a
// vocabulary of odd size still gets 16-byte accesses.
//
// One pass finds the largest logit and the sum of exponentials together. Label smoothing, soft
// targets and the gradient make a second, which the caches mostly serve.

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "kernels/cuda/simd/packs.cuh"
#include "kernels/cuda/softmax/loss.hpp"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kLargestBlock = 1024;

struct EntropyJob {
  ClassScores scores;
  LossOutput out;
  LossGradient grad = {};
  Divisor inner = {};
  /// The threads of a team and the distance between them, both powers of two.
  int team = 1;
  int spacing = 1;
  /// Whether lines are contiguous and the arrays start aligned, so that packs can be used.
  bool packed = false;
};

/// The sum of exp(logit - largest).
struct Exponentials {
  float largest;
  float sum;
};

__device__ Exponentials operator+(const Exponentials& a, const Exponentials& b) {
  // Ordering the operands gives both threads of a butterfly exchange the same bits.
  const Exponentials high = a.largest < b.largest ? b : a;
  const Exponentials low = a.largest < b.largest ? a : b;
  return {high.largest, high.sum + (low.sum * __expf(low.largest - high.largest))};
}

/// One thread's view of its team's line. A team beyond the last line has no classes.
class Line {
 public:
  __device__ explicit Line(const EntropyJob& job) : job_(job) {
    const AxisLines& lines = job.scores.lines;
    const unsigned in_block = job.spacing == 1 ? threadIdx.x / job.team : threadIdx.x % job.spacing;
    member_ = static_cast<int>(threadIdx.x / job.spacing % job.team);
    position_ = (block_index() * (blockDim.x / job.team)) + in_block;
    length_ = position_ < job.scores.positions() ? lines.length : 0;
    std::int64_t outer = position_;
    const std::int64_t column = job.inner.split(outer);
    start_ = (outer * lines.length * lines.inner) + column;
  }

  __device__ std::int64_t position() const { return position_; }
  __device__ bool exists() const { return job_.scores.positions() > position_; }
  __device__ bool leads() const { return member_ == 0; }
  __device__ bool has(std::int64_t c) const { return c >= 0 && c < length_; }
  __device__ void leave_out() { length_ = 0; }

  __device__ std::int64_t offset_of(std::int64_t c) const {
    return start_ + (c * job_.scores.lines.inner);
  }

  /// Calls `visit` with the first class of each of this thread's chunks, which may be negative.
  template <class Visit>
  __device__ void for_each_chunk(const Visit& visit) const {
    const std::int64_t skew = job_.packed ? start_ % kPackSize : 0;
    for (std::int64_t c = (member_ * kPackSize) - skew; c < length_; c += job_.team * kPackSize)
      visit(c);
  }

  /// The eight logits from class `c` on. Those outside the line are minus infinity.
  __device__ Pack logits(std::int64_t c) const {
    return read(job_.scores.x, job_.scores.element, c, -INFINITY);
  }

  /// What those classes' log-probabilities count for under soft targets, or 0 outside the line.
  __device__ Pack shares(std::int64_t c) const {
    const ClassTargets& t = job_.scores.targets;
    Pack pack = read(t.targets, t.element, c, 0);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (has(c + i))
        pack[i] = ((pack[i] * t.kept) + t.shared) * (t.weights == nullptr ? 1 : t.weights[c + i]);
    }
    return pack;
  }

  __device__ void write(std::int64_t c, const Pack& pack) const {
    const LossOutput& out = job_.out;
    if (is_pack(c)) return store_pack(out.data, out.element, start_ + c, pack, out.accumulate);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (has(c + i)) store_float(out.data, out.element, offset_of(c + i), pack[i], out.accumulate);
    }
  }

  /// Every thread of the block takes part, and gets its team's total.
  template <class T>
  __device__ T total(T value) const {
    __shared__ T shown[kLargestBlock];
    for (int mask = job_.spacing; mask < job_.spacing * job_.team; mask *= 2) {
      if (mask < kWarpSize) {
        value = value + shuffle_xor(value, mask);
        continue;
      }
      shown[threadIdx.x] = value;
      __syncthreads();
      value = value + shown[threadIdx.x ^ mask];
      __syncthreads();
    }
    return value;
  }

  __device__ Exponentials exponentials() const {
    // A finite start keeps logits of minus infinity from giving NaN.
    Exponentials so_far{-FLT_MAX, 0};
    for_each_chunk([&](std::int64_t c) {
      const Pack x = logits(c);
      float largest = so_far.largest;
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) largest = fmaxf(largest, x[i]);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) sum += __expf(x[i] - largest);
      so_far = {largest, sum + (so_far.sum * __expf(so_far.largest - largest))};
    });
    return total(so_far);
  }

 private:
  __device__ bool is_pack(std::int64_t c) const {
    return job_.packed && c >= 0 && c + kPackSize <= length_;
  }

  __device__ Pack read(const void* data, Element element, std::int64_t c, float outside) const {
    if (is_pack(c)) return load_pack(data, element, start_ + c);
    std::uint32_t bits[kPackSize] = {};
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (!has(c + i)) continue;
      bits[i] = element == Element::f32 ? static_cast<const std::uint32_t*>(data)[offset_of(c + i)]
                                        : static_cast<const std::uint16_t*>(data)[offset_of(c + i)];
    }
    Pack pack;
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      pack[i] = !has(c + i)               ? outside
                : element == Element::f32 ? same_bits<float>(bits[i])
                                          : widen(element, bits[i]);
    }
    return pack;
  }

  const EntropyJob& job_;
  std::int64_t position_;
  std::int64_t start_;
  std::int64_t length_;
  int member_;
};

__device__ ClassTargets targets_of(const ClassScores& scores) {
  ClassTargets targets = scores.targets;
  targets.sum_of_weights = static_cast<float>(scores.summary->sum_of_weights);
  return targets;
}

/// The gradient of a line's loss.
__device__ float grad_of(const EntropyJob& job, const Line& line) {
  const ClassScores& s = job.scores;
  const float grad = load_float(job.grad.data, s.element, job.grad.is_shared ? 0 : line.position());
  return job.grad.is_of_mean ? grad / static_cast<float>(s.summary->total_weight) : grad;
}

__global__ void __launch_bounds__(kLargestBlock) entropies(const __grid_constant__ EntropyJob job) {
  if (job.scores.summary->bad_index.found) return;
  const ClassTargets t = targets_of(job.scores);
  Line line(job);
  const bool counts = line.exists() && !t.ignores(line.position());
  if (!counts) line.leave_out();
  const Exponentials all = line.exponentials();
  float weighted_gaps = 0;
  if (t.shared != 0) {
    line.for_each_chunk([&](std::int64_t c) {
      const Pack x = line.logits(c);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) {
        if (line.has(c + i))
          sum += (all.largest - x[i]) * (t.weights == nullptr ? 1 : t.weights[c + i]);
      }
      weighted_gaps += sum;
    });
    weighted_gaps = line.total(weighted_gaps);
  }
  if (!line.exists() || !line.leads()) return;
  float loss = 0;
  if (counts) {
    const float logit =
        load_float(job.scores.x, job.scores.element, line.offset_of(t.target(line.position())));
    loss = t.cross_entropy(line.position(), logf(all.sum), all.largest - logit, weighted_gaps);
  }
  store_float(job.out.data, job.out.element, line.position(), loss, job.out.accumulate);
}

__global__ void __launch_bounds__(kLargestBlock) gradients(const __grid_constant__ EntropyJob job) {
  const ClassScores& s = job.scores;
  if (s.summary->bad_index.found) return;
  const Line line(job);
  const Exponentials all = s.x == nullptr ? Exponentials{0, 1} : line.exponentials();
  if (!line.exists()) return;

  const ClassTargets t = targets_of(s);
  const ClassTargets::Slopes slopes = t.slopes(line.position(), grad_of(job, line));
  const std::int64_t target = t.ignores(line.position()) ? -1 : t.target(line.position());
  const float scale = slopes.by_probability / all.sum;
  const bool weighs = t.weights != nullptr && t.shared != 0;
  line.for_each_chunk([&](std::int64_t c) {
    Pack pack = {};
    if (s.x != nullptr) {
      pack = line.logits(c);
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) {
        const float weight = weighs && line.has(c + i) ? t.weights[c + i] : 1;
        pack[i] = (__expf(pack[i] - all.largest) * scale) - (slopes.by_weight * weight);
      }
    }
    if (target >= c && target < c + kPackSize) {
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) pack[i] -= c + i == target ? slopes.at_target : 0;
    }
    line.write(c, pack);
  });
}

__global__ void __launch_bounds__(kLargestBlock)
    soft_entropies(const __grid_constant__ EntropyJob job) {
  const Line line(job);
  const Exponentials all = line.exponentials();
  const float log_sum = logf(all.sum);
  float loss = 0;
  line.for_each_chunk([&](std::int64_t c) {
    const Pack x = line.logits(c);
    const Pack shares = line.shares(c);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (line.has(c + i)) sum += shares[i] * ((all.largest - x[i]) + log_sum);
    }
    loss += sum;
  });
  loss = line.total(loss);
  if (line.exists() && line.leads())
    store_float(job.out.data, job.out.element, line.position(), loss, job.out.accumulate);
}

__global__ void __launch_bounds__(kLargestBlock)
    soft_gradients(const __grid_constant__ EntropyJob job) {
  const Line line(job);
  const Exponentials all = line.exponentials();
  float total = 0;
  line.for_each_chunk([&](std::int64_t c) {
    const Pack shares = line.shares(c);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) sum += shares[i];
    total += sum;
  });
  const float scale = line.total(total) / all.sum;
  if (!line.exists()) return;
  const float grad = grad_of(job, line);
  line.for_each_chunk([&](std::int64_t c) {
    const Pack shares = line.shares(c);
    Pack pack = line.logits(c);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i)
      pack[i] = grad * ((__expf(pack[i] - all.largest) * scale) - shares[i]);
    line.write(c, pack);
  });
}

void launch_teams(void (*kernel)(EntropyJob), EntropyJob job, int multiprocessors,
                  StreamHandle stream) {
  // With more chunks for each thread, a line would leave the caches before its second pass.
  constexpr std::int64_t kMostChunksPerThread = 8;
  const AxisLines& lines = job.scores.lines;
  const std::int64_t count = job.scores.positions();
  const std::int64_t chunks = ceil_div(lines.length, kPackSize);
  const bool contiguous = lines.inner == 1;
  const auto wants_more = [&](std::int64_t team) {
    if (count * team < std::int64_t{multiprocessors} * kLargestBlock) return true;
    return contiguous && (team < kWarpSize || chunks > team * kMostChunksPerThread);
  };
  // For strided lines, a block has at least a warp's worth of teams, so that loads coalesce.
  const int least_teams = contiguous ? 1 : kWarpSize;
  while (job.team < chunks && job.team * least_teams < kLargestBlock && wants_more(job.team))
    job.team *= 2;
  const auto needed = std::bit_ceil(static_cast<std::uint64_t>(count * job.team));
  const int threads =
      std::max(job.team * least_teams,
               static_cast<int>(std::clamp<std::uint64_t>(needed, kWarpSize, kBlockSize)));
  job.spacing = contiguous ? 1 : threads / job.team;
  job.inner = lines.inner;
  job.packed =
      job.packed && contiguous && is_aligned(job.scores.x, kPackAlignment) &&
      (!job.scores.targets.is_soft() || is_aligned(job.scores.targets.targets, kPackAlignment));
  launch(kernel, ceil_div(count, threads / job.team), threads, stream, job);
}

}  // namespace

void cross_entropy(const ClassScores& scores, const LossOutput& losses, int multiprocessors,
                   StreamHandle stream) {
  launch_teams(scores.targets.is_soft() ? soft_entropies : entropies,
               {.scores = scores, .out = losses, .packed = true}, multiprocessors, stream);
}

void class_loss_backward(const ClassScores& scores, const LossGradient& grad, const LossOutput& out,
                         int multiprocessors, StreamHandle stream) {
  launch_teams(
      scores.targets.is_soft() ? soft_gradients : gradients,
      {.scores = scores, .out = out, .grad = grad, .packed = is_aligned(out.data, kPackAlignment)},
      multiprocessors, stream);
}

}  // namespace opweave::kernels::cuda
