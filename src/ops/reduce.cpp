#include "opweave/ops/reduce.hpp"

#include "core/checked.hpp"
#include "core/indices.hpp"
#include "ops/define.hpp"
#include "ops/reduced_axes.hpp"

namespace opweave {
namespace {

template <class Options>
ReducedAxes resolve(const Problem& p, const Shape& x, const Options& o) {
  ReducedAxes r{x};
  const int rank = x.size();
  const Dims axes = o.axes.value_or(Dims::iota(rank));
  for (const std::int64_t axis : axes) {
    expect_option(
        p.op->name, axis >= -rank && axis < rank, "axes", axes,
        rank == 0 ? "none, as x has none" : text("values from ", -rank, " to ", rank - 1));
    expect_option(p.op->name, !std::exchange(r.reduced[wrap_axis(axis, rank)], true), "axes", axes,
                  "each axis at most once");
  }
  for (int axis = 0; axis < rank; ++axis) {
    r.kept.push_back(r.reduced[axis] ? 1 : x[axis]);
    if (!r.reduced[axis] || o.keep_dims) r.result.push_back(r.kept.back());
    if (r.reduced[axis]) r.count = checked_mul(r.count, x[axis]);
  }
  return r;
}

}  // namespace

ReducedAxes reduced_axes_of(const Problem& problem) {
  return resolve(problem, problem.input(0).shape(), problem.options<ReduceOptions>());
}

std::vector<OpDef> reduce_operators() {
  return {{"sum",
           "The sum over some axes.",
           {{"x"}},
           {{"out"}},
           schema_of(field("axes", &ReduceOptions::axes),
                     field("keep_dims", &ReduceOptions::keep_dims)),
           [](const Problem& p) -> Specs {
             if (p.input(0).dtype() == DType::boolean) Expect(p, 0).wrong_dtype("a number");
             return {Spec{p.input(0).dtype(), reduced_axes_of(p).result}};
           }}};
}

Array sum(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"sum">({x}, options, out);
}

}  // namespace opweave
