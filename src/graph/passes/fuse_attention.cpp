// Finds `softmax(query * key^T) * value`, looking back from the second matmul.
//
// The fused call's options reproduce what the decomposition does with scores that are not finite. A
// row whose softmax is undefined gives zeros if an IsNaN guard follows the softmax, and NaN
// otherwise. A `where` on the scores becomes a selective mask (AttentionOptions::selective), since
// adding its fill value would not get rid of a score that is NaN or huge.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/layout/indices.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/pattern.hpp"
#include "opweave/ops/attention.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::graph {
namespace {

using namespace patterns;
using Kind = views::Recipe::Kind;

/// No exporter puts more calls than this between the first matmul and the softmax.
constexpr int kMaxSteps = 12;
/// A `where` counts as a mask if its fill value is at most this.
constexpr double kGreatestMaskFill = -1e30;

Sizes batch_of(const Sizes& shape) { return shape.first(shape.size() - 2); }
Sizes matrix_of(const Sizes& shape) { return shape.from(shape.size() - 2); }
Sizes joined(Sizes batch, const Sizes& matrix) {
  batch.append(matrix);
  return batch;
}

/// If `value` comes from a reshape of the batch axes alone, or from a cast between a half type and
/// f32, gives the operand of that. Otherwise kNone.
ValueId same_matrices_before(const Rewriter& r, ValueId value) {
  const Type& type = r.type(value);
  if (const Node* reshape = r.made_by(value, Kind::reshape)) {
    const Sizes& from = r.type(reshape->inputs[0]).shape;
    if (from.size() >= 2 && same(matrix_of(from), matrix_of(type.shape))) return reshape->inputs[0];
  }
  if (const Node* cast = r.made_by(value, "cast")) {
    const DType from = r.type(cast->inputs[0]).dtype;
    if (is_half(from) ? type.dtype == DType::f32 : from == DType::f32 && is_half(type.dtype))
      return cast->inputs[0];
  }
  return kNone;
}

/// An `add` or a `where` on the scores.
struct Masking {
  ValueId other() const { return node->inputs[node->is("add") ? 1 - side : 3 - side]; }

  const Node* node;
  /// The index of the scores among the node's inputs.
  int side;
};

/// How the softmax's input is computed: `query * key^T`, then scalar factors, then masks.
struct Scores {
  const Node* key_matmul;
  std::vector<Factor> factors = {};
  /// In the order of their calls, all after the factors and of one dtype and shape.
  std::vector<Masking> masks = {};
};

std::optional<Scores> scores_of(const Rewriter& r, ValueId value, int steps = kMaxSteps) {
  if (steps == 0 || r.uses(value) != 1) return std::nullopt;
  if (const Node* key_matmul = r.made_by(value, "matmul")) return Scores{key_matmul};
  if (const ValueId earlier = same_matrices_before(r, value); earlier != kNone)
    return scores_of(r, earlier, steps - 1);
  if (const auto scaled = as_scaled(r, value)) {
    std::optional<Scores> scores = scores_of(r, scaled->first, steps - 1);
    if (!scores || !scores->masks.empty()) return std::nullopt;
    scores->factors.push_back(scaled->second);
    return scores;
  }
  const Node* const sum = r.made_by(value, "add");
  const Node* const node = sum != nullptr ? sum : r.made_by(value, "where");
  if (node == nullptr) return std::nullopt;
  for (int side = sum != nullptr ? 0 : 1; side < std::ssize(node->inputs); ++side) {
    const Masking masking{node, side};
    if (!same(r.type(node->inputs[side]), r.type(value))) continue;
    if (sum == nullptr && !is_scalar(r, masking.other())) continue;
    std::optional<Scores> scores = scores_of(r, node->inputs[side], steps - 1);
    if (!scores) continue;
    if (!scores->masks.empty() && !same(r.type(scores->masks[0].node->outputs[0]), r.type(value)))
      break;
    scores->masks.push_back(masking);
    return scores;
  }
  return std::nullopt;
}

struct Probabilities {
  ValueId scores;
  /// The match of `where(is_nan(weights), 0, weights)` after the softmax, if the graph has that.
  std::optional<Match> guard;
};

std::optional<Probabilities> weights_of(const Rewriter& r, ValueId value) {
  static const Pattern guarded =
      call("where", {call("is_nan", {variable('w')}), number(0), variable('w')});
  while (r.uses(value) == 1 && same_matrices_before(r, value) != kNone)
    value = same_matrices_before(r, value);
  if (r.uses(value) != 1) return std::nullopt;
  std::optional<Match> guard = match(r, guarded, value);
  if (guard) value = (*guard)['w'];
  const Node* const softmax = r.made_by(value, "softmax");
  if (softmax == nullptr || r.uses(value) != (guard ? 2 : 1)) return std::nullopt;
  const int rank = r.type(value).shape.size();
  if (wrap_axis(softmax->settings<SoftmaxOptions>().axis, rank) != rank - 1) return std::nullopt;
  return Probabilities{softmax->inputs[0], std::move(guard)};
}

/// If `value` is another value times a scalar and has one use, appends the scalar to `factors` and
/// gives the other value. Otherwise gives `value`.
ValueId unscaled(const Rewriter& r, ValueId value, std::vector<Factor>& factors) {
  const auto scaled = as_scaled(r, value);
  if (!scaled || r.uses(value) != 1) return value;
  factors.push_back(scaled->second);
  return scaled->first;
}

ValueId before_reshape(const Rewriter& r, ValueId value) {
  const Node* const reshape = r.made_by(value, Kind::reshape);
  return reshape != nullptr ? reshape->inputs[0] : value;
}

/// If `value` is a transpose of the last two axes, perhaps followed by a reshape of the batch axes,
/// gives the transpose's operand: the keys, one in each row. Otherwise kNone.
ValueId before_transpose(const Rewriter& r, ValueId value) {
  const ValueId transposed = before_reshape(r, value);
  const Node* const permute = r.made_by(transposed, Kind::permute);
  if (permute == nullptr) return kNone;
  const int rank = permute->view.dims.size();
  if (rank < 2 ||
      permute->view.dims != joined(Dims::iota(rank - 2), {rank - 1, rank - 2}).example() ||
      !same(matrix_of(r.type(transposed).shape), matrix_of(r.type(value).shape))) {
    return kNone;
  }
  return permute->inputs[0];
}

/// Key or value heads that a broadcast repeats `times` times each, as exporters write grouped-query
/// attention. `distinct` has each head once.
struct Repeated {
  ValueId distinct = kNone;
  Size times = 1;
};

Repeated repeated_in(const Rewriter& r, ValueId value, const Sizes& matrix) {
  const Node* const broadcast =
      value == kNone ? nullptr : r.made_by(before_reshape(r, value), Kind::broadcast);
  if (broadcast == nullptr) return {};
  Sizes once = r.type(broadcast->outputs[0]).shape;
  if (once.size() < 3 || !same(matrix_of(once), matrix)) return {};
  const Size times = std::exchange(once[once.size() - 3], 1);
  if (!same(r.type(broadcast->inputs[0]).shape, once)) return {};
  return {broadcast->inputs[0], times};
}

struct Operands {
  Array query, key, value;
};

/// The query, key and value of the two matmuls, reshaped to the batch axes `batch`. Scalar factors
/// on the query and key move to `scores`. Repeated key and value heads are passed only once.
Operands operands_of(Rewriter& r, Scores& scores, const Node& value_matmul, Sizes batch) {
  const Node& key_matmul = *scores.key_matmul;
  const ValueId query = unscaled(r, key_matmul.inputs[0], scores.factors);
  const ValueId columns = unscaled(r, key_matmul.inputs[1], scores.factors);
  const ValueId value = value_matmul.inputs[1];
  ValueId rows = before_transpose(r, columns);
  if (rows != kNone) rows = unscaled(r, rows, scores.factors);
  const Array key = rows == kNone ? r[columns].transpose() : r[rows];
  const Sizes key_matrix = matrix_of(sizes_of(key));
  const Sizes value_matrix = matrix_of(r.type(value).shape);
  const Sizes key_batch = batch_of(r.type(columns).shape);

  const auto spread = [&](const Array& operand, const Node& user) {
    const Sizes matrix = matrix_of(sizes_of(operand));
    Sizes whole = joined(batch_of(r.type(user.outputs[0]).shape), matrix);
    if (same(whole, sizes_of(operand))) whole = sizes_of(operand);
    const Array repeated = broadcast_to(operand, whole);
    return same(whole, joined(batch, matrix)) ? repeated : reshape(repeated, joined(batch, matrix));
  };
  Operands operands{.query = spread(r[query], key_matmul), .key = {}, .value = {}};
  const Repeated keys = repeated_in(r, rows, key_matrix);
  const Repeated values = repeated_in(r, value, value_matrix);
  if (keys.times > 1 && keys.times == values.times && batch.back() % keys.times == 0 &&
      same(key_batch.product(), batch.product()) &&
      same(batch_of(r.type(value).shape).product(), batch.product())) {
    batch.back() = batch.back() / keys.times;
    operands.key = reshape(r[keys.distinct], joined(batch, key_matrix));
    operands.value = reshape(r[values.distinct], joined(batch, value_matrix));
  } else {
    operands.key = spread(reshape(key, joined(key_batch, key_matrix)), key_matmul);
    operands.value = spread(r[value], value_matmul);
  }
  return operands;
}

Array number_like(const Array& like, double value) {
  return Array::from_values<double>({}, {value}).astype(like.dtype());
}

/// Combines the masks into one, or gives no array if there is none. If any is a `where`, the result
/// is a selective mask: the values to add, stacked on a mask that is 0 where they replace the
/// score.
Array combined(Rewriter& r, std::span<const Masking> masks) {
  Array added;
  Array kept;
  for (const Masking& masking : masks) {
    const Array other = r[masking.other()];
    if (masking.node->is("add")) {
      added = added ? add(added, other) : other;
      continue;
    }
    const Array condition = r[masking.node->inputs[0]];
    const auto select = [&](const Array& of_scores, const Array& of_fill) {
      return masking.side == 1 ? where(condition, of_scores, of_fill)
                               : where(condition, of_fill, of_scores);
    };
    added = select(added ? added : number_like(other, 0), other);
    kept = select(kept ? kept : number_like(other, 1), number_like(other, 0));
  }
  if (!kept) return added;
  const Sizes part = joined({1}, sizes_of(added));
  return concat(std::array{reshape(added, part), broadcast_to(kept, part)}, {0});
}

/// The product of the factors, unless applying it at once could leave f32's range where applying
/// them one by one does not.
std::optional<double> joint_scale(Rewriter& r, std::span<const Factor> factors) {
  double scale = 1;
  for (const Factor& factor : factors) {
    const double value = factor.read(r);
    if ((std::abs(scale) - 1) * (std::abs(value) - 1) < 0) return std::nullopt;
    scale *= value;
  }
  return std::isnormal(static_cast<float>(scale)) ? std::optional(scale) : std::nullopt;
}

}  // namespace

void fuse_attention(Rewriter& r, const Node& node) {
  if (r.made_by(node.outputs[0], "matmul") == nullptr) return;
  const auto has_matrices = [&](const Node& gemm) {
    return !r.is_constant(gemm.inputs[1]) &&
           std::ranges::all_of(gemm.inputs, [&](ValueId v) { return r.type(v).shape.size() >= 2; });
  };
  const auto has_elements = [&](const Node& gemm) {
    return std::ranges::all_of(gemm.inputs,
                               [&](ValueId v) { return r.type(v).shape.product() > 0; });
  };
  if (!has_matrices(node)) return;
  const std::optional<Probabilities> weights = weights_of(r, node.inputs[0]);
  std::optional<Scores> scores = weights ? scores_of(r, weights->scores) : std::nullopt;
  if (!scores || !has_matrices(*scores->key_matmul)) return;
  if (!has_elements(node) || !has_elements(*scores->key_matmul)) return;
  const Type& result = r.type(node.outputs[0]);
  // Reshapes may regroup the batch axes. The fused call uses the grouping in which the masks were
  // applied, so that they broadcast as they did.
  const Type& frame =
      r.type((scores->masks.empty() ? scores->key_matmul : scores->masks[0].node)->outputs[0]);
  if (r.type(scores->key_matmul->outputs[0]).dtype != result.dtype ||
      (frame.dtype != result.dtype && frame.dtype != DType::f32) ||
      !same(batch_of(frame.shape).product(), batch_of(result.shape).product())) {
    return;
  }

  if (weights->guard && !weights->guard->numbers_agree(r)) return;
  bool selective = false;
  for (const Masking& masking : scores->masks) {
    if (!masking.node->is("where")) continue;
    if (frame.shape.size() == kMaxRank || !(*r.scalar(masking.other()) <= kGreatestMaskFill))
      return;
    selective = true;
  }
  const auto [query, key, value] =
      operands_of(r, *scores, node, frame.shape.size() > 2 ? batch_of(frame.shape) : Sizes{1});
  const std::optional<double> scale = joint_scale(r, scores->factors);
  if (!scale) return;

  const Array fused =
      attention(query, key, value, combined(r, scores->masks),
                {.scale = scale,
                 .undefined_rows = weights->guard ? UndefinedRows::zero : UndefinedRows::nan,
                 .selective = selective});
  r.replace(node, same(sizes_of(fused), result.shape) ? fused : reshape(fused, result.shape));
}

}  // namespace opweave::graph
