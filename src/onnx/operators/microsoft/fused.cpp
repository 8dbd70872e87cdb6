// ONNX Runtime's fused norms, activations and layers. They are written as their parts, which the
// engine fuses again in its own way.

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/matmul.hpp"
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

/// `transBatch` says that a factor's first axis is its matrices' rows.
Results scaled_matmul(const Call& c) {
  const auto factor = [&](std::size_t i, std::string_view letter) {
    Array x = c[i];
    if (x.rank() > 2 && c.flag(text("transBatch", letter))) {
      Dims axes = Dims::iota(x.rank()).from(1);
      axes.insert(x.rank() - 2, 0);
      x = x.permute(axes);
    }
    return x.rank() > 1 && c.flag(text("trans", letter)) ? x.transpose() : x;
  };
  const double alpha = c.real("alpha", 1);
  if (alpha == 1) return {matmul(factor(0, "A"), factor(1, "B"))};
  const Array product = matmul(widened(factor(0, "A")), widened(factor(1, "B")));
  return {as(mul(product, scalar_like(product, alpha)), c[0].dtype())};
}

/// Runs the converter that the attribute "activation" names, with these attributes.
Results activated(const Call& c, const Array& x, const Attributes& attributes) {
  const std::string name = c.find<std::string>("activation").value_or("");
  if (name.empty()) return {x};
  c.choice("activation", {"Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu",
                          "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  // In this opset, Clip's bounds are attributes.
  constexpr std::int64_t kOpset = 10;
  return operators().at(name)({kOpset, attributes, {&x, 1}, c.outputs, c.scope});
}

/// The fourth input is added before the activation.
Results fused_conv(const Call& c) {
  const Array y = operators().at("Conv")(c)[0];
  const auto values =
      c.find<std::vector<double>>("activation_params").value_or(std::vector<double>());
  Attributes attributes;
  if (!values.empty()) attributes["alpha"] = attributes["min"] = values[0];
  if (values.size() > 1) attributes["beta"] = attributes["max"] = values[1];
  return activated(c, with_bias(c, y, 3), attributes);
}

Results fused_gemm(const Call& c) {
  Attributes attributes;
  for (const char* name : {"alpha", "beta", "gamma"}) {
    if (const auto value = c.find<double>(text("activation_", name))) attributes[name] = *value;
  }
  return activated(c, operators().at("Gemm")(c)[0], attributes);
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
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", scaled_matmul},
      {"com.microsoft.Gelu", [](const Call& c) { return Results{gelu(c[0])}; }},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
  };
}

}  // namespace opweave::onnx
