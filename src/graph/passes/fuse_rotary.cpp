// Finds `x * cos + concat(-second half of x, first half of x) * sin`, where the two halves of `cos`
// are equal, as are those of `sin`.

#include <utility>

#include "core/layout/indices.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/pattern.hpp"
#include "opweave/ops/attention.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::graph {
namespace {

using namespace patterns;
using Kind = views::Recipe::Kind;

/// Matches the first (0) or second (1) half of the last axis of the pattern variable x.
Pattern half(int which) {
  return [which, x = variable('x')](const Rewriter& r, ValueId value, Match& found) {
    const Node* const slice = r.made_by(value, Kind::slice);
    if (slice == nullptr || slice->view.range.step != 1) return false;
    Sizes doubled = r.type(value).shape;
    const Size size = std::exchange(doubled.back(), 2 * doubled.back());
    if (!same(doubled, r.type(slice->inputs[0]).shape) || size == 0) return false;
    for (const SizeOption& end : slice->sizes) end.sizes.fix();
    const std::int64_t start = slice->view.range.start.value_or(0);
    return (start < 0 ? start + (2 * size) : start) == which * size &&
           x(r, slice->inputs[0], found);
  };
}

/// Whether `value` is computed elementwise from a concat of one array with itself on the last axis.
/// Its halves are then known to be equal without reading them.
bool is_built_twice(const Rewriter& r, ValueId value) {
  const Size size = r.type(value).shape.back();
  while (!r.type(value).shape.empty() && same(r.type(value).shape.back(), size)) {
    const Node* const node = r.old().producer(value);
    if (node == nullptr || !node->epilogue.empty()) return false;
    if (node->is("concat")) {
      return node->inputs.size() == 2 && node->inputs[0] == node->inputs[1] &&
             same(2 * r.type(node->inputs[0]).shape.back(), size);
    }
    const auto scaled = as_scaled(r, value);
    if (!scaled && !node->is(Kind::reshape) && !node->is(Kind::broadcast) && !node->is("cast") &&
        !node->is("cos") && !node->is("sin")) {
      return false;
    }
    value = scaled ? scaled->first : node->inputs[0];
  }
  return false;
}

Array half_of(const Array& table, int which) {
  const Size size = sizes_of(table).back() / 2;
  return slice(table, -1, which * size, (which + 1) * size);
}

/// The array from which `table` takes whole rows, as a model looks positions up in a cached table.
ValueId source_of_rows(const Rewriter& r, ValueId table) {
  for (const Node* node = r.old().producer(table); node != nullptr && !r.is_constant(table);
       node = r.old().producer(table)) {
    const bool selects = node->is("index_select") || node->is(Kind::slice);
    if (!selects && !node->is(Kind::reshape)) break;
    const Sizes& from = r.type(node->inputs[0]).shape;
    if (from.empty() || !identical(from.back(), r.type(table).shape.back())) break;
    const std::int64_t axis = !selects                ? 0
                              : node->is(Kind::slice) ? node->view.dims[0]
                                                      : node->settings<IndexOptions>().axis;
    if (selects && wrap_axis(axis, from.size()) == from.size() - 1) break;
    table = node->inputs[0];
  }
  return table;
}

bool has_equal_halves(Rewriter& r, ValueId table) {
  if (is_built_twice(r, table)) return true;
  table = source_of_rows(r, table);
  if (is_built_twice(r, table)) return true;
  if (!r.is_constant(table)) return false;
  const Array values = r.read(table);
  return half_of(values, 0).to_vector<double>() == half_of(values, 1).to_vector<double>();
}

/// A rotation with the result of `node`, if it is one, whatever its tables hold.
std::optional<Match> match_rotation(const Rewriter& r, const Node& node) {
  static const Pattern turned = variable('t', call("concat", {call("neg", {half(1)}), half(0)}));
  static const Pattern rotation = call(
      "add", {call("mul", {turned, variable('s')}), call("mul", {variable('x'), variable('c')})});

  std::optional<Match> found = match(r, rotation, node.outputs[0]);
  if (!found) return std::nullopt;
  const Type& x = r.type((*found)['x']);
  const Sizes& table = r.type((*found)['c']).shape;
  const bool fits = same(r.type(node.outputs[0]), x) && same(r.type((*found)['t']), x) &&
                    same(r.type((*found)['s']).shape, table) && !table.empty() &&
                    same(table.back(), x.shape.back());
  return fits ? found : std::nullopt;
}

/// The array with its last axis as two axes: which half, and the place in it.
Array in_halves(const Array& array) {
  Sizes shape = sizes_of(array);
  shape.back() = shape.back() / 2;
  shape.insert(shape.size() - 1, 2);
  return reshape(array, shape);
}

}  // namespace

void fuse_rotary(Rewriter& r, const Node& node) {
  const std::optional<Match> found = match_rotation(r, node);
  if (!found) return;
  const ValueId cos = (*found)['c'];
  const ValueId sin = (*found)['s'];
  if (has_equal_halves(r, cos) && has_equal_halves(r, sin))
    r.replace(node, rotary_embedding(r[(*found)['x']], half_of(r[cos], 0), half_of(r[sin], 0)));
}

void rotate_through_views(Rewriter& r, const Node& node) {
  const std::optional<Match> found = match_rotation(r, node);
  if (!found || r.type((*found)['x']).shape.size() == kMaxRank) return;
  const Array x = in_halves(r[(*found)['x']]);
  const Array cos = in_halves(r[(*found)['c']]);
  const Array sin = in_halves(r[(*found)['s']]);
  const Array swapped = slice(x, -2, std::nullopt, std::nullopt, -1);
  const Array signs = Array::from_values({2, 1}, {-1, 1}).astype(x.dtype());
  const Array straight = mul(x, cos);
  r.replace(node,
            reshape(add(straight, mul(mul(swapped, signs), sin)), r.type(node.outputs[0]).shape));
}

}  // namespace opweave::graph
