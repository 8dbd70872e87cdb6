#pragma once

#include "kernels/cuda/norm/job.cuh"

/// How threads divide the data in the first and last steps of a norm. A thread stays on the same
/// lines (see norm.hpp), so that their sums or Terms stay in registers.
///
/// Each line is cut into strips, and `depth` threads take the steps of a strip round-robin. If
/// lines are contiguous, a step is a chunk *along* one line, and those threads are lanes of a warp.
/// Otherwise a step is a chunk *across* adjacent lines, and a block is [depth][lanes] threads.
namespace opweave::kernels::cuda::norms {

struct Walk {
  static constexpr int kMostLanes = kBlockSize / 2;

  Walk(const Norm& norm, bool in_packs)
      : across(norm.inner.value() > 1), width(in_packs ? kPackSize : 1) {
    const std::int64_t chunks = ceil_div(across ? norm.inner.value() : norm.length.value(), width);
    // The fewest steps that repay a thread's setup and final reduction.
    const std::int64_t fewest = across || !in_packs ? 8 : 4;
    run = chunks;
    steps = across ? norm.length.value() : norm.repeats * chunks;
    const std::int64_t wanted_depth = std::max<std::int64_t>(ceil_div(steps, fewest), 1);
    if (across) {
      // A block spans at least a cache line of a 16-bit type, and more if the lines are short.
      const std::int64_t wanted_lanes =
          std::clamp<std::int64_t>(kBlockSize / wanted_depth, 64 / width, kMostLanes / 2);
      tiles = std::max<std::int64_t>(chunks / wanted_lanes, 1);
      lanes = static_cast<int>(ceil_div(chunks, tiles.value()));
      depth = static_cast<int>(std::min<std::int64_t>(kBlockSize / lanes, wanted_depth));
      threads = static_cast<int>(ceil_div(std::int64_t{lanes} * depth, kWarpSize) * kWarpSize);
    } else {
      depth = Team(std::min<std::int64_t>(wanted_depth, kWarpSize)).size();
    }
    // Aim at several waves of blocks, and let no f32 sum have more than a few hundred elements.
    const std::int64_t all_steps = norm.slabs * steps * (across ? chunks : 1);
    const std::int64_t per_thread = std::clamp<std::int64_t>(
        all_steps / (norm.multiprocessors * std::int64_t{2048}), fewest, 8 * fewest);
    strips = ceil_div(steps, per_thread * depth);
    strip = steps > 0 ? ceil_div(steps, strips.value() * depth) * depth : 0;
    const std::int64_t count = norm.slabs * strips.value();
    blocks = across ? count * tiles.value() : ceil_div(count, kBlockSize / depth);
  }

  bool across;
  int width;
  int depth;
  int lanes = 1;
  /// The number of blocks that lie side by side across a slab.
  Divisor tiles;
  /// The number of steps in a line, in one of its repeats (`run`), and in a strip.
  std::int64_t steps;
  Divisor run;
  std::int64_t strip;
  Divisor strips;
  std::int64_t blocks;
  int threads = kBlockSize;
};

struct WalkJob : Job {
  Walk walk;
};

/// One thread's part of a walk.
template <int kWidth, bool kAcross>
class Walker {
 public:
  /// The lines that a chunk touches.
  static constexpr int kLines = kAcross ? kWidth : 1;

  __device__ Walker(const WalkJob& job, std::int64_t block) : job_(job) {
    const Walk& walk = job.walk;
    const int thread = static_cast<int>(threadIdx.x);
    int turn = 0;
    if constexpr (kAcross) {
      tile_start = walk.tiles.split(block) * walk.lanes * kWidth;
      slab = block;
      turn = thread / walk.lanes;
      column_ = tile_start + (std::int64_t{thread % walk.lanes} * kWidth);
    } else {
      slab = (block * (kBlockSize / walk.depth)) + (thread / walk.depth);
      turn = thread % walk.depth;
    }
    strip = walk.strips.split(slab);
    begin_ = (strip * walk.strip) + turn;
    if (turn < walk.depth && column_ < job.norm.inner.value() && slab < job.norm.slabs)
      end_ = std::min(walk.steps, (strip + 1) * walk.strip);
  }

  __device__ bool has_steps() const { return begin_ < end_; }
  /// The thread's first column, counted from the block's.
  __device__ int column_in_tile() const { return static_cast<int>(column_ - tile_start); }
  /// The first line that the thread's chunks touch.
  __device__ std::int64_t line() const { return (slab * job_.norm.inner.value()) + column_; }

  /// The values of a parameter by position for the elements of a step.
  __device__ Chunk<kWidth> at_step(const Source& from, std::int64_t step, float if_absent) const {
    if constexpr (kAcross)
      return Chunk<kWidth>::all(read(from, step, if_absent));
    else
      return read_chunk<kWidth>(from, step * kWidth, if_absent);
  }

  /// Some of the thread's steps, whose loads may be in flight. The second operand is the gradient,
  /// or in a forward norm the addend. An operand that is not read is zeros.
  template <Known kKnown, bool kReadsSecond>
  struct Batch {
    static constexpr int kSteps =
        (kWidth == 1 || kKnown != Known::nothing ? 8 : 4) / (kReadsSecond ? 2 : 1);

    Fetched<kWidth, kKnown> x[kSteps];
    Fetched<kWidth, kKnown> second[kSteps];
  };

  /// Starts the loads of the thread's first steps, so that it can set up while it waits.
  template <Known kKnown, bool kReadsSecond>
  __device__ Batch<kKnown, kReadsSecond> start() const {
    Batch<kKnown, kReadsSecond> batch;
#pragma unroll
    for (int i = 0; i < batch.kSteps; ++i) fetch(batch, i, begin_ + (i * job_.walk.depth));
    return batch;
  }

  /// Calls `visit(x)` for the steps that `start` gave.
  template <class Started, class Visit>
  __device__ void preview(const Started& batch, const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < Started::kSteps; ++i) {
      if (begin_ + (i * job_.walk.depth) < end_) visit(batch.x[i].get(job_.in.x));
    }
  }

  /// Calls `visit(step, x, second)` for every step. Each one's registers are loaded again as soon
  /// as they are free, so that a whole batch of loads is always in flight.
  template <class Started, class Visit>
  __device__ void for_each_step(Started& batch, const Visit& visit) const {
    const int depth = job_.walk.depth;
    for (std::int64_t first = begin_; first < end_; first += Started::kSteps * depth) {
#pragma unroll
      for (int i = 0; i < Started::kSteps; ++i) {
        const std::int64_t step = first + (i * depth);
        if (step >= end_) return;
        const Chunk<kWidth> x = batch.x[i].get(job_.in.x);
        const Chunk<kWidth> other = batch.second[i].get(second());
        fetch(batch, i, step + (Started::kSteps * depth));
        visit(step, x, other);
      }
    }
  }

  /// The gradient for given statistics does not depend on x, unless the parameters' is wanted.
  bool reads_x = true;

  __device__ std::int64_t offset_of(std::int64_t step) const {
    const Norm& norm = job_.norm;
    const std::int64_t start = slab * norm.length.value();
    if (kAcross) return ((start + step) * norm.inner.value()) + column_;
    if (norm.repeats == 1) return start + (step * kWidth);
    const std::int64_t chunk = job_.walk.run.split(step);
    return start + (step * norm.slabs * norm.length.value()) + (chunk * kWidth);
  }

  std::int64_t slab = 0;
  std::int64_t strip = 0;
  /// The block's first column.
  std::int64_t tile_start = 0;

 private:
  __device__ const Source& second() const {
    return job_.norm.backward ? job_.in.grad : job_.in.addend;
  }

  template <Known kKnown, bool kReadsSecond>
  __device__ void fetch(Batch<kKnown, kReadsSecond>& batch, int i, std::int64_t step) const {
    if (step >= end_) return;
    const std::int64_t offset = offset_of(step);
    if (reads_x) batch.x[i].start(job_.in.x, offset);
    if (kReadsSecond && second().data != nullptr) batch.second[i].start(second(), offset);
  }

  const WalkJob& job_;
  std::int64_t column_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

/// A tag that carries a kernel's template arguments. A type is known only with parameters by
/// channel.
template <int kWidth, bool kAcross, bool kBackward, Known kKnown>
struct Form {};

template <int kWidth, Known kKnown, class Pick>
auto pick_form(const Pick& pick, bool across, bool backward) {
  if (across) {
    return backward ? pick(Form<kWidth, true, true, kKnown>{})
                    : pick(Form<kWidth, true, false, kKnown>{});
  }
  return backward ? pick(Form<kWidth, false, true, kKnown>{})
                  : pick(Form<kWidth, false, false, kKnown>{});
}

/// Launches the kernel that `pick` gives for the job's Form.
template <class Pick>
void launch_walk(const Job& job, StreamHandle stream, const Pick& pick) {
  const Walk walk(job.norm, job.takes_packs());
  const bool backward = job.norm.backward;
  const auto kernel =
      walk.width == 1
          ? pick_form<1, Known::nothing>(pick, walk.across, backward)
          : pick_known(job.norm.parameters_by_position ? Known::nothing : job.known(),
                       [&]<Known kKnown>() {
                         return pick_form<kPackSize, kKnown>(pick, walk.across, backward);
                       });
  launch(kernel, walk.blocks, walk.threads, stream, WalkJob{job, walk});
}

}  // namespace opweave::kernels::cuda::norms
