#include "opweave/ops/norm.hpp"

#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> norm_operators() {
  return {
      {.name = "batch_norm",
       .summary = "Normalizes the channels of x [N, C, ...] with the given statistics, then scales "
                  "and shifts them.",
       .inputs =
           {{"x"}, {"mean"}, {"variance"}, {"scale", Arity::optional}, {"bias", Arity::optional}},
       .outputs = {{"out"}},
       .options = schema_of(field("epsilon", &BatchNormOptions::epsilon)),
       .infer = [](const Problem& p) -> Specs {
         Expect(p, 0).floating().rank(2);
         for (int i = 1; i < 5; ++i) Expect(p, i).parameter_of(0).shape({p.input(0).shape()[1]});
         const double epsilon = p.options<BatchNormOptions>().epsilon;
         expect_option(p.op->name, epsilon >= 0, "epsilon", epsilon, "at least 0");
         return {spec_of(p.input(0))};
       }},
  };
}

Array batch_norm(const Array& x, const Array& mean, const Array& variance, const Array& scale,
                 const Array& bias, const BatchNormOptions& options, const Output& out) {
  return call<"batch_norm">({x, mean, variance, scale, bias}, options, out);
}

}  // namespace opweave
