#include "opweave/ops/elementwise.hpp"

#include "core/layout/indices.hpp"
#include "ops/define.hpp"
#include "ops/elementwise/operand_dtypes.hpp"
#include "ops/elementwise/program_analysis.hpp"

namespace opweave {
namespace {

using enum ElementwiseDef::Conditioning;
using Term = ElementwiseDef::Term;

/// Bools take the logical functor, which unlike the bitwise one needs no integer arithmetic.
template <OpName logical>
std::string_view for_bools(OptionsView /*options*/, DType dtype) {
  return dtype == DType::boolean ? logical.letters.data() : "";
}

/// `traits` has no terms yet: the functor is the one of the operator's name.
OpDef binary(const std::string& name, Operands operands, std::string_view summary,
             ElementwiseDef traits = {}, Narrowing narrowing = {}) {
  traits.terms = {{name, {0, 1}}};
  if (!may_give_floats(operands)) traits.conditioning = discontinuous;
  return {.name = name,
          .summary = text(summary, ", with broadcasting."),
          .inputs = {{"a"}, {"b"}},
          .outputs = {{"out"}},
          .options = no_options(),
          .infer = [operands](const Problem& p) -> Specs {
            const DType dtype = expect_operands(p, 0, operands);
            Expect(p, 1).dtype_of(0);
            return {Spec{dtype, broadcast_inputs(p)}};
          },
          .takes_epilogue = may_give_floats(operands),
          .elementwise = std::move(traits),
          .narrowing = narrowing};
}

/// Checks that `grad` is the gradient of a result that these shapes broadcast to.
Specs gradient_specs(const Problem& p, const Shape& a, const Shape& b, const Shape& third = {}) {
  const auto both = broadcast_shapes(a, b);
  const auto all = both ? broadcast_shapes(*both, third) : std::nullopt;
  if (!all) {
    fail(ErrorCode::shape, p.op->name, ": the operands have shapes ", a, " and ", b,
         ", expected ones that broadcast ", both ? text("with ", third) : "together");
  }
  Expect(p, 0).floating().shape(*all);
  return {Spec{p.input(0).dtype(), a}, Spec{p.input(0).dtype(), b}};
}

/// `traits` has each gradient as it is before it is summed.
OpDef backward_from_values(const std::string& name, ElementwiseDef traits,
                           const std::string& a = "a", const std::string& b = "b") {
  return {.name = name + "_backward",
          .summary = text("The gradients of ", name, ", summed over the broadcast axes."),
          .inputs = {{"grad"}, {a}, {b}},
          .outputs = {{"grad_" + a}, {"grad_" + b}},
          .options = no_options(),
          .infer =
              [](const Problem& p) {
                Expect(p, 1).dtype_of(0);
                Expect(p, 2).dtype_of(0);
                return gradient_specs(p, p.input(1).shape(), p.input(2).shape());
              },
          .elementwise = std::move(traits)};
}

/// The options of the gradients that need no more of the operands than their shapes.
struct OperandShapes {
  Shape a_shape = {};
  Shape b_shape = {};
};

/// The input after `grad`, if there is one, is a condition.
OpDef backward_from_shapes(const std::string& name, std::vector<InputDef> inputs,
                           ElementwiseDef traits) {
  OpDef op = backward_from_values(name, std::move(traits));
  op.inputs = std::move(inputs);
  op.options = schema_of(field("a_shape", &OperandShapes::a_shape),
                         field("b_shape", &OperandShapes::b_shape));
  op.infer = [](const Problem& p) {
    const auto& [a, b] = p.options<OperandShapes>();
    if (p.input_count() == 1) return gradient_specs(p, a, b);
    Expect(p, 1).dtype({DType::boolean});
    return gradient_specs(p, a, b, p.input(1).shape());
  };
  return op;
}

template <OpName name>
BinaryGradients<Array> call_backward(std::initializer_list<Array> inputs, OptionsView options,
                                     const BinaryGradients<Output>& out) {
  auto [a, b] = call_for_all<name>(inputs, options, {out.a, out.b});
  return {std::move(a), std::move(b)};
}

}  // namespace

std::vector<OpDef> elementwise_operators() {
  using enum Operands;
  const ElementwiseDef commuting{.conditioning = good, .commutes = true};
  const ElementwiseDef jumping{.conditioning = discontinuous};
  const Narrowing narrow{Narrowing::When::if_data_is_narrow};
  const Term grad{"", {0}};
  const std::vector<int> all = {0, 1, 2};
  const std::vector<int> swapped = {0, 2, 1};
  return {
      binary("add", any, "a + b", commuting, narrow),
      binary("sub", numbers, "a - b", {.conditioning = good}),
      binary("mul", any, "a * b", commuting, narrow),
      binary("div", numbers, "a / b, truncated for integers", {.conditioning = good}),
      binary("fmod", numbers, "The remainder of a / b that has the sign of a", jumping),
      binary("remainder", numbers, "The remainder of a / b that has the sign of b", jumping),
      binary("pow", numbers, "a to the power of b"),
      binary("atan2", floats, "The angle of the point whose y is a and whose x is b", jumping),
      binary("minimum", any, "The smaller of a and b, keeping NaN", {.conditioning = good}),
      binary("maximum", any, "The larger of a and b, keeping NaN", {.conditioning = good}),
      binary("equal", predicate, "a == b"),
      binary("not_equal", predicate, "a != b"),
      binary("less", predicate, "a < b"),
      binary("less_equal", predicate, "a <= b"),
      binary("greater", predicate, "a > b"),
      binary("greater_equal", predicate, "a >= b"),
      binary("logical_and", predicate, "Whether both a and b are nonzero"),
      binary("logical_or", predicate, "Whether a or b is nonzero"),
      binary("logical_xor", predicate, "Whether just one of a and b is nonzero"),
      binary("bitwise_and", bits, "The bits that both a and b have",
             {.variant = for_bools<"logical_and">}),
      binary("bitwise_or", bits, "The bits that a or b has", {.variant = for_bools<"logical_or">}),
      binary("bitwise_xor", bits, "The bits that just one of a and b has",
             {.variant = for_bools<"logical_xor">}),
      {.name = "prelu",
       .summary = "x if it is positive, otherwise weights * x. The weights broadcast to x.",
       .inputs = {{"x"}, {"weights"}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = [](const Problem& p) -> Specs {
         Expect(p, 0).floating();
         Expect(p, 1).dtype_of(0).broadcasts_to(p.input(0).shape());
         return {spec_of(p.input(0))};
       },
       .takes_epilogue = true,
       .elementwise = ElementwiseDef{{{"prelu", {0, 1}}}, good}},
      {.name = "where",
       .summary = "a where the condition holds and b elsewhere, with broadcasting.",
       .inputs = {{"condition"}, {"a"}, {"b"}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = [](const Problem& p) -> Specs {
         Expect(p, 0).dtype({DType::boolean});
         Expect(p, 2).dtype_of(1);
         return {Spec{p.input(1).dtype(), broadcast_inputs(p)}};
       },
       .takes_epilogue = true,
       .elementwise = ElementwiseDef{{{"where", all}}, good}},
      {.name = "add_n",
       .summary = "The sum of any number of arrays, with broadcasting.",
       .inputs = {{"arrays", Arity::many}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = [](const Problem& p) -> Specs {
         for (int i = 1; i < p.input_count(); ++i) Expect(p, i).dtype_of(0);
         return {Spec{p.input(0).dtype(), broadcast_inputs(p)}};
       },
       .elementwise = ElementwiseDef{{{"add", {0, 1}}}, good}},
      {.name = "cast",
       .summary = "The elements of x in another dtype, converted as copy converts them.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = schema_of(field("dtype", &CastOptions::dtype)),
       .infer = [](const Problem& p) -> Specs {
         return {Spec{p.options<CastOptions>().dtype, p.input(0).shape()}};
       },
       .elementwise = ElementwiseDef{{{"", {0}}}, discontinuous}},
      {.name = "elementwise",
       .summary = "Any calls of elementwise operators, as one pass over memory.",
       .inputs = {},
       .outputs = {{"results", Arity::many}},
       .options = no_options(),
       .infer = infer_program,
       .takes_epilogue = true,
       .rounds_near_one = true},
      backward_from_shapes("add", {{"grad"}}, {{grad, grad}, good}),
      backward_from_shapes("sub", {{"grad"}}, {{grad, {"neg", {0}}}, good}),
      backward_from_shapes("where", {{"grad"}, {"condition"}},
                           {{{"where_grad_a", {0, 1}}, {"where_grad_b", {0, 1}}}, good}),
      backward_from_values("mul", {{{"mul", {0, 2}}, {"mul", {0, 1}}}, good}),
      backward_from_values("div", {{{"div", {0, 2}}, {"div_grad_b", all}}, good}),
      backward_from_values("fmod", {{grad, {"fmod_grad_b", all}}, discontinuous}),
      backward_from_values("remainder", {{grad, {"remainder_grad_b", all}}, discontinuous}),
      backward_from_values("pow", {{{"pow_grad_a", all}, {"pow_grad_b", all}}}),
      backward_from_values("atan2", {{{"atan2_grad_a", all}, {"atan2_grad_b", all}}}),
      backward_from_values("minimum",
                           {{{"maximum_grad_a", swapped}, {"maximum_grad_a", all}}, discontinuous}),
      backward_from_values("maximum",
                           {{{"maximum_grad_a", all}, {"maximum_grad_a", swapped}}, discontinuous}),
      backward_from_values("prelu",
                           {{{"prelu_grad_x", all}, {"prelu_grad_weights", {0, 1}}}, discontinuous},
                           "x", "weights"),
  };
}

Array add(const Array& a, const Array& b, const Output& out) {
  return call<"add">({a, b}, NoOptions{}, out);
}
Array sub(const Array& a, const Array& b, const Output& out) {
  return call<"sub">({a, b}, NoOptions{}, out);
}
Array mul(const Array& a, const Array& b, const Output& out) {
  return call<"mul">({a, b}, NoOptions{}, out);
}
Array add_n(std::span<const Array> arrays, const Output& out) {
  Array result;
  invoke({op_named<"add_n">(), arrays, NoOptions{}, {&out, 1}}, {&result, 1});
  return result;
}
Array div(const Array& a, const Array& b, const Output& out) {
  return call<"div">({a, b}, NoOptions{}, out);
}
Array fmod(const Array& a, const Array& b, const Output& out) {
  return call<"fmod">({a, b}, NoOptions{}, out);
}
Array remainder(const Array& a, const Array& b, const Output& out) {
  return call<"remainder">({a, b}, NoOptions{}, out);
}
Array pow(const Array& a, const Array& b, const Output& out) {
  return call<"pow">({a, b}, NoOptions{}, out);
}
Array atan2(const Array& a, const Array& b, const Output& out) {
  return call<"atan2">({a, b}, NoOptions{}, out);
}
Array minimum(const Array& a, const Array& b, const Output& out) {
  return call<"minimum">({a, b}, NoOptions{}, out);
}
Array maximum(const Array& a, const Array& b, const Output& out) {
  return call<"maximum">({a, b}, NoOptions{}, out);
}
Array prelu(const Array& x, const Array& weights, const Output& out) {
  return call<"prelu">({x, weights}, NoOptions{}, out);
}
Array where(const Array& condition, const Array& a, const Array& b, const Output& out) {
  return call<"where">({condition, a, b}, NoOptions{}, out);
}
Array equal(const Array& a, const Array& b, const Output& out) {
  return call<"equal">({a, b}, NoOptions{}, out);
}
Array not_equal(const Array& a, const Array& b, const Output& out) {
  return call<"not_equal">({a, b}, NoOptions{}, out);
}
Array less(const Array& a, const Array& b, const Output& out) {
  return call<"less">({a, b}, NoOptions{}, out);
}
Array less_equal(const Array& a, const Array& b, const Output& out) {
  return call<"less_equal">({a, b}, NoOptions{}, out);
}
Array greater(const Array& a, const Array& b, const Output& out) {
  return call<"greater">({a, b}, NoOptions{}, out);
}
Array greater_equal(const Array& a, const Array& b, const Output& out) {
  return call<"greater_equal">({a, b}, NoOptions{}, out);
}
Array logical_and(const Array& a, const Array& b, const Output& out) {
  return call<"logical_and">({a, b}, NoOptions{}, out);
}
Array logical_or(const Array& a, const Array& b, const Output& out) {
  return call<"logical_or">({a, b}, NoOptions{}, out);
}
Array logical_xor(const Array& a, const Array& b, const Output& out) {
  return call<"logical_xor">({a, b}, NoOptions{}, out);
}
Array bitwise_and(const Array& a, const Array& b, const Output& out) {
  return call<"bitwise_and">({a, b}, NoOptions{}, out);
}
Array bitwise_or(const Array& a, const Array& b, const Output& out) {
  return call<"bitwise_or">({a, b}, NoOptions{}, out);
}
Array bitwise_xor(const Array& a, const Array& b, const Output& out) {
  return call<"bitwise_xor">({a, b}, NoOptions{}, out);
}
Array cast(const Array& x, const CastOptions& options, const Output& out) {
  return call<"cast">({x}, options, out);
}

BinaryGradients<Array> add_backward(const Array& grad, const Shape& a_shape, const Shape& b_shape,
                                    const BinaryGradients<Output>& out) {
  return call_backward<"add_backward">({grad}, OperandShapes{a_shape, b_shape}, out);
}
BinaryGradients<Array> sub_backward(const Array& grad, const Shape& a_shape, const Shape& b_shape,
                                    const BinaryGradients<Output>& out) {
  return call_backward<"sub_backward">({grad}, OperandShapes{a_shape, b_shape}, out);
}
BinaryGradients<Array> where_backward(const Array& grad, const Array& condition,
                                      const Shape& a_shape, const Shape& b_shape,
                                      const BinaryGradients<Output>& out) {
  return call_backward<"where_backward">({grad, condition}, OperandShapes{a_shape, b_shape}, out);
}
BinaryGradients<Array> mul_backward(const Array& grad, const Array& a, const Array& b,
                                    const BinaryGradients<Output>& out) {
  return call_backward<"mul_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> div_backward(const Array& grad, const Array& a, const Array& b,
                                    const BinaryGradients<Output>& out) {
  return call_backward<"div_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> fmod_backward(const Array& grad, const Array& a, const Array& b,
                                     const BinaryGradients<Output>& out) {
  return call_backward<"fmod_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> remainder_backward(const Array& grad, const Array& a, const Array& b,
                                          const BinaryGradients<Output>& out) {
  return call_backward<"remainder_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> pow_backward(const Array& grad, const Array& a, const Array& b,
                                    const BinaryGradients<Output>& out) {
  return call_backward<"pow_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> atan2_backward(const Array& grad, const Array& a, const Array& b,
                                      const BinaryGradients<Output>& out) {
  return call_backward<"atan2_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> minimum_backward(const Array& grad, const Array& a, const Array& b,
                                        const BinaryGradients<Output>& out) {
  return call_backward<"minimum_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> maximum_backward(const Array& grad, const Array& a, const Array& b,
                                        const BinaryGradients<Output>& out) {
  return call_backward<"maximum_backward">({grad, a, b}, NoOptions{}, out);
}
BinaryGradients<Array> prelu_backward(const Array& grad, const Array& x, const Array& weights,
                                      const BinaryGradients<Output>& out) {
  return call_backward<"prelu_backward">({grad, x, weights}, NoOptions{}, out);
}

}  // namespace opweave
