// Attention's forward pass. A block keeps 64 rows of the result in registers and walks over tiles
// of keys with an online softmax, so the scores never reach memory. When the rows give too few
// blocks, the keys are split too, and a second kernel merges the parts in a fixed order.

#include "kernels/cuda/attention/parts.cuh"
#include "kernels/cuda/attention/tiles.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {
namespace attention {
namespace {

constexpr int kMergeThreads = 128;

/// One step of the online softmax: turns a tile's scores into weights for the values, and rescales
/// the sums that the rows have accumulated so far.
__device__ void weigh(Square& scores, Softmax (&softmax)[4], Slice& result,
                      const AttentionRules& rules) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    // As in `weight_for_values`, a NaN stays out of the result.
    const float kept = fmaxf(weigh_row(scores[i], softmax[i]), 0);
    result.for_row(i, [&](std::int64_t /*column*/, float& sum) { sum *= kept; });
  }
  for_square([&](int i, int j) { scores[i][j] = weight_for_values(scores[i][j], rules); });
}

__global__ __launch_bounds__(kTileThreads, kResidentBlocks) void attend_in_tiles(
    const __grid_constant__ ForwardJob job) {
  __shared__ Tiles tiles;
  const Attention& a = job.attention;
  // The first blocks take the last rows, which see the most keys and so take longest.
  unsigned number = gridDim.x - 1 - blockIdx.x;
  Slice result(take_digit(number, Slice::count(a.value_size())));
  const std::int64_t part = take_digit(number, job.split.parts);
  const std::int64_t row = kTile * take_digit(number, ceil_div(a.rows(), kTile));
  const Group group(a, number);
  if (!job.has_part(group, part)) return;
  const bool has_rows = warp_has_rows(a.rows() - row);

  Softmax softmax[4];
  const std::int64_t first = skip_hidden_tiles(group, row, job.first_key_of(group, part));
  const std::int64_t end = std::min(job.first_key_of(group, part + 1), end_key_of_tile(group, row));
  for (Corner corner{row, first}; corner.key < end; corner.key += kTile) {
    const Spans seen = keys_of_rows(group, corner);
    Square weights = scores_of(group, corner, seen, tiles);
    if (has_rows) weigh(weights, softmax, result, a.rules);
    drop(weights, group, corner);
    put_weights(weights, false, tiles);
    result.add_matmul(group, Role::kValue, corner.key, seen, tiles);
  }

  if (!has_rows) return;
#pragma unroll
  for (Softmax& of_row : softmax) of_row.sum = combine_in_warp(of_row.sum, Plus(), kSide);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (row + own_row(i) >= a.rows()) continue;
    const RowWriter writer(job, group, row + own_row(i), part, softmax[i]);
    if (result.first_column + own_column(0) == 0) writer.put_softmax();
    result.for_row(i, [&](std::int64_t column, float sum) { writer.put(column, sum); });
  }
}

/// Merges the parts of a row whose keys were split. There is a block for each row.
__global__ void merge_parts(const __grid_constant__ ForwardJob job) {
  const Attention& a = job.attention;
  unsigned number = blockIdx.x;
  const std::int64_t row = take_digit(number, a.rows());
  const Group group(a, number);

  const std::int64_t parts = job.parts_of(group);
  const auto part_at = [&](std::int64_t part) { return job.part_at(number, row, part); };
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  Softmax softmax;
  for (std::int64_t part = lane; part < parts; part += kWarpSize)
    softmax.largest = fmaxf(softmax.largest, part_at(part)[0]);
  softmax.largest = combine_in_warp(softmax.largest, Largest());
  for (std::int64_t part = lane; part < parts; part += kWarpSize)
    softmax.sum += weight_of(part_at(part)[0], softmax.largest) * part_at(part)[1];
  softmax.sum = combine_in_warp(softmax.sum, Plus());

  if (threadIdx.x == 0) group.line(Role::kLogSumExp, row).store(0, softmax.log_sum_exp());
  for (std::int64_t column = threadIdx.x; column < a.value_size(); column += kMergeThreads) {
    float value = 0;
#pragma unroll 8
    for (std::int64_t part = 0; part < parts; ++part) {
      const float* const own = part_at(part);
      value += fmaxf(weight_of(own[0], softmax.largest), 0) * own[ForwardJob::kHeader + column];
    }
    group.line(Role::kResult, row).store(column, value * softmax.normalizer(a.rules));
  }
}

std::int64_t row_blocks(const Attention& a) {
  return a.groups * ceil_div(a.rows(), kTile) * Slice::count(a.value_size());
}

}  // namespace
}  // namespace attention

KeySplit split_keys(const Attention& a, int multiprocessors) {
  using namespace attention;
  // With more parts, or fewer keys in each, the merge costs more than the split gains.
  constexpr std::int64_t kMostUsefulParts = 128;
  constexpr std::int64_t kFewestKeys = 128;

  const bool decoding = is_decoding(a);
  const std::int64_t blocks =
      decoding ? a.groups * ceil_div(a.rows(), kDecodingRows) : row_blocks(a);
  const int room = multiprocessors * (decoding ? kResidentDecodingBlocks : kResidentBlocks);
  const std::int64_t keys = std::max<std::int64_t>(a.band.keys_in_use(), 1);
  const std::int64_t wanted = std::clamp<std::int64_t>(room / blocks, 1, kMostUsefulParts);
  std::int64_t each = std::max(kTile * ceil_div(keys, wanted * kTile), kFewestKeys);
  if (decoding) each = std::min<std::int64_t>(each, kMostDecodingKeys);
  const std::int64_t parts = ceil_div(keys, each);
  const std::int64_t floats = a.groups * a.rows() * parts * (ForwardJob::kHeader + a.value_size());
  return {parts, each, parts == 1 ? 0 : floats * size_of(Element::f32)};
}

void attend(const Attention& a, const KeySplit& split, float* workspace, StreamHandle stream) {
  using namespace attention;
  const ForwardJob job{a, split, workspace};
  if (!decode(job, stream))
    launch(attend_in_tiles, row_blocks(a) * split.parts, kTileThreads, stream, job);
  if (split.parts > 1) launch(merge_parts, a.groups * a.rows(), kMergeThreads, stream, job);
}

}  // namespace opweave::kernels::cuda
