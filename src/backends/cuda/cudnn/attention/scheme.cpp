#include "backends/cuda/cudnn/attention/scheme.hpp"

#include <algorithm>
#include <bit>

#include "backends/common/attention/rules.hpp"
#include "core/checked.hpp"
#include "kernels/cuda/attention/vendor_passes.hpp"
#include "opweave/ops/attention.hpp"

namespace opweave::cudnn {
namespace {

using kernels::cuda::vendor_attention::kVectorSize;
using kernels::cuda::vendor_attention::kWidestHead;

/// Up to this many queries for each key head, a call is bound by reading the keys. Our own kernel
/// splits those among blocks, and needs no padded copy of them.
constexpr std::int64_t kMostDecodingRows = 16;
/// cuDNN's tiles have up to this many keys, and its gradients have been seen to be NaN when the
/// last tile is only partly there.
constexpr std::int64_t kLeastBucket = 128;
/// The batch and the heads are axes of cuDNN's grid.
constexpr std::int64_t kLargestGridAxis = 65535;
constexpr std::int64_t kLongestSequence = 1 << 24;

/// 128, 256, 384, 512, 768, 1024, 1536 and so on. cuDNN compiles a kernel for each length that it
/// is shown, which takes about half a second, and it skips the tiles beyond the true lengths.
std::int64_t bucket_for(std::int64_t length) {
  const auto octave = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
  return round_up(length, std::max(octave / 4, kLeastBucket));
}

/// Declines unless an operand with these batch axes broadcasts along all of them or along none.
void require_one_batch_axis(const Shape& axes, std::int64_t batch) {
  if (axes.product() != 1 && axes.product() != batch)
    decline("it takes masks and lengths that broadcast along all batch axes or none");
}

void require_suitable(const Problem& problem, const AttentionScheme& scheme) {
  const AttentionGeometry& g = scheme.geometry;
  if (!is_half(scheme.dtype)) decline("it takes f16 or bf16");
  if (g.scores.product() == 0 || g.head_size == 0 || g.value_size == 0)
    decline("an operand is empty");
  if (g.queries == 1 || g.queries * g.group_size <= kMostDecodingRows)
    decline("our own kernel is for decoding");
  if (g.head_size % kVectorSize != 0 || g.value_size % kVectorSize != 0 ||
      std::max(g.head_size, g.value_size) > kWidestHead)
    decline("it takes head sizes that are multiples of ", kVectorSize, ", up to ", kWidestHead);
  if (std::max(scheme.batch, scheme.heads) > kLargestGridAxis ||
      std::max(g.queries, g.keys) > kLongestSequence)
    decline("it is too large for cuDNN");
  if (!std::isnormal(static_cast<float>(g.scale)) || g.scale < 0)
    decline("it takes a positive scale");
  if (g.selective) decline("it cannot replace a score");
  if (static_cast<float>(scheme.dropout) == 1) decline("it cannot drop every weight");
  if (problem.has(scheme.mask)) {
    const Shape& mask = problem.input(scheme.mask).shape();
    require_one_batch_axis(mask.first(std::max(mask.size() - 3, 0)), scheme.batch);
  }
  if (g.lengths) require_one_batch_axis(problem.input(*g.lengths).shape(), scheme.batch);
}

}  // namespace

AttentionScheme::AttentionScheme(const Problem& problem, bool bucketed)
    : query(problem.op->name == "attention" ? 0 : 1),
      mask(query == 0 ? 3 : 6),
      geometry(attention_geometry(problem, query)),
      dtype(problem.input(query).dtype()),
      batch(geometry.scores.first(geometry.scores.size() - 3).product()),
      heads(geometry.key_heads * geometry.group_size),
      dropout(problem.options<AttentionOptions>().dropout) {
  require_suitable(problem, *this);
  const AttentionGeometry& g = geometry;
  const auto& o = problem.options<AttentionOptions>();
  padded_queries = bucketed ? bucket_for(g.queries) : g.queries;
  padded_keys = bucketed ? bucket_for(g.keys) : g.keys;

  if ((problem.has(mask) || dropout > 0) && padded_keys % kVectorSize != 0)
    decline("the rows of its masks must be whole vectors");

  // The geometry's windows follow the lengths, and the graph must not.
  const auto window = [&](std::int64_t size) {
    return size < std::max(padded_queries, padded_keys) ? size : -1;
  };
  attending = {.left_window = window(o.left_window_size),
               .right_window = o.causal ? 0 : window(o.right_window_size)};
  const bool has_band = attending.left_window >= 0 || attending.right_window >= 0;
  attending.bottom_right = has_band && g.bottom_right && (g.lengths || g.queries != g.keys);
  bias_holds_band = attending.bottom_right && (problem.has(mask) || dropout > 0);
  if (bias_holds_band) attending = {};
  // cuDNN takes a band over more queries than keys only together with lengths.
  passes_lengths = g.lengths || padded_queries != g.queries || padded_keys != g.keys ||
                   (has_band && g.queries > g.keys);

  const kernels::AttentionBand band = attention_band(g);
  const auto sees_nothing = [&](std::int64_t row) {
    return band.first_key(row) >= band.end_key(row);
  };
  repairs = problem.has(mask) || g.lengths || sees_nothing(0) || sees_nothing(g.queries - 1) ||
            o.undefined_rows != UndefinedRows::zero_if_hidden || padded_queries != g.queries;
}

}  // namespace opweave::cudnn
