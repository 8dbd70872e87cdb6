#include "opweave/extend/expect.hpp"

#include <algorithm>

#include "core/layout/indices.hpp"

namespace opweave {

void Expect::mismatch(ErrorCode code, const std::string& expected) const {
  const Descriptor& input = problem_.input(input_);
  fail(code, problem_.op->name, ": ", problem_.input_name(input_), " has ",
       code == ErrorCode::dtype ? text("dtype ", input.dtype()) : text("shape ", input.shape()),
       ", expected ", expected);
}

const Expect& Expect::floating() const {
  return dtype({DType::f32, DType::f16, DType::bf16, DType::f64});
}

const Expect& Expect::dtype(std::initializer_list<DType> allowed) const {
  if (problem_.has(input_) && std::ranges::count(allowed, problem_.input(input_).dtype()) == 0) {
    wrong_dtype(allowed.size() > 1 ? "one of " : "", join(allowed));
  }
  return *this;
}

const Expect& Expect::dtype_of(int other) const {
  const DType expected = problem_.input(other).dtype();
  if (problem_.has(input_) && problem_.input(input_).dtype() != expected) {
    wrong_dtype(expected, ", as ", problem_.input_name(other), " has");
  }
  return *this;
}

const Expect& Expect::parameter_of(int other) const {
  const DType data = problem_.input(other).dtype();
  return is_half(data) ? dtype({data, DType::f32}) : dtype_of(other);
}

const Expect& Expect::rank(int least, int most) const {
  if (!problem_.has(input_)) return *this;
  const int actual = problem_.input(input_).rank();
  if (actual < least || actual > most) {
    wrong_shape(least == most ? text(least) : text(least, " to ", most), " axes");
  }
  return *this;
}

const Expect& Expect::shape(const Shape& expected) const {
  if (problem_.has(input_) && problem_.input(input_).shape() != expected) wrong_shape(expected);
  return *this;
}

const Expect& Expect::broadcasts_to(const Shape& target) const {
  if (problem_.has(input_) && broadcast_shapes(problem_.input(input_).shape(), target) != target) {
    wrong_shape("one that broadcasts to ", target);
  }
  return *this;
}

void expect_option(std::string_view op, bool valid, std::string_view name, const Value& value,
                   std::string_view expected) {
  if (!valid) {
    fail(ErrorCode::invalid_argument, op, ": ", name, " is ", to_string(value), ", expected ",
         expected);
  }
}

int expect_axis(std::string_view op, std::int64_t axis, int rank) {
  expect_option(op, axis >= -rank && axis < rank, "axis", axis,
                rank == 0 ? "an input that has axes" : text(-rank, " to ", rank - 1));
  return wrap_axis(axis, rank);
}

Shape broadcast_inputs(const Problem& problem) {
  Shape shape;
  for (int i = 0; i < problem.input_count(); ++i) {
    if (!problem.has(i)) continue;
    const auto both = broadcast_shapes(shape, problem.input(i).shape());
    if (!both) Expect(problem, i).wrong_shape("one that broadcasts with ", shape);
    shape = *both;
  }
  return shape;
}

}  // namespace opweave
