// Chooses how a reduction is divided among the threads of reduce.cuh, and dispatches to the file
// that has its fold.

#include "kernels/cuda/reduce/reduce.cuh"

namespace opweave::kernels::cuda::reductions {
namespace {

/// Two waves of as many blocks as a multiprocessor has registers for.
constexpr std::int64_t kBlocksPerMultiprocessor = 8;
constexpr std::int64_t kWarpsPerMultiprocessor = 32;

bool suits_columns(std::span<const Loop> kept, std::span<const Loop> reduced) {
  if (kept.empty()) return false;
  if (reduced.empty()) return true;
  if (std::abs(kept.back().strides[kX]) < std::abs(reduced.back().strides[kX])) return true;
  // By rows, short runs that lie far apart would waste most of each 32-byte sector that is read.
  return reduced.size() > 1 && reduced.back().size < kChunkSize && kept.back().size >= kChunkSize;
}

}  // namespace

ChunkNest::ChunkNest(std::span<const Loop> loops, std::span<const Loop> around, bool may_realign) {
  const Loop inner = loops.empty() ? Loop() : loops.back();
  const auto others = loops.first(loops.empty() ? 0 : loops.size() - 1);
  const auto misaligns = [](const Loop& loop) { return loop.strides[kX] % kChunkSize != 0; };
  outer = Nest<3>(others);
  cut = teams::Cut(inner.size, may_realign && inner.strides[kX] == 1 &&
                                   (std::ranges::any_of(others, misaligns) ||
                                    std::ranges::any_of(around, misaligns)));
  per_run = cut.chunks;
  std::copy_n(inner.strides.begin(), 3, strides);
}

Walk::Walk(std::vector<Loop> kept, std::vector<Loop> reduced, int multiprocessors) {
  kept.resize(simplify(kept).size());
  reduced.resize(simplify(reduced).size());
  results = Nest<3>(kept);
  terms = Nest<3>(reduced);
  if (suits_columns(kept, reduced)) {
    chunks = ChunkNest(kept, reduced, false);
    tiling = Tiling::of_columns(chunks.count(), terms.count, chunks.cut.chunks);
  } else {
    chunks = ChunkNest(reduced, kept, true);
    // Where rows are plenty, smaller teams spend less of their time on combining.
    const bool has_many_rows = results.count >= kWarpsPerMultiprocessor * multiprocessors;
    tiling = Tiling::of_rows(results.count, chunks.count(),
                             has_many_rows ? teams::TeamLimits{.chunks = 8} : teams::TeamLimits());
  }
  const std::int64_t blocks = kBlocksPerMultiprocessor * multiprocessors;
  tiling.split(blocks, blocks);
}

std::int64_t Walk::workspace() const {
  return tiling.parts > 1 ? results.count * tiling.parts * kMostFoldBytes : 0;
}

void launch(const Reduction& reduction, const Buffers& buffers, StreamHandle stream) {
  using enum Reducer;
  const Reducer reducer = reduction.reducer;
  const Job job = {reduction, buffers,
                   reducer == Reducer::all || reducer == Reducer::min || reducer == argmin ||
                       reducer == min_gradient,
                   Tiling::of_rows(reduction.walk.results.count, reduction.walk.tiling.parts)};
  if (reducer <= variance) return run_arithmetic(job, stream);
  if (reducer <= argmax) return run_comparison(job, stream);
  run_gradient(job, stream);
}

}  // namespace opweave::kernels::cuda::reductions
