// Each of these kernels is one thread.

#include "kernels/cuda/elementwise/seeds.hpp"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

/// The distance between the seeds of consecutive masks. It is odd, so none repeats, and large, so
/// they stay clear of the seeds that an application counts through.
constexpr std::uint64_t kSeedStep = 0x9E3779B97F4A7C15;

struct SeedJob {
  DeviceMask mask;
  std::int64_t* to;
};

__global__ void store_seed(const __grid_constant__ SeedJob job) {
  *job.to = static_cast<std::int64_t>(job.mask.load().seed);
}

struct DrawJob {
  Draw which;
  DrawCounter counter;
  std::int64_t* addend;
};

__global__ void choose_mask(const __grid_constant__ DrawJob job) {
  const std::uint64_t mask = job.which == Draw::next     ? (*job.counter.draws)++
                             : job.which == Draw::latest ? *job.counter.latest
                                                         : 0;
  if (job.which != Draw::latest) *job.counter.latest = mask;
  if (job.addend != nullptr) *job.addend = static_cast<std::int64_t>(mask * kSeedStep);
}

}  // namespace

void write_seed(std::int64_t seed, const std::int64_t* addend, std::int64_t* to,
                StreamHandle stream) {
  launch(store_seed, 1, 1, stream, SeedJob{{DropoutMask(0, seed, 0), addend}, to});
}

void draw(Draw which, DrawCounter counter, std::int64_t* addend, StreamHandle stream) {
  launch(choose_mask, 1, 1, stream, DrawJob{which, counter, addend});
}

}  // namespace opweave::kernels::cuda
