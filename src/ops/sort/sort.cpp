#include "ops/sort/sort.hpp"

#include "ops/define.hpp"

namespace opweave {
namespace {

Specs infer_sorted(const Problem& p) {
  const Sorting sorting = sorting_of(p);
  Shape shape = p.input(0).shape();
  shape[sorting.axis] = sorting.kept;
  Specs specs(p.op->outputs.size(), Spec{p.input(0).dtype(), shape});
  specs.back() = Spec{DType::i64, shape};
  return specs;
}

Specs infer_search(const Problem& p) {
  Expect(p, 0).rank(1);
  const Expect expect_values = Expect(p, 1).dtype_of(0);
  const Shape& sequence = p.input(0).shape();
  const Shape& values = p.input(1).shape();
  const Shape lines = sequence.first(sequence.size() - 1);
  if (!lines.empty() && (values.size() != sequence.size() || values.first(lines.size()) != lines))
    expect_values.wrong_shape(lines, " and one more axis");
  return {Spec{DType::i64, values}};
}

}  // namespace

Sorting sorting_of(const Problem& problem) {
  const std::string& op = problem.op->name;
  const Shape& shape = problem.input(0).shape();
  if (op != "top_k") {
    const auto& o = problem.options<SortOptions>();
    const int axis = expect_axis(op, o.axis, shape.size());
    return {axis, o.descending, shape[axis]};
  }
  const auto& o = problem.options<TopKOptions>();
  const int axis = expect_axis(op, o.axis, shape.size());
  expect_option(op, o.k >= 0 && o.k <= shape[axis], "k", o.k,
                text("0 to the ", shape[axis], " elements of axis ", axis));
  return {axis, o.largest, o.k};
}

std::vector<OpDef> sort_operators() {
  const Schema sorting =
      schema_of(field("axis", &SortOptions::axis), field("descending", &SortOptions::descending));
  return {
      {.name = "sort",
       .summary = "The elements of each line along an axis in order, and where they were.",
       .inputs = {{"x"}},
       .outputs = {{"values"}, {"indices"}},
       .options = sorting,
       .infer = infer_sorted},
      {.name = "argsort",
       .summary = "The indices that sort each line along an axis.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = sorting,
       .infer = infer_sorted},
      {.name = "top_k",
       .summary = "The k greatest or least elements along an axis in order, and where they were.",
       .inputs = {{"x"}},
       .outputs = {{"values"}, {"indices"}},
       .options = schema_of(field("k", &TopKOptions::k), field("axis", &TopKOptions::axis),
                            field("largest", &TopKOptions::largest)),
       .infer = infer_sorted},
      {.name = "searchsorted",
       .summary = "The position in an ascending sequence at which to insert each value.",
       .inputs = {{"sequence"}, {"values"}},
       .outputs = {{"out"}},
       .options = schema_of(field("right", &SearchsortedOptions::right)),
       .infer = infer_search},
  };
}

Sorted<Array> sort(const Array& x, const SortOptions& options, const Sorted<Output>& out) {
  auto [values, indices] = call_for_all<"sort">({x}, options, {out.values, out.indices});
  return {std::move(values), std::move(indices)};
}

Array argsort(const Array& x, const SortOptions& options, const Output& out) {
  return call<"argsort">({x}, options, out);
}

Sorted<Array> top_k(const Array& x, const TopKOptions& options, const Sorted<Output>& out) {
  auto [values, indices] = call_for_all<"top_k">({x}, options, {out.values, out.indices});
  return {std::move(values), std::move(indices)};
}

Array searchsorted(const Array& sequence, const Array& values, const SearchsortedOptions& options,
                   const Output& out) {
  return call<"searchsorted">({sequence, values}, options, out);
}

}  // namespace opweave
