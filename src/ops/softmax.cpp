#include "opweave/ops/softmax.hpp"

#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> softmax_operators() {
  return {
      {.name = "softmax",
       .summary = "exp(x) / sum(exp(x)) along an axis.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = schema_of(field("axis", &SoftmaxOptions::axis)),
       .infer = [](const Problem& p) -> Specs {
         Expect(p, 0).floating();
         expect_axis(p.op->name, p.options<SoftmaxOptions>().axis, p.input(0).rank());
         return {spec_of(p.input(0))};
       }},
  };
}

Array softmax(const Array& x, const SoftmaxOptions& options, const Output& out) {
  return call<"softmax">({x}, options, out);
}

}  // namespace opweave
