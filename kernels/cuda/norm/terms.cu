// The second of a norm's three steps (see norm.cu): a team of threads adds up the partial sums of
// one set, which are adjacent in the workspace. Its first thread turns them into the set's Terms
// and its output statistics.

#include "kernels/common/norm_math.hpp"
#include "kernels/cuda/norm/job.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

struct TermsJob : Job {
  Team team;
  Divisor per_line;
};

__device__ void finish_forward(const Job& job, std::int64_t set, const Sums<double>& sums) {
  const auto count = static_cast<double>(job.norm.set_size());
  const auto [mean, variance] = kernels::norms::moments_of(
      job.pivot_of(set), job.norm.is_centered() ? sums.deviations : 0, sums.products, 1 / count);
  const auto rounded = static_cast<float>(mean);
  const auto rstd = static_cast<float>(kernels::norms::rstd_of(variance, job.norm.epsilon));
  job.terms[set] = {rounded, static_cast<float>(mean - rounded), rstd, 0, 0};
  write(job.out.mean, set, rounded);
  write(job.out.rstd, set, rstd);

  const auto update = [&](const Source& from, const Destination& to, double batch) {
    const double running = read(from, set);
    const double blend = ((1 - job.in.momentum) * running) + (job.in.momentum * batch);
    write(to, set, static_cast<float>(count > 0 ? blend : running));
  };
  update(job.in.mean, job.out.running_mean, mean);
  update(job.in.variance, job.out.running_variance, variance * count / (count - 1));
}

__device__ void finish_backward(const Job& job, std::int64_t set, const Sums<double>& sums) {
  const double share = 1 / static_cast<double>(job.norm.set_size());
  job.terms[set] =
      backward_terms(job.norm, read(job.in.mean, set), read(job.in.rstd, set), sums, share);
}

__global__ void __launch_bounds__(kBlockSize)
    find_terms_of_sets(const __grid_constant__ TermsJob job) {
  const Norm& norm = job.norm;
  const std::int64_t set = job.team.index();
  const std::int64_t count = set < norm.sets ? norm.lines_per_set.value() * job.strips : 0;
  Sums<double> total = {};
#pragma unroll 4
  for (std::int64_t i = job.team.member(); i < count; i += job.team.size()) {
    std::int64_t index = (set * count) + i;
    Sums<double> sums = job.sums[index];
    if (norm.backward && !norm.parameters_by_position) {
      job.per_line.split(index);
      const float scale = read(job.in.scale, norm.channel_of(index), 1);
      sums.products *= scale;
      sums.grads *= scale;
    }
    total = total + sums;
  }
  total = job.team.sum(total);
  if (set >= norm.sets || job.team.member() != 0) return;
  if (norm.backward) return finish_backward(job, set, total);
  finish_forward(job, set, total);
}

}  // namespace

void find_terms(const Job& job, StreamHandle stream) {
  const Team team = Team::for_sums(job.norm.lines_per_set.value() * job.strips);
  launch(find_terms_of_sets, team.blocks_for(job.norm.sets), team.block_size(), stream,
         TermsJob{job, team, job.strips});
}

}  // namespace opweave::kernels::cuda::norms
