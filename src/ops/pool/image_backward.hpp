#pragma once

#include "ops/define.hpp"
#include "ops/shaped.hpp"

/// What pooling and resize share: `x` is an image, and their backward operators take its shape.
namespace opweave {

/// Checks that the option `x_shape` fits `grad`, the first input, and returns the options.
template <class Options>
const Options& image_backward(const Problem& problem) {
  Expect(problem, 0).floating().rank(3, 5);
  const Shape& grad = problem.input(0).shape();
  const auto& options = problem.options<Options>();
  const Shape& x = options.shape;
  expect_option(
      problem.op->name,
      x.size() == grad.size() && x.first(2) == grad.first(2) && std::ranges::min(x.from(2)) > 0,
      "x_shape", x,
      text("the batch and channels of grad, ", grad.first(2), ", and then ", grad.size() - 2,
           " positive size(s)"));
  return options;
}

/// Checks that the first input is [N, C, ...] with at least one pixel, and returns its shape.
inline const Shape& expect_pixels(const Problem& problem) {
  const Expect expect_x = Expect(problem, 0).rank(3, 5);
  const Shape& x = problem.input(0).shape();
  if (x.from(2).product() == 0) expect_x.wrong_shape("spatial axes that are not empty");
  return x;
}

}  // namespace opweave
