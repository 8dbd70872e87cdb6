// Attention for a few rows, as when decoding one token. It is bound by reading the keys and values,
// so they go from memory straight to registers: a team of adjacent lanes takes one key, each lane
// loads a pack of eight of its elements, and every thread has four loads in flight. A block serves
// four rows and up to 1024 keys, whose scores wait in shared memory between the pass over keys and
// the pass over values.

#include <bit>

#include "kernels/cuda/attention/parts.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda::attention {
namespace {

/// One warp for each row, to compute that row's softmax.
constexpr int kThreads = kDecodingRows * kWarpSize;
constexpr int kInFlight = 4;
/// Every four rows read the keys again, so with more rows than this the tiled kernel is better.
constexpr int kMostRows = 16;

/// Shared memory whose entries hold one float for each of the block's four rows. At first there is
/// an entry for each key, and later one for each column of each team.
using Scratch = Float4[kMostDecodingKeys];
static_assert(kThreads * kPackSize <= kMostDecodingKeys);

struct Job {
  ForwardJob forward;
  /// The number of lanes in a team, a power of two.
  int lanes;
};

/// A range of a block's keys, without its end.
struct Span {
  int begin;
  int end;
};

/// A block's rows and keys, and the loop by which its teams read those keys or their values.
struct Walk {
  __device__ int teams() const { return kThreads / lanes; }
  __device__ int column() const { return static_cast<int>(threadIdx.x % lanes) * kPackSize; }

  /// Calls `visit(k, pack)` with this thread's pack of its team's rows of `role`. All threads make
  /// the same number of calls, so `k` may be `count` or more, and then the pack is zeros.
  template <class Visit>
  __device__ void over(Role role, const Visit& visit) const {
    const Attention::Operand& operand = group.attention().operands[role];
    const bool has_pack = column() < operand.columns;
    const std::byte* const first = group.at(role, first_key, has_pack ? column() : 0);
    const int team = static_cast<int>(threadIdx.x) / lanes;
    for (int start = 0; start < count; start += kInFlight * teams()) {
      PackBits bits[kInFlight] = {};
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        const int k = start + (n * teams()) + team;
        if (has_pack && k < count)
          bits[n] = fetch(first + (k * operand.row_stride), operand.element);
      }
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (start + (n * teams()) < count)
          visit(start + (n * teams()) + team, unpack(bits[n], operand.element));
      }
    }
  }

  /// The block's keys that one of its rows sees.
  __device__ Span seen_by(int i) const {
    if (row + i >= group.attention().rows()) return {};
    return {within(group.first_key(row + i) - first_key, count),
            within(group.end_key(row + i) - first_key, count)};
  }

  const Group& group;
  int lanes;
  std::int64_t row;
  std::int64_t first_key;
  int count;
};

__device__ void take_dot_products(const Walk& walk, Scratch& dots) {
  Pack queries[kDecodingRows];
#pragma unroll
  for (int i = 0; i < kDecodingRows; ++i) {
    queries[i] = walk.group.fetch_pack(Role::kQuery, walk.row + i, walk.column()).get();
#pragma unroll
    for (int c = 0; c < kPackSize; ++c) queries[i][c] *= walk.group.attention().rules.query_scale;
  }
  const auto add = [](const Float4& a, const Float4& b) {
    return Float4{a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]};
  };
  walk.over(Role::kKey, [&](int k, const Pack& key) {
    Float4 sums = {};
#pragma unroll
    for (int i = 0; i < kDecodingRows; ++i) {
#pragma unroll
      for (int c = 0; c < kPackSize; ++c) sums[i] += queries[i][c] * key[c];
    }
    sums = combine_in_warp(sums, add, walk.lanes);
    if (walk.column() == 0 && k < walk.count) dots[k] = sums;
  });
}

/// Turns the dot products of this warp's row into weights.
__device__ Softmax weigh(const Walk& walk, Scratch& scratch) {
  const int i = static_cast<int>(threadIdx.x / kWarpSize);
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  const Span seen = walk.seen_by(i);
  const Line mask = walk.group.line(Role::kMask, walk.row + i);
  const AttentionRules& rules = walk.group.attention().rules;
  Softmax softmax;
  for (int k = seen.begin + lane; k < seen.end; k += kWarpSize) {
    scratch[k][i] = mask.score(scratch[k][i], walk.first_key + k, rules);
    softmax.largest = fmaxf(softmax.largest, scratch[k][i]);
  }
  softmax.largest = combine_in_warp(softmax.largest, Largest());
  for (int k = seen.begin + lane; k < seen.end; k += kWarpSize) {
    const float weight = weight_of(scratch[k][i], softmax.largest);
    softmax.sum += weight;
    scratch[k][i] =
        weight_for_values(weight, rules) * walk.group.dropout(walk.row + i, walk.first_key + k);
  }
  softmax.sum = combine_in_warp(softmax.sum, Plus());
  return softmax;
}

/// Replaces the weights by each team's weighted sum of its values.
__device__ void sum_values(const Walk& walk, Scratch& scratch) {
  Span seen[kDecodingRows];
#pragma unroll
  for (int i = 0; i < kDecodingRows; ++i) seen[i] = walk.seen_by(i);
  Float4 sums[kPackSize] = {};
  walk.over(Role::kValue, [&](int k, const Pack& value) {
    if (k >= walk.count) return;
    const Float4 weights = scratch[k];
#pragma unroll
    for (int i = 0; i < kDecodingRows; ++i) {
      if (k < seen[i].begin || k >= seen[i].end) continue;
#pragma unroll
      for (int c = 0; c < kPackSize; ++c) sums[c][i] += weights[i] * value[c];
    }
  });
  __syncthreads();
#pragma unroll
  for (int c = 0; c < kPackSize; ++c) scratch[(threadIdx.x * kPackSize) + c] = sums[c];
}

__global__ __launch_bounds__(kThreads, kResidentDecodingBlocks) void attend_by_teams(
    const __grid_constant__ Job job) {
  __shared__ Scratch scratch;
  const Attention& a = job.forward.attention;
  const KeySplit& split = job.forward.split;
  // Blocks that read the same keys are adjacent, so that the later ones find them in the cache.
  unsigned number = blockIdx.x;
  const std::int64_t row = kDecodingRows * take_digit(number, ceil_div(a.rows(), kDecodingRows));
  const std::int64_t part = take_digit(number, split.parts);
  const Group group(a, number);
  if (!job.forward.has_part(group, part)) return;
  const std::int64_t first_key = job.forward.first_key_of(group, part);
  const std::int64_t end = group.end_key(std::min(row + kDecodingRows, a.rows()) - 1);
  const Walk walk{group, job.lanes, row, first_key,
                  within(end - first_key, static_cast<int>(split.keys_in_part))};

  take_dot_products(walk, scratch);
  __syncthreads();
  const Softmax softmax = weigh(walk, scratch);
  __syncthreads();
  sum_values(walk, scratch);
  __syncthreads();

  const int i = static_cast<int>(threadIdx.x / kWarpSize);
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  if (row + i >= a.rows()) return;
  const RowWriter writer(job.forward, group, row + i, part, softmax);
  if (lane == 0) writer.put_softmax();
  for (int column = lane; column < a.value_size(); column += kWarpSize) {
    float sum = 0;
    for (int team = 0; team < walk.teams(); ++team)
      sum += scratch[(team * job.lanes * kPackSize) + column][i];
    writer.put(column, sum);
  }
}

bool fits_a_team(const Attention::Operand& operand) {
  const auto keeps_alignment = [](std::int64_t stride) { return stride % kPackAlignment == 0; };
  return operand.rows > 0 && operand.columns > 0 && operand.columns % kPackSize == 0 &&
         operand.columns / kPackSize <= kWarpSize &&
         operand.column_stride == size_of(operand.element) && keeps_alignment(operand.row_stride) &&
         std::ranges::all_of(operand.group_strides, keeps_alignment);
}

}  // namespace

bool is_decoding(const Attention& a) {
  return a.rows() <= kMostRows && fits_a_team(a.operands[Role::kKey]) &&
         fits_a_team(a.operands[Role::kValue]);
}

bool decode(const ForwardJob& job, StreamHandle stream) {
  const Attention& a = job.attention;
  if (!is_decoding(a) || !is_aligned(a.operands[Role::kKey].data, kPackAlignment) ||
      !is_aligned(a.operands[Role::kValue].data, kPackAlignment)) {
    return false;
  }
  const auto packs = static_cast<unsigned>(std::max(a.head_size(), a.value_size()) / kPackSize);
  launch(attend_by_teams, a.groups * ceil_div(a.rows(), kDecodingRows) * job.split.parts, kThreads,
         stream, Job{job, static_cast<int>(std::bit_ceil(packs))});
  return true;
}

}  // namespace opweave::kernels::cuda::attention
