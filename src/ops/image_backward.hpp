#pragma once

#include <cstring>

#include "ops/define.hpp"

/// What pooling and resize share: `x` is an image, and their backward operators take its shape.
namespace opweave {

/// The options of a backward operator: those of the forward one, then `x_shape`.
template <class Forward>
struct ImageBackward {
  Forward forward = {};
  Shape x_shape = {};

  static Schema schema(Schema of_forward) {
    // The forward fields take the address of the whole for that of its first member.
    static_assert(std::is_standard_layout_v<ImageBackward>);
    static_assert(sizeof(ImageBackward) <= Options::kMaxBytes);
    const ImageBackward defaults;
    Schema result{&typeid(ImageBackward), std::move(of_forward.fields),
                  std::vector<std::byte>(sizeof defaults)};
    result.fields.push_back(field("x_shape", &ImageBackward::x_shape).field);
    std::memcpy(result.defaults.data(), &defaults, sizeof defaults);
    return result;
  }

  /// The problem's options, once `x_shape` is seen to fit `grad`, the first input.
  static const ImageBackward& of(const Problem& problem) {
    Expect(problem, 0).floating().rank(3, 5);
    const Shape& grad = problem.input(0).shape();
    const auto& options = problem.options<ImageBackward>();
    const Shape& x = options.x_shape;
    expect_option(
        problem.op->name,
        x.size() == grad.size() && x.first(2) == grad.first(2) && std::ranges::min(x.from(2)) > 0,
        "x_shape", x,
        text("the batch and channels of grad, ", grad.first(2), ", and then ", grad.size() - 2,
             " positive size(s)"));
    return options;
  }
};

/// The shape of the first input, once it is seen to be [N, C, ...] with at least one pixel.
inline const Shape& expect_pixels(const Problem& problem) {
  const Expect expect_x = Expect(problem, 0).rank(3, 5);
  const Shape& x = problem.input(0).shape();
  if (x.from(2).product() == 0) expect_x.wrong_shape("spatial axes that are not empty");
  return x;
}

}  // namespace opweave
