#include "ops/conv/fused_convs.hpp"

#include "ops/define.hpp"

namespace opweave::fused_convs {
namespace {

/// Checks a pointwise layer and its bias, which follows it. Gives the channels of its result.
std::int64_t check_pointwise(const Problem& p, int weights, std::int64_t channels) {
  if (!p.has(weights)) {
    if (p.has(weights + 1)) Expect(p, weights + 1).wrong_shape("no bias without its weights");
    return channels;
  }
  Expect(p, weights).rank(4, 4);
  const std::int64_t filters = p.input(weights).shape()[0];
  Expect(p, weights).shape({filters, channels, 1, 1});
  Expect(p, weights + 1).shape({filters});
  return filters;
}

void check_images(const Problem& p) {
  for (int i = 0; i < p.input_count(); ++i) Expect(p, i).dtype({DType::f32});
  Expect(p, 0).rank(4, 4);
}

Specs infer_separable(const Problem& p) {
  check_images(p);
  const Shape& x = p.input(0).shape();
  const std::int64_t channels = check_pointwise(p, kExpansion, x[1]);
  Expect(p, kDepthwise).rank(4, 4);
  const Window w = window_of(p);
  Expect(p, kDepthwise).shape(image_shape(channels, 1, w.kernel));
  if (!is_usual_window(w.kernel.back(), w.stride.back()))
    Expect(p, kDepthwise).wrong_shape("3, 5 or 7 taps across, at a stride of 1 or 2");
  Expect(p, kDepthwiseBias).shape({channels});
  return {Spec{DType::f32, image_shape(x[0], check_pointwise(p, kProjection, channels), w.output)},
          Spec{DType::f32, {x[0], channels, 1, 1}}};
}

Specs infer_scaled(const Problem& p) {
  check_images(p);
  const Shape& x = p.input(0).shape();
  for (const int i : {kShift, kScale, kOffset}) {
    const bool is_shared = p.has(i) && p.input(i).size() == x[1];
    Expect(p, i).shape({is_shared ? 1 : x[0], x[1], 1, 1});
  }
  return {Spec{DType::f32, image_shape(x[0], check_pointwise(p, kProjection, x[1]), x.from(2))}};
}

double count_flops(const Problem& p) {
  const Window w = window_of(p);
  const auto of_layer = [&](int weights, const Dims& pixels) {
    return p.has(weights) ? 2.0 * static_cast<double>(p.input(0).shape()[0] * pixels.product()) *
                                static_cast<double>(p.input(weights).size())
                          : 0;
  };
  return of_layer(kProjection, w.output) +
         (is_separable(p) ? of_layer(kExpansion, w.input) + of_layer(kDepthwise, w.output) : 0);
}

}  // namespace

std::span<const std::string_view> choices(Activation) {
  static constexpr std::string_view kNames[] = {"none", "relu", "relu6", "hardswish", "silu"};
  return kNames;
}

Window window_of(const Problem& problem) {
  const auto& o = problem.options<Options>();
  const Dims pixels = problem.input(0).shape().from(2);
  if (!is_separable(problem)) return resolve_window(problem, {pixels, 1, 1, 1, 0, 0});
  return resolve_window(problem, {pixels, problem.input(kDepthwise).shape().from(2), o.stride, 1,
                                  o.padding, o.padding_end});
}

std::vector<OpDef> definitions() {
  constexpr Arity kOptional = Arity::optional;
  const Schema options =
      schema_of(field("stride", &Options::stride), field("padding", &Options::padding),
                field("padding_end", &Options::padding_end),
                field("after_expansion", &Options::after_expansion),
                field("before_projection", &Options::before_projection));
  return {{.name = "separable_conv",
           .summary = "A depthwise convolution with the pointwise ones around it.",
           .inputs = {{"x"},
                      {"projection", kOptional},
                      {"bias", kOptional},
                      {"depthwise"},
                      {"depthwise_bias", kOptional},
                      {"expansion", kOptional},
                      {"expansion_bias", kOptional}},
           .outputs = {{"out"}, {.name = "mean", .saved = true}},
           .options = options,
           .infer = infer_separable,
           .flops = count_flops,
           .takes_epilogue = true,
           .is_internal = true},
          {.name = "scaled_conv",
           .summary = "A pointwise convolution of an image whose channels are scaled first.",
           .inputs = {{"x"},
                      {"projection"},
                      {"bias", kOptional},
                      {"shift", kOptional},
                      {"scale"},
                      {"offset", kOptional}},
           .outputs = {{"out"}},
           .options = options,
           .infer = infer_scaled,
           .flops = count_flops,
           .takes_epilogue = true,
           .is_internal = true}};
}

}  // namespace opweave::fused_convs
