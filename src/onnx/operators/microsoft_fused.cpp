// ONNX Runtime's fused norms and activations. They are written as their parts, which the engine
// fuses again in its own way.

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::onnx {
namespace {

/// `x` plus input `i`, if the node has that.
Array with_bias(const Call& c, const Array& x, std::size_t i) {
  return c.has(i) ? add(x, c[i]) : x;
}

/// Runs the converter of ONNX's own norm `op` along the last axis, for all these outputs.
Results standard_norm(const Call& c, std::string_view op, const Results& inputs,
                      std::span<const std::string> outputs) {
  const Attributes attributes{{"epsilon", c.real("epsilon", 1e-12F)}};
  return operators().find(op)->second({c.opset, attributes, inputs, outputs, c.scope});
}

/// The fourth output is the sum that was normalized.
Results skip_layer_norm(const Call& c) {
  const Array sum = add(with_bias(c, c[0], 4), c[1]);
  Results results = standard_norm(c, "LayerNormalization", {sum, c[2], c.optional(3)},
                                  c.outputs.first(std::min<std::size_t>(c.outputs.size(), 3)));
  results.resize(3);
  results.push_back(sum);
  return results;
}

Results skip_rms_norm(const Call& c) {
  if (c.wants(1) || c.wants(2)) refuse("an output for the statistics");
  const Array sum = add(with_bias(c, c[0], 3), c[1]);
  return {standard_norm(c, "RMSNormalization", {sum, c[2]}, {})[0], {}, {}, sum};
}

Results quick_gelu(const Call& c) {
  const double alpha = c.real("alpha", 1.702F);
  if (alpha == 1) return {silu(c[0])};
  const Array x = widened(c[0]);
  return {as(mul(x, sigmoid(mul(x, scalar_like(x, alpha)))), c[0].dtype())};
}

}  // namespace

Converters microsoft_fused_operators() {
  return {
      {"SimplifiedLayerNormalization",
       [](const Call& c) { return operators().at("RMSNormalization")(c); }},
      {"com.microsoft.BiasGelu", [](const Call& c) { return Results{gelu(add(c[0], c[1]))}; }},
      {"com.microsoft.FastGelu",
       [](const Call& c) {
         return Results{gelu(with_bias(c, c[0], 1), {GeluApproximation::tanh})};
       }},
      {"com.microsoft.Gelu", [](const Call& c) { return Results{gelu(c[0])}; }},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
  };
}

}  // namespace opweave::onnx
