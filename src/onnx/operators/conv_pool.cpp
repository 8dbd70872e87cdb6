// Convolutions and pools.

#include <algorithm>

#include "call.hpp"
#include "opweave/ops/conv.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/pool.hpp"
#include "opweave/ops/reduce.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::onnx {
namespace {

enum class AutoPad : std::uint8_t { given, valid, same_upper, same_lower };

const Array& image(const Call& c) {
  if (c.ranked(0, 3).rank() > 5) refuse("more than three spatial axes");
  return c[0];
}

/// The sliding window's attributes, which convolutions and pools share.
struct Window {
  Window(const Call& c, const Dims& kernel);

  int rank() const { return input.size(); }
  std::int64_t span(int i) const { return ((kernel[i] - 1) * dilation[i]) + 1; }
  bool is_same() const {
    return auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower;
  }
  std::vector<SizeOption> padding() const { return {{"padding", before}, {"padding_end", after}}; }
  void share_padding(int i, const Size& total) {
    before[i] = auto_pad == AutoPad::same_upper ? total / 2 : total - (total / 2);
    after[i] = total - before[i];
  }
  /// Whether opweave's pools take this much padding.
  bool has_little_padding() const;
  /// The end padding of each axis with which exactly the pool's windows fit, including any that
  /// `ceil_mode` adds.
  Dims reach() const;

  Sizes input;
  Dims kernel;
  Dims stride;
  Dims dilation;
  Sizes before;
  Sizes after;
  AutoPad auto_pad;
  bool ceil_mode;
};

Window::Window(const Call& c, const Dims& kernel)
    : input(sizes_of(image(c)).from(2)),
      kernel(kernel),
      stride(per_axis(c, "strides", rank(), 1)),
      dilation(per_axis(c, "dilations", rank(), 1)),
      auto_pad(static_cast<AutoPad>(
          c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))),
      ceil_mode(c.flag("ceil_mode") && auto_pad == AutoPad::given) {
  expect_count("the kernel's shape", kernel.size(), rank());
  const Dims pads =
      auto_pad == AutoPad::given ? per_axis(c, "pads", 2 * rank(), 0) : Dims::filled(2 * rank(), 0);
  before = pads.first(rank());
  after = pads.from(rank());
  for (int i = 0; i < rank(); ++i) {
    bounded("the kernel's shape", kernel[i], 1);
    bounded("the input's shape", input[i], 0);
    if (!is_same()) continue;
    const Size last_start =
        stride[i] == 1 ? input[i] - 1 : max_of(input[i] - 1, 0) / stride[i] * stride[i];
    share_padding(i, max_of(last_start + span(i) - input[i], 0));
  }
}

bool Window::has_little_padding() const {
  for (int i = 0; i < rank(); ++i) {
    if (max_of(before[i], after[i]) > span(i) / 2) return false;
  }
  return true;
}

Dims Window::reach() const {
  Dims ends = after.fix();
  for (int i = 0; ceil_mode && i < rank(); ++i) {
    const std::int64_t filled = (before[i] + input[i]).fix();
    std::int64_t last_start = (filled + ends[i] - span(i) + stride[i] - 1) / stride[i] * stride[i];
    if (last_start >= filled) last_start -= stride[i];
    ends[i] = std::max<std::int64_t>(last_start + span(i) - filled, 0);
  }
  return ends;
}

Window pool_window(const Call& c) { return {c, Dims(c.required<Integers>("kernel_shape"))}; }

Results convolve(const Call& c) {
  const Window w(c, sizes_of(c.ranked(1, 3)).from(2).fix());
  const ConvOptions options{
      .stride = w.stride, .dilation = w.dilation, .groups = c.integer("group", 1)};
  return {call_with_sizes("conv", {c[0], c[1], c.optional(2)}, options, w.padding())};
}

/// A depthwise convolution over the past and the input. The second result is the next past.
Results convolve_causally(const Call& c) {
  const Sizes x = sizes_of(c.ranked(0, 3, 3));
  const std::int64_t dilation = bounded("dilation", c.integer("dilation", 1), 1);
  const Size history =
      (bounded("the kernel's size", sizes_of(c.ranked(1, 3, 3))[2], 1) - 1) * dilation;
  const Sizes remembered = {x[0], x[1], history};
  const Array past = c.has(3) ? c[3] : broadcast_to(scalar_like(c[0], 0), remembered);
  if (sizes_of(past) != remembered)
    fail(ErrorCode::shape, "past_state has shape ", past.shape(), ", expected ", remembered);
  const Array whole = concat(Results{past, c[0]}, {2});
  const Array present = slice(whole, 2, x[2], std::nullopt);
  const bool activates = c.choice("activation", {"none", "silu", "swish"}) > 0;
  if (x[2] == 0) return {c[0], present};
  const Array y = conv(whole, c[1], c.optional(2), {.dilation = dilation, .groups = x[1].fix()});
  return {activates ? silu(y) : y, present};
}

Results convolve_transposed(const Call& c) {
  Window w(c, c.ranked(1, 3).shape().from(2));
  Dims extra = per_axis(c, "output_padding", w.rank(), 0);
  std::optional<Integers> wanted = c.find<Integers>("output_shape");
  // Some exporters write the batch and the channels too.
  if (wanted && std::ssize(*wanted) == w.rank() + 2)
    wanted->erase(wanted->begin(), wanted->begin() + 2);
  if (wanted) expect_count("output_shape", wanted->size(), w.rank());
  for (int i = 0; (wanted || w.is_same()) && i < w.rank(); ++i) {
    const Size size = wanted ? bounded("output_shape", (*wanted)[i], 0) : w.input[i] * w.stride[i];
    const std::int64_t excess =
        (((w.input[i] - 1) * w.stride[i]) - size + w.span(i) + extra[i]).fix();
    w.share_padding(i, std::max<std::int64_t>(excess, 0));
    extra[i] -= std::min<std::int64_t>(excess, 0);
  }
  return {conv_transpose(
      c[0], c[1], c.optional(2),
      {w.stride, w.before.fix(), w.dilation, c.integer("group", 1), w.after.fix(), extra})};
}

/// The sum over each window, as a convolution with ones.
Array window_sums(const Array& x, const Window& w, const Dims& before, const Dims& after) {
  Sizes shape = sizes_of(x).first(2);
  Sizes planes{shape.product(), 1};
  planes.append(sizes_of(x).from(2));
  Shape kernel{1, 1};
  kernel.append(w.kernel);
  const Array sums = conv(reshape(x, planes), fill({kernel, x.dtype(), 1}), {},
                          {w.stride, before, w.dilation, 1, after});
  shape.append(sizes_of(sums).from(2));
  return reshape(sums, shape);
}

Results pool_average(const Call& c) {
  const Window w = pool_window(c);
  const bool counts_padding = c.flag("count_include_pad");
  const bool is_dilated = w.dilation != Dims::filled(w.rank(), 1);
  if (w.has_little_padding() && !is_dilated) {
    const AvgPoolOptions options{w.kernel, w.stride, {}, w.ceil_mode, counts_padding};
    return {call_with_sizes("avg_pool", {c[0]}, options, w.padding())};
  }
  const Array x = widened(c[0]);
  Shape plane{1, 1};
  plane.append(w.input.fix());
  const Array counted =
      pad(fill({plane, x.dtype(), 1}),
          {w.before.fix(), w.after.fix(), PadMode::constant, counts_padding ? 1.0 : 0.0});
  Dims overhang = w.reach();
  for (int i = 0; i < w.rank(); ++i) overhang[i] -= w.after[i].fix();
  const Dims none = Dims::filled(w.rank(), 0);
  // What `ceil_mode` adds counts as padding in ONNX's tests of dilated windows, and in no others.
  const PadOptions beyond{none, overhang, PadMode::constant,
                          counts_padding && is_dilated ? 1.0 : 0.0};
  const Array counts = window_sums(pad(counted, beyond), w, none, none);
  return {as(div(window_sums(x, w, w.before.fix(), w.reach()), counts), c[0].dtype())};
}

/// Converts MaxPool's indices from positions within a channel to positions in all of `x`, as ONNX
/// counts them.
Array whole_indices(const Call& c, const Window& w, Array indices) {
  if (c.flag("storage_order")) {
    Array reversed = scalar(0);
    for (int i = 0; i < w.rank(); ++i) {
      const Array position =
          remainder(div(indices, scalar(w.input.from(i + 1).product())), scalar(w.input[i]));
      reversed = add(reversed, mul(position, scalar(w.input.first(i).product())));
    }
    indices = reversed;
  }
  Sizes planes = sizes_of(c[0]).first(2);
  planes.append(Dims::filled(w.rank(), 1));
  return add(indices, mul(reshape(positions(planes.product()), planes), scalar(w.input.product())));
}

Results pool_maximum(const Call& c) {
  const Window w = pool_window(c);
  const Array& x = c[0];
  if (!w.has_little_padding()) {
    if (c.wants(1)) refuse("giving indices with more padding than half of the window");
    const double least = read_real(extreme_like(x, false));
    const Array padded = pad(x, {w.before.fix(), w.reach(), PadMode::constant, least});
    return {max_pool(padded, {.kernel = w.kernel, .stride = w.stride, .dilation = w.dilation})};
  }
  MaxPoolOptions options{w.kernel, w.stride, {}, w.dilation, w.ceil_mode};
  if (!c.wants(1)) return {call_with_sizes("max_pool", {x}, options, w.padding())};
  options.padding = w.before.fix();
  options.padding_end = w.after.fix();
  const auto [values, indices] = max_pool_saving(x, options);
  return {values, whole_indices(c, w, indices)};
}

/// The p-norm, with `total` in the place of the sum.
template <class Total>
Results norm_by(const Call& c, const Total& total) {
  const Array x = widened(c[0]);
  const auto p = static_cast<double>(bounded("p", c.integer("p", 2), 1));
  return {as(pow(total(pow(abs(x), scalar_like(x, p))), scalar_like(x, 1 / p)), c[0].dtype())};
}

Results pool_norm(const Call& c) {
  const Window w = pool_window(c);
  return norm_by(c, [&](const Array& x) { return window_sums(x, w, w.before.fix(), w.reach()); });
}

bool is_image(const Array& x) { return x.rank() >= 3 && x.rank() <= 5; }
ReduceOptions over_space(const Call& c) {
  return {Dims::iota(c.ranked(0, 2).rank()).from(2), true};
}

Results global_norm(const Call& c) {
  if (c.integer("p", 2) == 2)
    return {as(euclidean_norm(widened(c[0]), over_space(c)), c[0].dtype())};
  return norm_by(c, [&](const Array& x) { return sum(x, over_space(c)); });
}

Results global_average(const Call& c) {
  return {is_image(c[0]) ? global_avg_pool(c[0]) : mean(c[0], over_space(c))};
}
Results global_maximum(const Call& c) {
  return {is_image(c[0]) ? global_max_pool(c[0]) : max(c[0], over_space(c))};
}

}  // namespace

ConvOptions conv_options(const Call& c, const Array& weights) {
  const Window w(c, weights.shape().from(2));
  return {w.stride, w.before.fix(), w.dilation, c.integer("group", 1), w.after.fix()};
}

Converters conv_pool_operators() {
  return {
      {"AveragePool", pool_average},
      {"CausalConvWithState", convolve_causally},
      {"Conv", convolve},
      {"ConvTranspose", convolve_transposed},
      {"GlobalAveragePool", global_average},
      {"GlobalLpPool", global_norm},
      {"GlobalMaxPool", global_maximum},
      {"LpPool", pool_norm},
      {"MaxPool", pool_maximum},
  };
}

}  // namespace opweave::onnx
