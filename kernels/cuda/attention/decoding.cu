// Attention for a few rows, as when decoding one token. It is bound by reading the keys and values,
// so they go from memory straight to registers: a team of adjacent lanes takes one key, each lane
// loads a pack of eight of its elements, and every thread has 128 bytes in flight. A block serves
// four rows and up to 1024 keys, whose scores wait in shared memory between the pass over keys and
// the pass over values.

#include <bit>

#include "kernels/cuda/attention/parts.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda::attention {
namespace {

/// One warp for each row, to compute that row's softmax.
constexpr int kThreads = kDecodingRows * kWarpSize;
/// Every four rows read the keys again, so with more rows than this the tiled kernel is better.
constexpr int kMostRows = 16;

/// Shared memory whose entries hold one float for each of the block's four rows. At first there is
/// an entry for each key, and later one for each column of each team.
using Scratch = Float4[kMostDecodingKeys];
static_assert(kThreads * kPackSize <= kMostDecodingKeys);

struct Job {
  ForwardJob forward;
  /// A team has `1 << lane_bits` lanes, and at least four.
  int lane_bits;
};

/// A range of a block's keys, without its end.
struct Span {
  int begin;
  int end;
};

/// A block's rows and keys, and the loop by which its teams read those keys or their values.
template <Known kKnown>
struct Walk {
  static constexpr int kInFlight = kKnown != Known::nothing ? 8 : 4;

  /// The thread's packs of some rows of the keys or the values, whose loads may be in flight.
  struct Batch {
    /// Starts the load of the team's next row, which is `k`, into place `n`. Beyond the last row it
    /// is zeros.
    __device__ void start(int n, int k) {
      bits[n] = k < count ? fetch(next, assumed<kKnown>(element)) : PackBits();
      next += step;
    }

    const std::byte* next;
    std::int64_t step;
    Element element;
    int count;
    PackBits bits[kInFlight];
  };

  __device__ int team() const { return static_cast<int>(threadIdx.x) >> lane_bits; }
  __device__ int teams() const { return kThreads >> lane_bits; }
  __device__ int lanes() const { return 1 << lane_bits; }
  __device__ int lane() const { return static_cast<int>(threadIdx.x) & (lanes() - 1); }
  __device__ int column() const { return lane() * kPackSize; }

  __device__ Batch start(Role role) const {
    const Attention::Operand& operand = group.attention().operands[role];
    const bool has_pack = column() < operand.columns;
    Batch batch{group.at(role, first_key, has_pack ? column() : 0) + (team() * operand.row_stride),
                teams() * operand.row_stride,
                operand.element,
                has_pack ? count : 0,
                {}};
#pragma unroll
    for (int n = 0; n < kInFlight; ++n) batch.start(n, (n * teams()) + team());
    return batch;
  }

  /// Calls `visit(k, pack)` with this thread's pack of each of its team's rows. All threads make
  /// the same number of calls, so `k` may be `count` or more, and then the pack is zeros.
  template <class Visit>
  __device__ void over(Batch& batch, const Visit& visit) const {
    for (int first = 0; first < count; first += kInFlight * teams()) {
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (first + (n * teams()) >= count) return;
        const int k = first + (n * teams()) + team();
        const Pack pack = unpack(batch.bits[n], assumed<kKnown>(batch.element));
        batch.start(n, k + (kInFlight * teams()));
        visit(k, pack);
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
  int lane_bits;
  std::int64_t row;
  std::int64_t first_key;
  int count;
};

/// Adds up four values over a team of at least four lanes, and gives each lane the total of value
/// `lane % 4`. The first two exchanges each halve the values that a lane still has.
__device__ float sum_over_team(const Float4& values, int lanes) {
  const bool is_odd = (threadIdx.x & 1) != 0;
  const bool is_high = (threadIdx.x & 2) != 0;
  const auto traded = [](bool keeps_second, float first, float second, int mask) {
    return (keeps_second ? second : first) + shuffle_xor(keeps_second ? first : second, mask);
  };
  float total = traded(is_high, traded(is_odd, values[0], values[1], 1),
                       traded(is_odd, values[2], values[3], 1), 2);
#pragma unroll
  for (int mask = 4; mask < kWarpSize; mask *= 2) {
    if (mask < lanes) total += shuffle_xor(total, mask);
  }
  return total;
}

template <Known kKnown>
__device__ void take_dot_products(const Walk<kKnown>& walk, Scratch& dots) {
  auto keys = walk.start(Role::kKey);
  Pack queries[kDecodingRows];
#pragma unroll
  for (int i = 0; i < kDecodingRows; ++i) {
    queries[i] = walk.group.fetch_pack(Role::kQuery, walk.row + i, walk.column()).get();
#pragma unroll
    for (int c = 0; c < kPackSize; ++c) queries[i][c] *= walk.group.attention().rules.query_scale;
  }
  const int lane = walk.lane();
  walk.over(keys, [&](int k, const Pack& key) {
    Float4 sums = {};
#pragma unroll
    for (int i = 0; i < kDecodingRows; ++i) {
#pragma unroll
      for (int c = 0; c < kPackSize; ++c) sums[i] += queries[i][c] * key[c];
    }
    const float dot = sum_over_team(sums, walk.lanes());
    if (lane < kDecodingRows && k < walk.count) dots[k][lane] = dot;
  });
}

/// Turns the dot products of this warp's row into weights.
template <Known kKnown>
__device__ Softmax weigh(const Walk<kKnown>& walk, Scratch& scratch) {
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
template <Known kKnown>
__device__ void sum_values(const Walk<kKnown>& walk, typename Walk<kKnown>::Batch& values,
                           Scratch& scratch) {
  Span seen[kDecodingRows];
  Span by_all = {0, walk.count};
#pragma unroll
  for (int i = 0; i < kDecodingRows; ++i) {
    seen[i] = walk.seen_by(i);
    by_all = {std::max(by_all.begin, seen[i].begin), std::min(by_all.end, seen[i].end)};
  }
  Float4 sums[kPackSize] = {};
  walk.over(values, [&](int k, const Pack& value) {
    if (k >= walk.count) return;
    const Float4 weights = scratch[k];
    const auto add_to_row = [&](int i) {
#pragma unroll
      for (int c = 0; c < kPackSize; ++c) sums[c][i] += weights[i] * value[c];
    };
    if (k >= by_all.begin && k < by_all.end) {
#pragma unroll
      for (int i = 0; i < kDecodingRows; ++i) add_to_row(i);
      return;
    }
#pragma unroll
    for (int i = 0; i < kDecodingRows; ++i) {
      if (k >= seen[i].begin && k < seen[i].end) add_to_row(i);
    }
  });
  __syncthreads();
#pragma unroll
  for (int c = 0; c < kPackSize; ++c) scratch[(threadIdx.x * kPackSize) + c] = sums[c];
}

template <Known kKnown>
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
  const Walk<kKnown> walk{group, job.lane_bits, row, first_key,
                          within(end - first_key, static_cast<int>(split.keys_in_part))};

  take_dot_products(walk, scratch);
  auto values = walk.start(Role::kValue);
  __syncthreads();
  const Softmax softmax = weigh(walk, scratch);
  __syncthreads();
  sum_values(walk, values, scratch);
  __syncthreads();

  const int i = static_cast<int>(threadIdx.x / kWarpSize);
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  if (row + i >= a.rows()) return;
  const RowWriter writer(job.forward, group, row + i, part, softmax);
  if (lane == 0) writer.put_softmax();
  for (int column = lane; column < a.value_size(); column += kWarpSize) {
    float sum = 0;
    for (int team = 0; team < walk.teams(); ++team)
      sum += scratch[(team * walk.lanes() * kPackSize) + column][i];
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
  const Known known = common_half(a.operands[Role::kKey], a.operands[Role::kValue]);
  launch(pick_known(known, [&]<Known kKnown>() { return &attend_by_teams<kKnown>; }),
         a.groups * ceil_div(a.rows(), kDecodingRows) * job.split.parts, kThreads, stream,
         Job{job, static_cast<int>(std::bit_width(std::max(packs, 4U) - 1))});
  return true;
}

}  // namespace opweave::kernels::cuda::attention
