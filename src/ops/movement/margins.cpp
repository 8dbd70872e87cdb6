#include "ops/movement/margins.hpp"

#include <algorithm>

#include "opweave/extend/expect.hpp"

namespace opweave {
namespace {

/// No array is longer, and within this bound sums of sizes and amounts cannot overflow.
constexpr std::int64_t kMaxAmount = std::int64_t{1} << 60;

Dims for_every_axis(const Problem& problem, std::string_view name, const Dims& amounts) {
  const int rank = problem.input(0).rank();
  expect_option(problem.op->name, amounts.size() <= rank, name, amounts,
                text("at most ", rank, " amounts"));
  for (const std::int64_t amount : amounts) {
    expect_option(problem.op->name, amount >= -kMaxAmount && amount <= kMaxAmount, name, amounts,
                  "amounts of at most 2^60");
  }
  Dims all = Dims::filled(rank - amounts.size(), 0);
  all.append(amounts);
  return all;
}

}  // namespace

Margins::Margins(const Problem& problem)
    : before(for_every_axis(problem, "before", problem.options<PadOptions>().before)),
      after(for_every_axis(problem, "after", problem.options<PadOptions>().after)),
      mode(problem.options<PadOptions>().mode) {}

void Margins::check_against(const Problem& problem, const Shape& shape) const {
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t size = shape[axis];
    const auto [least, most] = std::minmax({before[axis], after[axis]});
    const auto require = [&](bool valid, std::string_view expected) {
      if (valid || (least == 0 && most == 0)) return;
      fail(ErrorCode::invalid_argument, problem.op->name, ": axis ", axis, " of size ", size,
           " gets ", before[axis], " before and ", after[axis], " after, expected ", expected,
           " in ", choices(mode)[static_cast<int>(mode)], " mode");
    };
    require(mode == PadMode::constant || least >= 0, "no negative amount");
    switch (mode) {
      case PadMode::constant:
        require(size + least >= 0 && size + least + most >= 0, "at most its size to be cropped");
        break;
      case PadMode::reflect: require(most < size, "less than its size"); break;
      case PadMode::replicate: require(size > 0, "an element to repeat"); break;
      case PadMode::circular: require(most <= size, "at most its size"); break;
    }
  }
}

Shape Margins::around(Shape shape) const {
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  return shape;
}

Margins Margins::negated() const {
  Margins result = *this;
  std::ranges::transform(before, result.before.begin(), std::negate());
  std::ranges::transform(after, result.after.begin(), std::negate());
  return result;
}

}  // namespace opweave
