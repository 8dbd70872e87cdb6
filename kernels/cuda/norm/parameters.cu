// The gradients of the scale and the bias. For parameters by channel, they follow from the sums of
// the lines. For parameters by position, they are sums over the slabs: a thread sums a chunk of
// columns over one part of the slabs, and another kernel adds up the parts.

#include "kernels/cuda/norm/job.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

/// The adjacent positions that a block of `add_shares` takes. Their Shares fill two 32-byte
/// sectors.
constexpr int kPositions = 8;

struct Totals {
  __device__ Totals operator+(const Totals& other) const {
    return {scale + other.scale, bias + other.bias};
  }

  __device__ void write_to(const Outputs& out, std::int64_t i) const {
    write(out.grad_scale, i, static_cast<float>(scale));
    write(out.grad_bias, i, static_cast<float>(bias));
  }

  double scale;
  double bias;
};

struct ChannelsJob : Job {
  Team team;
  /// The number of partial sums that a channel has in one image, and in all images.
  Divisor per_image;
  std::int64_t count;
};

__global__ void __launch_bounds__(kBlockSize)
    add_channels(const __grid_constant__ ChannelsJob job) {
  const Norm& norm = job.norm;
  const std::int64_t channel = job.team.index();
  const bool exists = channel < norm.channels.value();
  Totals totals = {};
  for (std::int64_t i = job.team.member(); exists && i < job.count; i += job.team.size()) {
    std::int64_t image = i;
    const std::int64_t within = job.per_image.split(image);
    const std::int64_t line =
        ((image * norm.channels.value()) + channel) * norm.lines_per_channel.value();
    const Sums<double> sums = job.sums[(line * job.strips) + within];
    const Terms terms = job.terms_of(norm.set_of(line));
    totals = totals + Totals{sum_of_products<double>(sums, terms.shift, terms.rstd), sums.grads};
  }
  totals = job.team.sum(totals);
  if (exists && job.team.member() == 0) totals.write_to(job.out, channel);
}

struct PartsJob : Job {
  std::int64_t parts;
  /// The number of chunks in a slab.
  Divisor chunks;
};

/// kWidth is above 1 only for contiguous lines, where all elements of a chunk belong to one set.
template <int kWidth>
__global__ void __launch_bounds__(kBlockSize) add_slabs(const __grid_constant__ PartsJob job) {
  constexpr int kInFlight = kWidth == 1 ? 4 : 2;
  const Norm& norm = job.norm;
  std::int64_t part = global_thread();
  const std::int64_t column = job.chunks.split(part) * kWidth;
  if (part >= job.parts) return;
  const std::int64_t columns = job.chunks.value() * kWidth;
  std::int64_t position = column;
  const std::int64_t lane = norm.inner.split(position);

  Shares shares[kWidth] = {};
  for (std::int64_t first = part; first < norm.slabs; first += kInFlight * job.parts) {
    Fetched<kWidth> xs[kInFlight];
    Fetched<kWidth> grads[kInFlight];
    Terms terms[kInFlight] = {};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const std::int64_t slab = first + (k * job.parts);
      if (slab >= norm.slabs) continue;
      xs[k].start(job.in.x, (slab * columns) + column);
      grads[k].start(job.in.grad, (slab * columns) + column);
      terms[k] = job.terms[(slab * norm.inner.value()) + lane];
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const Chunk<kWidth> x = xs[k].get(job.in.x);
      const Chunk<kWidth> grad = grads[k].get(job.in.grad);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) shares[i].add(terms[k].normal(x[i]), grad[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < kWidth; ++i) job.shares[(part * columns) + column + i] = shares[i];
}

/// A block is [depth][kPositions] threads.
__global__ void __launch_bounds__(kBlockSize) add_shares(const __grid_constant__ PartsJob job) {
  __shared__ Totals all[kBlockSize];
  const Norm& norm = job.norm;
  const std::int64_t position = (block_index() * kPositions) + (threadIdx.x % kPositions);
  const bool exists = position < norm.length.value();
  const std::int64_t count = exists ? job.parts * norm.inner.value() : 0;
  Totals totals = {};
#pragma unroll 8
  for (std::int64_t i = threadIdx.x / kPositions; i < count; i += blockDim.x / kPositions) {
    std::int64_t part = i;
    const std::int64_t lane = norm.inner.split(part);
    const Shares shares =
        job.shares[(((part * norm.length.value()) + position) * norm.inner.value()) + lane];
    totals = totals + Totals{shares.scale, shares.bias};
  }
  all[threadIdx.x] = totals;
  __syncthreads();
  if (!exists || threadIdx.x >= kPositions) return;
  for (unsigned thread = threadIdx.x + kPositions; thread < blockDim.x; thread += kPositions)
    totals = totals + all[thread];
  totals.write_to(job.out, position);
}

}  // namespace

void sum_channels(const Job& job, StreamHandle stream) {
  const Norm& norm = job.norm;
  if (norm.channels.value() == 0) return;
  const std::int64_t count = norm.lines() * job.strips / norm.channels.value();
  const Team team = Team::for_sums(count);
  launch(add_channels, team.blocks_for(norm.channels.value()), team.block_size(), stream,
         ChannelsJob{job, team, norm.lines_per_channel.value() * job.strips, count});
}

std::int64_t parts_from_positions(const Norm& norm) {
  const std::int64_t columns = norm.length.value() * norm.inner.value();
  if (columns == 0) return 0;
  // Enough parts to fill the device, but few enough that the partial sums stay small beside the
  // data.
  return std::min(ceil_div(norm.multiprocessors * std::int64_t{512} * kPackSize, columns),
                  ceil_div(norm.slabs, 16));
}

void sum_positions(const Job& job, StreamHandle stream) {
  const Norm& norm = job.norm;
  const bool in_packs = norm.inner.value() == 1 && job.takes_packs();
  const std::int64_t chunks = norm.length.value() * norm.inner.value() / (in_packs ? kPackSize : 1);
  const std::int64_t parts = parts_from_positions(norm);
  launch_each(in_packs ? add_slabs<kPackSize> : add_slabs<1>, parts * chunks, stream,
              PartsJob{job, parts, chunks});
}

void sum_shares(const Job& job, std::int64_t parts, StreamHandle stream) {
  const std::int64_t warps = std::clamp<std::int64_t>(ceil_div(parts * job.norm.inner.value(), 16),
                                                      1, kBlockSize / kWarpSize);
  launch(add_shares, ceil_div(job.norm.length.value(), kPositions),
         static_cast<int>(warps * kWarpSize), stream, PartsJob{job, parts, {}});
}

}  // namespace opweave::kernels::cuda::norms
