// Attention's gradients. Each has a launch of its own, in which a block keeps a tile of that
// gradient in registers and recomputes the softmax weights that it needs from the log-sum-exp. That
// repeats some matmuls, but needs no atomic addition, so every run gives the same bits.

#include "kernels/cuda/attention/tiles.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {
namespace attention {
namespace {

constexpr int kLanesForMean = 8;
constexpr int kMeansInBlock = kBlockSize / kLanesForMean;

__global__ void sum_grad_times_result(const __grid_constant__ Attention a) {
  unsigned number = blockIdx.x;
  const std::int64_t row = (kMeansInBlock * take_digit(number, ceil_div(a.rows(), kMeansInBlock))) +
                           (threadIdx.x / kLanesForMean);
  const Group group(a, number);
  const std::int64_t lane = threadIdx.x % kLanesForMean;
  float sum = 0;
  for (std::int64_t pack = lane; pack * kPackSize < a.value_size(); pack += kLanesForMean) {
    const Fetched grads = group.fetch_pack(Role::kGrad, row, pack * kPackSize);
    const Pack result = group.fetch_pack(Role::kResult, row, pack * kPackSize).get();
    const Pack grad = grads.get();
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) sum += grad[i] * result[i];
  }
  sum = combine_in_warp(sum, Plus(), kLanesForMean);
  if (lane == 0) group.line(Role::kMeans, row).store(0, sum);
}

/// Loads a per-row statistic, such as the log-sum-exp, for each of the thread's four rows.
__device__ Float4 load_rows(const Group& group, Role role, std::int64_t row) {
  Float4 values = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (row + own_row(i) < group.attention().rows()) values[i] = group.load(role, row + own_row(i));
  }
  return values;
}

/// Finds each row's shift and normalizer, with 64 rows to a block. The shift is the saved
/// log-sum-exp, unless that is so large that its rounding would spoil the weights. Only then does
/// the block go over the keys, to find the row's largest score and the sum of its weights.
__global__ __launch_bounds__(kTileThreads, kResidentBlocks) void find_normalizers(
    const __grid_constant__ Attention a) {
  __shared__ Tiles tiles;
  __shared__ bool must_walk;
  unsigned number = blockIdx.x;
  const std::int64_t row = kTile * take_digit(number, ceil_div(a.rows(), kTile));
  if (threadIdx.x == 0) must_walk = false;
  // The barriers in Group's constructor make `must_walk` visible to all threads.
  const Group group(a, number);
  const Float4 saved = load_rows(group, Role::kLogSumExp, row);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (a.rules.distrusts(saved[i])) must_walk = true;
  }
  __syncthreads();

  Softmax softmax[4];
  const std::int64_t end = must_walk ? end_key_of_tile(group, row) : 0;
  for (Corner corner{row, group.first_key(row)}; corner.key < end; corner.key += kTile) {
    Square scores = scores_of(group, corner, keys_of_rows(group, corner), tiles);
#pragma unroll
    for (int i = 0; i < 4; ++i) weigh_row(scores[i], softmax[i]);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float sum = end > 0 ? combine_in_warp(softmax[i].sum, Plus(), kSide) : 0;
    if (own_column(0) != 0) continue;
    const bool measured = a.rules.distrusts(saved[i]);
    group.line(Role::kShifts, row + own_row(i)).store(0, measured ? softmax[i].largest : saved[i]);
    group.line(Role::kNormalizers, row + own_row(i))
        .store(0, measured ? a.rules.normalizer(sum) : 1);
  }
}

/// Recomputes the thread's softmax weights in a tile, before dropout.
__device__ Square weights_of(const Group& group, Corner corner, const Spans& seen, Tiles& tiles) {
  Square weights = scores_of(group, corner, seen, tiles);
  const Float4 shifts = load_rows(group, Role::kShifts, corner.row);
  const Float4 normalizers = load_rows(group, Role::kNormalizers, corner.row);
  for_square(
      [&](int i, int j) { weights[i][j] = weight_of(weights[i][j], shifts[i]) * normalizers[i]; });
  return weights;
}

/// Turns weights into the gradients of their scores.
__device__ void through_softmax(Square& weights, const Group& group, Corner corner, Tiles& tiles) {
  Square grads = dot_products(group, Role::kGrad, Role::kValue, corner, tiles);
  drop(grads, group, corner);
  const Float4 means = load_rows(group, Role::kMeans, corner.row);
  for_square([&](int i, int j) { weights[i][j] *= grads[i][j] - means[i]; });
}

struct Job {
  Attention attention;
  Role gradient;
};

/// A block computes a tile of one gradient. For the query's it loops over a row of tiles of scores,
/// and for the key's or the value's over a column of them.
__global__ __launch_bounds__(kTileThreads,
                             kResidentBlocks) void sum_gradient(const __grid_constant__ Job job) {
  __shared__ Tiles tiles;
  const Attention& a = job.attention;
  const Attention::Operand& gradient = a.operands[job.gradient];
  const bool by_key = job.gradient != Role::kGradQuery;
  const bool of_value = job.gradient == Role::kGradValue;
  // The first blocks take the longest loops.
  unsigned number = by_key ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
  Slice sums(take_digit(number, Slice::count(gradient.columns)));
  const std::int64_t own = kTile * take_digit(number, ceil_div(gradient.rows, kTile));
  const Group group(a, number);

  const Role factor = of_value ? Role::kGrad : by_key ? Role::kQuery : Role::kKey;
  const std::int64_t first = by_key ? group.first_row(own) : group.first_key(own);
  const std::int64_t end = by_key ? group.end_row(std::min(own + kTile, group.band().length) - 1)
                                  : end_key_of_tile(group, own);
  for (std::int64_t other = first; other < end; other += kTile) {
    const Corner corner = by_key ? Corner{other, own} : Corner{own, other};
    const Spans seen = keys_of_rows(group, corner);
    Square weights = weights_of(group, corner, seen, tiles);
    if (of_value) {
      drop(weights, group, corner);
    } else {
      through_softmax(weights, group, corner, tiles);
    }
    put_weights(weights, by_key, tiles);
    sums.add_matmul(group, factor, other, by_key ? rows_of_keys(group, corner) : seen, tiles);
  }
  const float scale = of_value ? 1 : a.rules.scale();
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Line line = group.line(job.gradient, own + own_row(i));
    sums.for_row(i, [&](std::int64_t column, float sum) { line.store(column, scale * sum); });
  }
}

struct MaskJob {
  Attention attention;
  std::int64_t sharing;
};

/// A block computes a tile of the mask's gradient, by visiting every score that the tile of the
/// mask is added to.
__global__ __launch_bounds__(kTileThreads, kResidentBlocks) void sum_mask_gradient(
    const __grid_constant__ MaskJob job) {
  __shared__ Tiles tiles;
  const Attention& a = job.attention;
  const Attention::Operand& gradient = a.operands[Role::kGradMask];
  const bool one_row = gradient.rows == 1;
  const bool one_key = gradient.columns == 1;
  unsigned number = blockIdx.x;
  const std::int64_t key = kTile * take_digit(number, ceil_div(gradient.columns, kTile));
  const std::int64_t row = kTile * take_digit(number, ceil_div(gradient.rows, kTile));
  const std::int64_t first_group = number * std::max<std::int64_t>(job.sharing, 1);

  Square sums = {};
  for (std::int64_t shared = 0; shared < job.sharing; ++shared) {
    const Group group(a, first_group + shared);
    for (Corner corner{row, 0}; corner.row < (one_row ? a.rows() : row + 1); corner.row += kTile) {
      const std::int64_t end =
          std::min(one_key ? a.keys() : key + 1, group.end_key(corner.row + kTile - 1));
      for (corner.key = skip_hidden_tiles(group, corner.row, key); corner.key < end;
           corner.key += kTile) {
        const Spans seen = keys_of_rows(group, corner);
        Square grads = weights_of(group, corner, seen, tiles);
        through_softmax(grads, group, corner, tiles);
        for_square([&](int i, int j) {
          if (is_seen(a, corner, seen, i, j)) sums[i][j] += grads[i][j];
        });
      }
    }
  }

  put_weights(sums, false, tiles);
  // The barriers in Group's constructor make the tile visible to all threads.
  const Group group(a, first_group);
  const int rows = one_row ? 1 : kTile;
  const int keys = one_key ? 1 : kTile;
  for (int entry = static_cast<int>(threadIdx.x); entry < rows * keys; entry += kTileThreads) {
    float total = 0;
    for (int i = entry / keys; i < kTile; i += rows) {
      float of_row = 0;
      for (int j = entry % keys; j < kTile; j += keys) of_row += tiles.left[i][j / 4][j % 4];
      total += of_row;
    }
    group.line(Role::kGradMask, row + (entry / keys)).store(key + (entry % keys), total);
  }
}

}  // namespace
}  // namespace attention

void take_normalizers(const Attention& a, StreamHandle stream) {
  using namespace attention;
  launch(find_normalizers, a.groups * ceil_div(a.rows(), kTile), kTileThreads, stream, a);
}

void take_means(const Attention& a, StreamHandle stream) {
  using namespace attention;
  launch(sum_grad_times_result, a.groups * ceil_div(a.rows(), kMeansInBlock), kBlockSize, stream,
         a);
}

void differentiate(const Attention& a, Attention::Role gradient, StreamHandle stream) {
  using namespace attention;
  const Attention::Operand& output = a.operands[gradient];
  launch(sum_gradient, a.groups * ceil_div(output.rows, kTile) * Slice::count(output.columns),
         kTileThreads, stream, Job{a, gradient});
}

void differentiate_mask(const Attention& a, std::int64_t parts, std::int64_t sharing,
                        StreamHandle stream) {
  using namespace attention;
  const Attention::Operand& output = a.operands[Role::kGradMask];
  launch(sum_mask_gradient, parts * ceil_div(output.rows, kTile) * ceil_div(output.columns, kTile),
         kTileThreads, stream, MaskJob{a, sharing});
}

}  // namespace opweave::kernels::cuda
