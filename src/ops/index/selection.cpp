#include "ops/index/selection.hpp"

#include "core/layout/indices.hpp"
#include "ops/shaped.hpp"
#include "opweave/extend/expect.hpp"
#include "opweave/ops/indexing.hpp"

namespace opweave {
namespace {

std::optional<std::int64_t> padding_row(const Problem& p, std::optional<std::int64_t> row,
                                        std::int64_t rows) {
  if (!row) return row;
  expect_option(p.op->name, *row >= -rows && *row < rows, "padding_index", *row,
                text("one of the ", rows, " rows"));
  return *row < 0 ? *row + rows : *row;
}

Selection along(const Problem& p, const Shape& table, std::int64_t axis) {
  // Rejects a shape from the options that no array can have.
  static_cast<void>(Descriptor(p.input(0).dtype(), table));
  return {table, expect_axis(p.op->name, axis, table.size())};
}

/// The fields of the selection that the operator and its options decide.
Selection from_options(const Problem& p) {
  const std::string& op = p.op->name;
  const Shape& first = p.input(0).shape();
  Selection s;
  if (op == "embedding") {
    Expect(p, 0).rank(2, 2);
    padding_row(p, p.options<EmbeddingOptions>().padding_index, first[0]);
    s = along(p, first, 0);
  } else if (op == "embedding_backward") {
    const auto& [options, shape] = p.options<Shaped<EmbeddingOptions>>();
    expect_option(op, shape.size() == 2, "weights_shape", shape, "2 axes");
    s = along(p, shape, 0);
    s.adds = true;
    s.ignored = padding_row(p, options.padding_index, shape[0]);
  } else if (op == "gather_backward" || op == "index_select_backward") {
    const auto& [options, shape] = p.options<Shaped<IndexOptions>>();
    s = along(p, shape, options.axis);
    s.adds = true;
  } else if (op.starts_with("scatter_reduce")) {
    s = along(p, first, p.options<ScatterReduceOptions>().axis);
  } else if (op.starts_with("scatter") || op == "index_put") {
    const auto& [axis, reduction] = p.options<ScatterOptions>();
    s = along(p, first, axis);
    s.adds = reduction == ScatterReduction::add;
  } else {
    s = along(p, first, p.options<IndexOptions>().axis);
    s.adds = op.starts_with("index_add");
  }
  s.per_element = op.starts_with("gather") || op.starts_with("scatter");
  for (int i = 0; i < std::ssize(p.op->inputs); ++i) {
    if (p.op->inputs[i].name == "source") s.source = i;
    if (p.op->inputs[i].name == "indices") s.first_input = i;
  }
  if (p.op->inputs.back().arity == Arity::many) s.inputs = p.input_count() - s.first_input;
  return s;
}

Shape items_of(const Problem& p, const Selection& s) {
  const Expect indices(p, s.first_input);
  if (s.per_element) {
    indices.rank(s.table.size(), s.table.size());
    for (int axis = 0; axis < s.table.size(); ++axis) {
      if (axis == s.axis || s.positions[axis] <= s.table[axis]) continue;
      indices.wrong_shape("one within ", s.table, " on every axis but ", s.axis);
    }
    return s.positions;
  }
  for (int i = 0; i < s.inputs; ++i) {
    Expect(p, s.first_input + i).rank(0, kMaxRank - s.table.size() + s.inputs);
  }
  Shape items = s.table.first(s.axis);
  items.append(s.positions);
  items.append(s.table.from(s.axis + s.inputs));
  return items;
}

}  // namespace

Selection selection_of(const Problem& problem) {
  Selection s = from_options(problem);
  if (s.axis + s.inputs > s.table.size()) {
    fail(ErrorCode::invalid_argument, "got ", s.inputs, " arrays of indices from axis ", s.axis,
         " on, expected at most ", s.table.size() - s.axis, " for shape ", s.table);
  }
  for (int input = s.first_input; input < s.first_input + s.inputs; ++input) {
    const Expect expect = Expect(problem, input).dtype({DType::i32, DType::i64});
    const auto both = broadcast_shapes(s.positions, problem.input(input).shape());
    if (!both) expect.wrong_shape("one that broadcasts with ", s.positions);
    s.positions = *both;
  }
  s.items = items_of(problem, s);
  // An index into an empty axis is always out of range. It is rejected here, because no kernel runs
  // if the result is empty.
  for (int i = 0; i < s.inputs; ++i) {
    if (s.table[s.axis + i] > 0 || s.positions.product() == 0) continue;
    Expect(problem, s.first_input + i).wrong_shape("no indices for the empty axis ", s.axis + i);
  }
  return s;
}

void index_out_of_range(const Selection& selection, int array, std::string_view name,
                        std::string_view value) {
  const int axis = selection.axis + array;
  const std::int64_t size = selection.table[axis];
  fail(ErrorCode::invalid_argument, name, " holds ", value, ", expected ", -size, " to ", size - 1,
       " for axis ", axis, " of shape ", selection.table);
}

}  // namespace opweave
