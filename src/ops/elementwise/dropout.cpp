#include "opweave/ops/dropout.hpp"

#include "ops/define.hpp"
#include "ops/elementwise/dropout.hpp"

namespace opweave {
namespace {

OpDef define(const char* name, const char* summary, const char* input, const char* output) {
  using O = DropoutOptions;
  return {.name = name,
          .summary = summary,
          .inputs = {{input}},
          .outputs = {{output}},
          .options = schema_of(run_time("probability", &O::probability), run_time("seed", &O::seed),
                               run_time("offset", &O::offset)),
          .infer = [](const Problem& p) -> Specs {
            Expect(p, 0).floating();
            return {spec_of(p.input(0))};
          },
          .check_run_time =
              [name](OptionsView options) {
                expect_probability(name, "probability", options.as<O>().probability);
              }};
}

}  // namespace

void expect_probability(std::string_view op, std::string_view name, double value) {
  expect_option(op, value >= 0 && value <= 1, name, value, "0 to 1");
}

std::vector<OpDef> dropout_operators() {
  return {
      define("dropout",
             "Zeroes elements at random and scales the rest by 1 / (1 - probability). For a fresh "
             "mask, advance the offset by a quarter of the elements, rounded up.",
             "x", "out"),
      define("dropout_backward", "The gradient of dropout, given the same options.", "grad",
             "grad_x"),
  };
}

Array dropout(const Array& x, const DropoutOptions& options, const Output& out) {
  return call<"dropout">({x}, options, out);
}

Array dropout_backward(const Array& grad, const DropoutOptions& options, const Output& out) {
  return call<"dropout_backward">({grad}, options, out);
}

}  // namespace opweave
