#include "opweave/ops/elementwise.hpp"

#include "ops/define.hpp"

namespace opweave {
namespace {

OpDef binary(std::string name, std::string summary) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .inputs = {{"a"}, {"b"}},
          .outputs = {{"out"}},
          .options = no_options(),
          .infer = [](const Problem& p) -> Specs {
            Expect(p, 1).dtype_of(0);
            return {Spec{p.input(0).dtype(), broadcast_inputs(p)}};
          }};
}

}  // namespace

std::vector<OpDef> elementwise_operators() {
  return {
      {.name = "relu",
       .summary = "max(x, 0), keeping NaN.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = [](const Problem& p) -> Specs {
         if (p.input(0).dtype() == DType::boolean) Expect(p, 0).wrong_dtype("a number type");
         return {spec_of(p.input(0))};
       }},
      binary("add", "a + b, with broadcasting."),
      binary("mul", "a * b, with broadcasting."),
  };
}

Array relu(const Array& x, const Output& out) { return call<"relu">({x}, NoOptions{}, out); }

Array add(const Array& a, const Array& b, const Output& out) {
  return call<"add">({a, b}, NoOptions{}, out);
}

Array mul(const Array& a, const Array& b, const Output& out) {
  return call<"mul">({a, b}, NoOptions{}, out);
}

}  // namespace opweave
