#include "opweave/ops/movement.hpp"

#include "core/checked.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

Specs infer_concat(const Problem& p) {
  Shape shape = p.input(0).shape();
  const int axis = expect_axis(p.op->name, p.options<ConcatOptions>().axis, shape.size());
  for (int i = 1; i < p.input_count(); ++i) {
    const Expect expect = Expect(p, i).dtype_of(0).rank(shape.size(), shape.size());
    Shape expected = shape;
    expected[axis] = p.input(i).shape()[axis];
    expect.shape(expected);
    shape[axis] = checked_add(shape[axis], expected[axis]);
  }
  return {Spec{p.input(0).dtype(), shape}};
}

}  // namespace

std::vector<OpDef> movement_operators() {
  return {
      {.name = "copy",
       .summary = "The elements of x, in any layout and, if dtype is given, any dtype.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = schema_of(field("dtype", &CopyOptions::dtype)),
       .infer = [](const Problem& p) -> Specs {
         const Descriptor& x = p.input(0);
         return {Spec{p.options<CopyOptions>().dtype.value_or(x.dtype()), x.shape()}};
       }},
      {.name = "concat",
       .summary = "Joins arrays along an axis.",
       .inputs = {{"arrays", Arity::many}},
       .outputs = {{"out"}},
       .options = schema_of(field("axis", &ConcatOptions::axis)),
       .infer = infer_concat},
  };
}

Array copy(const Array& x, const CopyOptions& options, const Output& out) {
  return call<"copy">({x}, options, out);
}

Array concat(std::span<const Array> arrays, const ConcatOptions& options, const Output& out) {
  Array result;
  invoke({op_named<"concat">(), arrays, options, {&out, 1}}, {&result, 1});
  return result;
}

}  // namespace opweave
