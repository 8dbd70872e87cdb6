#include <algorithm>

#include "core/layout/indices.hpp"
#include "graph/passes/passes.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::graph {
namespace {

using Kind = views::Recipe::Kind;

void simplify_permute(Rewriter& r, const Node& node) {
  const int rank = node.view.dims.size();
  Dims axes = node.view.dims;
  for (std::int64_t& axis : axes) axis = wrap_axis(axis, rank);
  const Node* const earlier = r.made_by(node.inputs[0], Kind::permute);
  if (earlier != nullptr) {
    for (std::int64_t& axis : axes)
      axis = wrap_axis(earlier->view.dims[static_cast<int>(axis)], rank);
  }
  const Array source = r[(earlier != nullptr ? *earlier : node).inputs[0]];
  if (axes == Dims::iota(rank)) return r.replace(node, source);
  if (earlier != nullptr || axes != node.view.dims) r.replace(node, source.permute(axes));
}

/// Frameworks flatten the batch axes before a matmul or linear layer and restore them afterwards,
/// and that second reshape would keep an epilogue from being fused. This moves it before the
/// matmul.
bool unflatten_matmul(Rewriter& r, const Node& reshape) {
  const ValueId flat = reshape.inputs[0];
  const Node* gemm = r.made_by(flat, "linear");
  if (gemm == nullptr) gemm = r.made_by(flat, "matmul");
  if (gemm == nullptr || r.uses(flat) != 1 || r.is_constant(flat)) return false;
  const Sizes& rows = r.type(gemm->inputs[0]).shape;
  Sizes shape = r.type(reshape.outputs[0]).shape;
  if (rows.size() != 2 || r.type(gemm->inputs[1]).shape.size() != 2 || shape.size() < 3 ||
      !same(shape.back(), r.type(flat).shape.back()) || shape.back() == 0) {
    return false;
  }
  shape.back() = rows.back();
  const NodeName named(gemm->name);
  std::vector<Array> operands;
  operands.reserve(gemm->inputs.size());
  for (const ValueId input : gemm->inputs) operands.push_back(r[input]);
  operands[0] = opweave::reshape(operands[0], shape);
  r.replace(reshape, r.replay(*gemm, operands));
  return true;
}

void simplify_view(Rewriter& r, const Node& node) {
  if (node.is(Kind::permute)) return simplify_permute(r, node);
  const ValueId x = node.inputs[0];
  const Sizes& shape = r.type(node.outputs[0]).shape;
  if (identical(shape, r.type(x).shape) && node.view.range.step > 0) return r.replace(node, r[x]);
  if (const Node* earlier = r.made_by(x, Kind::reshape); earlier && node.is(Kind::reshape))
    return r.replace(node, reshape(r[earlier->inputs[0]], shape));
  if (node.is(Kind::reshape) && unflatten_matmul(r, node)) return;
  // An index or a broadcast that neither drops nor repeats an element is just a reshape.
  if (!node.is(Kind::reshape) && !node.is(Kind::slice) &&
      identical(shape.product(), r.type(x).shape.product()) && shape.product().number() != 0)
    r.replace(node, reshape(r[x], shape));
}

void slices_for_split(Rewriter& r, const Node& node) {
  // Not `settings`, which would fix symbolic sizes.
  const auto& [sizes, given_axis] = OptionsView(node.options).as<SplitOptions>();
  const Array x = r[node.inputs[0]];
  const int axis = wrap_axis(given_axis, x.rank());
  const Sizes lengths = node.sizes.empty() ? Sizes(sizes) : node.sizes[0].sizes;
  Size start = 0;
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    const Size stop = start + lengths[lengths.size() == 1 ? 0 : i];
    if (node.outputs[i] != kNone) r.replace(node.outputs[i], slice(x, axis, start, stop));
    start = stop;
  }
}

}  // namespace

void simplify(Rewriter& r, const Node& node) {
  if (node.op == nullptr) return simplify_view(r, node);
  if (node.is("split")) return slices_for_split(r, node);
  if (!node.epilogue.empty() || node.inputs.empty()) return;
  const ValueId x = node.inputs[0];
  const Type& result = r.type(node.outputs[0]);
  const bool moves = node.is("copy") || node.is("cast") || node.is("concat");
  if (moves && node.inputs.size() == 1 && identical(result, r.type(x)))
    return r.replace(node, r[x]);
  if (node.is("copy")) return r.replace(node, cast(r[x], {result.dtype}));
  if (node.is("pad") && node.sizes.empty()) {
    const auto& options = node.settings<PadOptions>();
    const auto is_zero = [](const Dims& d) { return std::ranges::count(d, 0) == d.size(); };
    if (is_zero(options.before) && is_zero(options.after)) r.replace(node, r[x]);
  }
}

}  // namespace opweave::graph
