#include <algorithm>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/norm.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::onnx {
namespace {

double epsilon_of(const Call& c) { return c.real("epsilon", 1e-5F); }

/// Input `i`, in a dtype that opweave's norms accept as a parameter for input 0.
Array parameter(const Call& c, std::size_t i) {
  if (!c.has(i)) return {};
  const DType dtype = c[0].dtype();
  return c[i].dtype() == dtype ? c[i] : as(c[i], is_half(dtype) ? DType::f32 : dtype);
}

/// BatchNormalization in training mode, which uses the batch's statistics. ONNX's running variance
/// is the population's, unlike PyTorch's.
Results train_batch(const Call& c) {
  const Array x = widened(c[0]);
  Dims axes = Dims::iota(x.rank());
  axes.erase(1);
  const Array means = mean(x, {axes});
  const Array variances = variance(x, {.axes = axes, .correction = 0});
  const double momentum = c.real("momentum", 0.9F);
  const auto running = [&](const Array& old, const Array& batch) {
    return as(add(mul(as(old, x.dtype()), scalar_like(x, momentum)),
                  mul(batch, scalar_like(x, 1 - momentum))),
              old.dtype());
  };
  return {batch_norm(c[0], means, variances, parameter(c, 1), parameter(c, 2), {epsilon_of(c)}),
          running(c[3], means), running(c[4], variances)};
}

/// The norm of an input that has a channel axis.
Results normalize_channels(const Call& c) {
  const Array& x = c[0];
  if (c.opset < 7 ? !c.flag("is_test") : c.flag("training_mode") || c.wants(1))
    return train_batch(c);
  const auto apply = [&](const Array& rows, const auto& each) {
    return batch_norm(rows, each(3), each(4), each(1), each(2), {epsilon_of(c)});
  };
  if (c.flag("spatial", true) || c[3].rank() == 1)
    return {apply(x, [&](int i) { return parameter(c, i); })};
  // Each element of an image has statistics of its own.
  const auto flat = [&](int i) { return parameter(c, i).reshape(-1); };
  return {reshape(apply(flattened(x, 1), flat), sizes_of(x))};
}

Results normalize_batch(const Call& c) {
  const Array& x = c.ranked(0, 1);
  Results inputs = c.from(0);
  // An input with one axis is a batch with one channel.
  if (x.rank() == 1) inputs[0] = unsqueezed(x, 1);
  // From opset 14 on the parameters may be more precise than the input, and are not rounded to it.
  if (std::ranges::count(inputs, DType::f64, &Array::dtype) > 0)
    inputs[0] = as(inputs[0], DType::f64);
  Results results = normalize_channels({c.opset, c.attributes, inputs, c.outputs, c.scope});
  if (x.rank() == 1) results[0] = reshape(results[0], sizes_of(x));
  results[0] = as(results[0], x.dtype());
  return results;
}

/// Whether input `i` is the same for each row that is normalized, as opweave's parameters are.
bool is_shared(const Call& c, std::size_t i, int axis) {
  return !c.has(i) || c[i].rank() <= c[0].rank() - axis;
}

Array shared(const Call& c, std::size_t i, int axis) {
  if (!c.has(i)) return {};
  const Sizes row = sizes_of(c[0]).from(axis);
  return sizes_of(c[i]) == row ? parameter(c, i) : broadcast_to(parameter(c, i), row);
}

Results normalize_layer(const Call& c) {
  const LayerNormOptions options{c.axis(-1), epsilon_of(c)};
  const int axis = c.axis(-1);
  const bool is_whole = is_shared(c, 1, axis) && is_shared(c, 2, axis);
  const Array scale = is_whole ? shared(c, 1, axis) : Array();
  const Array bias = is_whole ? shared(c, 2, axis) : Array();
  Results results;
  if (c.wants(1) || c.wants(2)) {
    const DType stash = dtype_from(c.integer("stash_type", 1));
    const auto [result, mean, rstd] = layer_norm_saving(c[0], scale, bias, options);
    results = {result, as(mean, stash), as(rstd, stash)};
  } else {
    results = {layer_norm(c[0], scale, bias, options)};
  }
  if (!is_whole) results[0] = mul(results[0], c[1]);
  if (!is_whole && c.has(2)) results[0] = add(results[0], c[2]);
  return results;
}

Results normalize_rms(const Call& c) {
  const int axis = c.axis(-1);
  const RmsNormOptions options{axis, epsilon_of(c)};
  const DType dtype = c[1].dtype();
  if (dtype == c[0].dtype() && is_shared(c, 1, axis))
    return {rms_norm(c[0], shared(c, 1, axis), options)};
  // The result has the scale's dtype, and is not rounded to the input's on its way there.
  return {mul(as(rms_norm(widened(c[0]), {}, options), dtype), c[1])};
}

Results normalize_instance(const Call& c) {
  return {instance_norm(c[0], c[1], c[2], {epsilon_of(c)})};
}

Results normalize_groups(const Call& c) {
  const std::int64_t channels = sizes_of(c.ranked(0, 2))[1].fix();
  const std::int64_t groups = bounded("num_groups", c.required<std::int64_t>("num_groups"), 1);
  // Before opset 21 a parameter had a value for each group.
  const auto per_channel = [&](const Array& given) {
    if (c.opset >= 21 || given.size() != groups) return given;
    return given.reshape({groups, 1}).broadcast_to({groups, channels / groups}).reshape(-1);
  };
  return {group_norm(c[0], per_channel(c[1]), per_channel(c[2]), {groups, epsilon_of(c)})};
}

Results normalize_locally(const Call& c) {
  const LrnOptions options{c.required<std::int64_t>("size"), c.real("alpha", 1e-4F),
                           c.real("beta", 0.75), c.real("bias", 1)};
  if (options.size % 2 != 0) return {lrn(c[0], options)};
  // For an even size, ONNX's window has its longer side after the channel and opweave's before it,
  // so the channels are reversed around the call.
  return {lrn(c[0].slice(1, {.step = -1}), options).slice(1, {.step = -1})};
}

Results normalize_length(const Call& c) {
  const std::int64_t p = c.integer("p", 2);
  if (p != 1 && p != 2) invalid("p is ", p, ", expected 1 or 2");
  const ReduceOptions along{c.axis(-1), true};
  const Array wide = widened(c[0]);
  const Array x = mul(wide, safe_scale(wide, along));
  const Array length = p == 1 ? sum(abs(x), along) : sqrt(sum(mul(x, x), along));
  const Array zero = scalar_like(x, 0);
  return {as(where(equal(length, zero), zero, div(x, length)), c[0].dtype())};
}

Results standardize(const Call& c) {
  const Array wide = widened(c[0]);
  std::optional<Integers> given = c.find<Integers>("axes").value_or(Integers{0, 2, 3});
  if (given->empty()) given.reset();
  const Dims axes = checked_axes(given, wide.rank());
  const Array scale = safe_scale(wide, {axes});
  const Array x = mul(wide, scale);
  const Array epsilon = mul(scalar_like(x, c.real("epsilon", 1e-9F)), scale);
  const Array spread = add(sqrt(variance(x, {axes, true, 0})), epsilon);
  // The second subtraction takes out the rounding error of the first mean.
  const Array centered = sub(x, mean(x, {axes, true}));
  return {as(div(sub(centered, mean(centered, {axes, true})), spread), c[0].dtype())};
}

}  // namespace

Converters norm_operators() {
  return {
      {"BatchNormalization", normalize_batch},       {"GroupNormalization", normalize_groups},
      {"InstanceNormalization", normalize_instance}, {"LRN", normalize_locally},
      {"LayerNormalization", normalize_layer},       {"LpNormalization", normalize_length},
      {"MeanVarianceNormalization", standardize},    {"RMSNormalization", normalize_rms},
  };
}

}  // namespace opweave::onnx
