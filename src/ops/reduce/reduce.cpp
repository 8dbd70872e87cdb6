#include "opweave/ops/reduce.hpp"

#include <cmath>

#include "core/checked.hpp"
#include "core/layout/indices.hpp"
#include "ops/define.hpp"
#include "ops/reduce/reduced_axes.hpp"
#include "ops/shaped.hpp"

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
  r.degrees_of_freedom = static_cast<double>(r.count);
  return r;
}

void expect_numbers(const Problem& p) {
  if (p.input(0).dtype() == DType::boolean) Expect(p, 0).wrong_dtype("a floating or integer type");
}

/// Rejects empty reduced axes, over which a minimum or maximum has no value.
ReducedAxes axes_with_elements(const Problem& p, int x) {
  const ReducedAxes r = reduced_axes_of(p);
  if (r.count == 0) Expect(p, x).wrong_shape("reduced axes that are not empty");
  return r;
}

Specs infer_arithmetic(const Problem& p) {
  expect_numbers(p);
  return {Spec{p.input(0).dtype(), reduced_axes_of(p).result}};
}

Specs infer_moment(const Problem& p) {
  Expect(p, 0).floating();
  return infer_arithmetic(p);
}

Specs infer_extreme(const Problem& p) {
  return {Spec{p.input(0).dtype(), axes_with_elements(p, 0).result}};
}

Specs infer_position(const Problem& p) {
  return {Spec{DType::i64, axes_with_elements(p, 0).result}};
}

Specs infer_truth(const Problem& p) { return {Spec{DType::boolean, reduced_axes_of(p).result}}; }

Specs infer_gradient(const Problem& p) {
  const ReducedAxes r = reduced_axes_of(p);
  Expect(p, 0).floating().shape(r.result).dtype_of(p.input_count() - 1);
  return {Spec{p.input(0).dtype(), r.input}};
}

Specs infer_extreme_gradient(const Problem& p) {
  axes_with_elements(p, 1);
  return infer_gradient(p);
}

Specs infer_cumsum(const Problem& p) {
  expect_numbers(p);
  expect_axis(p.op->name, p.options<CumsumOptions>().axis, p.input(0).rank());
  return {spec_of(p.input(0))};
}

Specs infer_cumsum_gradient(const Problem& p) {
  Expect(p, 0).floating();
  return infer_cumsum(p);
}

Specs infer_cumprod_gradient(const Problem& p) {
  Expect(p, 1).dtype_of(0).shape(p.input(0).shape());
  return infer_cumsum_gradient(p);
}

using Infer = Specs (*)(const Problem&);

OpDef forward(std::string name, std::string summary, const Schema& options, Infer infer) {
  return {std::move(name), std::move(summary), {{"x"}}, {{"out"}}, options, infer};
}

OpDef backward(const std::string& of, std::vector<InputDef> inputs, const Schema& options,
               Infer infer = infer_gradient) {
  return {of + "_backward",  text("The gradient of ", of, "."),
          std::move(inputs), {{"grad_x"}},
          options,           infer};
}

}  // namespace

ReducedAxes reduced_axes_of(const Problem& problem) {
  const std::type_info& type = *problem.op->options.type;
  if (type == typeid(Shaped<ReduceOptions>)) {
    const auto& [options, x_shape] = problem.options<Shaped<ReduceOptions>>();
    expect_option(problem.op->name,
                  std::ranges::all_of(x_shape, [](std::int64_t size) { return size >= 0; }),
                  "x_shape", x_shape, "no negative size");
    return resolve(problem, x_shape, options);
  }
  const Shape& x = problem.input(problem.input_count() - 1).shape();
  if (type == typeid(ReduceOptions)) return resolve(problem, x, problem.options<ReduceOptions>());
  const auto& o = problem.options<VarianceOptions>();
  expect_option(problem.op->name, std::isfinite(o.correction) && o.correction >= 0, "correction",
                o.correction, "a finite number that is not negative");
  ReducedAxes r = resolve(problem, x, o);
  r.degrees_of_freedom = std::max(r.degrees_of_freedom - o.correction, 0.0);
  return r;
}

std::vector<OpDef> reduce_operators() {
  const Schema plain =
      schema_of(field("axes", &ReduceOptions::axes), field("keep_dims", &ReduceOptions::keep_dims));
  const Schema shaped = Shaped<ReduceOptions>::schema(plain);
  const Schema corrected = schema_of(field("axes", &VarianceOptions::axes),
                                     field("keep_dims", &VarianceOptions::keep_dims),
                                     field("correction", &VarianceOptions::correction));
  const Schema running =
      schema_of(field("axis", &CumsumOptions::axis), field("exclusive", &CumsumOptions::exclusive),
                field("reverse", &CumsumOptions::reverse));
  return {
      forward("sum", "The sum over some axes, or all.", plain, infer_arithmetic),
      forward("prod", "The product over some axes, or all.", plain, infer_arithmetic),
      forward("mean", "The mean over some axes, or all.", plain, infer_moment),
      forward("variance", "sum((x - mean)^2) / (count - correction) over some axes, or all.",
              corrected, infer_moment),
      forward("min", "The smallest element over some axes, or NaN if there is one.", plain,
              infer_extreme),
      forward("max", "The largest element over some axes, or NaN if there is one.", plain,
              infer_extreme),
      forward("argmin", "The position of the first NaN, or else of the first minimum.", plain,
              infer_position),
      forward("argmax", "The position of the first NaN, or else of the first maximum.", plain,
              infer_position),
      forward("all", "Whether every element over some axes differs from zero.", plain, infer_truth),
      forward("any", "Whether any element over some axes differs from zero.", plain, infer_truth),
      forward("cumsum", "The running sum along an axis.", running, infer_cumsum),
      forward("cumprod", "The running product along an axis.", running, infer_cumsum),
      backward("sum", {{"grad"}}, shaped),
      backward("mean", {{"grad"}}, shaped),
      backward("prod", {{"grad"}, {"x"}}, plain),
      backward("variance", {{"grad"}, {"x"}}, corrected),
      backward("min", {{"grad"}, {"x"}}, plain, infer_extreme_gradient),
      backward("max", {{"grad"}, {"x"}}, plain, infer_extreme_gradient),
      backward("cumsum", {{"grad"}}, running, infer_cumsum_gradient),
      backward("cumprod", {{"grad"}, {"x"}}, running, infer_cumprod_gradient),
  };
}

Array sum(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"sum">({x}, options, out);
}

Array prod(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"prod">({x}, options, out);
}

Array mean(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"mean">({x}, options, out);
}

Array min(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"min">({x}, options, out);
}

Array max(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"max">({x}, options, out);
}

Array argmin(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"argmin">({x}, options, out);
}

Array argmax(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"argmax">({x}, options, out);
}

Array all(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"all">({x}, options, out);
}

Array any(const Array& x, const ReduceOptions& options, const Output& out) {
  return call<"any">({x}, options, out);
}

Array variance(const Array& x, const VarianceOptions& options, const Output& out) {
  return call<"variance">({x}, options, out);
}

Array cumsum(const Array& x, const CumsumOptions& options, const Output& out) {
  return call<"cumsum">({x}, options, out);
}

Array sum_backward(const Array& grad, const Shape& x_shape, const ReduceOptions& options,
                   const Output& out) {
  return call<"sum_backward">({grad}, Shaped<ReduceOptions>{options, x_shape}, out);
}

Array mean_backward(const Array& grad, const Shape& x_shape, const ReduceOptions& options,
                    const Output& out) {
  return call<"mean_backward">({grad}, Shaped<ReduceOptions>{options, x_shape}, out);
}

Array prod_backward(const Array& grad, const Array& x, const ReduceOptions& options,
                    const Output& out) {
  return call<"prod_backward">({grad, x}, options, out);
}

Array min_backward(const Array& grad, const Array& x, const ReduceOptions& options,
                   const Output& out) {
  return call<"min_backward">({grad, x}, options, out);
}

Array max_backward(const Array& grad, const Array& x, const ReduceOptions& options,
                   const Output& out) {
  return call<"max_backward">({grad, x}, options, out);
}

Array variance_backward(const Array& grad, const Array& x, const VarianceOptions& options,
                        const Output& out) {
  return call<"variance_backward">({grad, x}, options, out);
}

Array cumsum_backward(const Array& grad, const CumsumOptions& options, const Output& out) {
  return call<"cumsum_backward">({grad}, options, out);
}

Array cumprod(const Array& x, const CumprodOptions& options, const Output& out) {
  return call<"cumprod">({x}, options, out);
}

Array cumprod_backward(const Array& grad, const Array& x, const CumprodOptions& options,
                       const Output& out) {
  return call<"cumprod_backward">({grad, x}, options, out);
}

}  // namespace opweave
