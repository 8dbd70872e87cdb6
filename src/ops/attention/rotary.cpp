#include "ops/attention/attention.hpp"
#include "ops/define.hpp"
#include "opweave/ops/attention.hpp"

namespace opweave {
namespace {

Specs infer_rotation(const Problem& p) {
  Expect(p, 0).floating().rank(1);
  const Expect expect_cos = Expect(p, 1).parameter_of(0).rank(1);
  Shape pairs = p.input(0).shape();
  const Shape& angles = p.input(1).shape();
  if (angles.back() > pairs.back() / 2) {
    expect_cos.wrong_shape("at most ", pairs.back() / 2, " on the last axis: one for each pair");
  }
  pairs.back() = angles.back();
  expect_cos.broadcasts_to(pairs);
  Expect(p, 2).dtype_of(1).shape(angles);
  return {spec_of(p.input(0))};
}

OpDef define(const char* name, const char* summary, const char* input, const char* output) {
  return {.name = name,
          .summary = summary,
          .inputs = {{input}, {"cos"}, {"sin"}},
          .outputs = {{output}},
          .options = schema_of(field("interleaved", &RotaryOptions::interleaved)),
          .infer = infer_rotation};
}

}  // namespace

std::vector<OpDef> rotary_operators() {
  return {
      define("rotary_embedding",
             "Rotates the first P pairs of x's last axis by angles whose cos and sin are [..., P].",
             "x", "out"),
      define("rotary_embedding_backward", "The gradient of rotary_embedding for x.", "grad",
             "grad_x"),
  };
}

Array rotary_embedding(const Array& x, const Array& cos, const Array& sin,
                       const RotaryOptions& options, const Output& out) {
  return call<"rotary_embedding">({x, cos, sin}, options, out);
}

Array rotary_embedding_backward(const Array& grad, const Array& cos, const Array& sin,
                                const RotaryOptions& options, const Output& out) {
  return call<"rotary_embedding_backward">({grad, cos, sin}, options, out);
}

}  // namespace opweave
