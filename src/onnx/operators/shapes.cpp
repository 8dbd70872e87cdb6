// Operators that rearrange elements. Most are views.

#include <algorithm>
#include <utility>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::onnx {
namespace {

Integers required_list(const Call& c, std::string_view name, std::size_t input) {
  std::optional<Integers> values = c.list(name, input);
  if (!values) invalid(name, " is missing");
  return *std::move(values);
}

Results identity(const Call& c) { return {c[0]}; }

Results reshape(const Call& c) {
  Shape shape(read_integers(c[1]));
  for (int i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && !c.flag("allowzero"))
      shape[i] = c[0].shape()[checked_axis(i, c[0].rank())];
  }
  return {c[0].reshape(shape)};
}

Results flatten(const Call& c) {
  return {flattened(c[0], c.integer("axis", 1) == c[0].rank() ? c[0].rank() : c.axis(1))};
}

Results squeeze(const Call& c) {
  const Shape& from = c[0].shape();
  const std::optional<Integers> given = c.list("axes", 1);
  const Dims axes = checked_axes(given, from.size());
  Shape shape;
  for (int axis = 0; axis < from.size(); ++axis) {
    const bool is_named = std::ranges::count(axes, axis) > 0;
    if (given && is_named && from[axis] != 1)
      fail(ErrorCode::shape, "axis ", axis, " of ", from,
           " cannot be squeezed, expected a size of 1");
    if (!is_named || from[axis] != 1) shape.push_back(from[axis]);
  }
  return {c[0].reshape(shape)};
}

Results unsqueeze(const Call& c) {
  const Integers given = required_list(c, "axes", 1);
  Shape shape = c[0].shape();
  Dims axes = checked_axes(given, shape.size() + Dims(given).size());
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) shape.insert(static_cast<int>(axis), 1);
  return {c[0].reshape(shape)};
}

Results transpose(const Call& c) {
  const std::optional<Integers> given = c.find<Integers>("perm");
  Dims axes = checked_axes(given, c[0].rank());
  if (!given) std::ranges::reverse(axes);
  return {c[0].permute(axes)};
}

/// Expand broadcasts both ways: unlike in `broadcast_to`, a 1 in the shape takes the array's size.
Results expand(const Call& c) {
  const Shape& from = c[0].shape();
  Shape shape(read_integers(c[1]));
  while (shape.size() < from.size()) shape.insert(0, 1);
  for (int axis = 0; axis < from.size(); ++axis) {
    std::int64_t& size = shape[shape.size() - from.size() + axis];
    if (size == 1) size = from[axis];
  }
  return {c[0].broadcast_to(shape)};
}

Results tile(const Call& c) {
  Array x = c[0];
  const Integers repeats = read_integers(c[1]);
  expect_count("repeats", repeats.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (bounded("repeats", repeats[axis], 0) == 1) continue;
    Shape shape = x.shape();
    shape[axis] = Dims{shape[axis], repeats[axis]}.product();
    const Array rows = unsqueezed(flattened(x, axis), 1);
    x = rows.broadcast_to({rows.shape()[0], repeats[axis], rows.shape()[2]}).reshape(shape);
  }
  return {x};
}

Results slice(const Call& c) {
  Array x = c[0];
  const Integers starts = required_list(c, "starts", 1);
  const Integers ends = required_list(c, "ends", 2);
  const Integers steps = c.list("steps", 4).value_or(Integers(starts.size(), 1));
  const std::optional<Integers> given = c.list("axes", 3);
  Dims axes = checked_axes(given, x.rank());
  if (!given && std::ssize(starts) < axes.size())
    axes = axes.first(static_cast<int>(starts.size()));
  expect_count("starts", starts.size(), axes.size());
  expect_count("ends", ends.size(), axes.size());
  expect_count("steps", steps.size(), axes.size());
  for (int i = 0; i < axes.size(); ++i) {
    const std::int64_t size = x.shape()[static_cast<int>(axes[i])];
    if (size == 0) continue;
    // With a negative step and a start before the first element, ONNX takes that element and Python
    // takes none, so the start is clamped.
    x = x.slice(axes[i], {std::clamp(starts[i], -size, size), std::clamp(ends[i], -size - 1, size),
                          std::clamp(steps[i], -size, size)});
  }
  return {x};
}

Results join_along(const Call& c) {
  const std::int64_t axis = c.required<std::int64_t>("axis");
  return {c.inputs.size() == 1 ? c[0] : concat(c.from(0), {axis})};
}

Results split_along(const Call& c) {
  const int axis = c.axis(0);
  const std::int64_t total = c[0].shape()[axis];
  const std::int64_t count = bounded("the number of outputs", std::ssize(c.outputs), 1);
  Integers sizes = c.list("split", 1).value_or(Integers());
  if (sizes.empty()) {
    const std::int64_t each = (total / count) + (total % count != 0 ? 1 : 0);
    for (std::int64_t left = total; std::ssize(sizes) < count; left -= sizes.back())
      sizes.push_back(std::min(each, left));
  }
  expect_count("split", sizes.size(), count);
  Results chunks;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > total - start) break;
    chunks.push_back(c[0].slice(axis, {start, start + size}));
    start += size;
  }
  if (start != total || chunks.size() != sizes.size())
    invalid("split is [", join(sizes), "], expected sizes that add up to ", total);
  return chunks;
}

/// Reflects or wraps an axis as many times as the amounts need, whereas `pad` does so at most once.
Array pad_periodically(const Array& x, int axis, std::int64_t before, std::int64_t after,
                       PadMode mode) {
  const std::int64_t size = x.shape()[axis];
  const std::int64_t period =
      mode == PadMode::circular ? size : std::max<std::int64_t>(2 * (size - 1), 1);
  const Array phases =
      remainder(sub(positions(before + size + after), scalar(before)), scalar(period));
  return index_select(x, where(less(phases, scalar(size)), phases, sub(scalar(period), phases)),
                      {axis});
}

Results pad_edges(const Call& c) {
  Array x = c[0];
  const Integers pads = required_list(c, "pads", 1);
  const Dims axes = checked_axes(c.list("axes", 3), x.rank());
  expect_count("pads", pads.size(), 2 * axes.size());
  PadOptions options{
      .before = Dims::filled(x.rank(), 0),
      .after = Dims::filled(x.rank(), 0),
      .mode = static_cast<PadMode>(c.choice("mode", {"constant", "reflect", "edge", "wrap"})),
      .value = c.real("value", 0)};
  if (c.has(2) && is_floating(x.dtype())) options.value = read_real(c[2]);
  if (c.has(2) && !is_floating(x.dtype())) options.integer = read_integer(c[2]);
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    std::int64_t before = bounded("pads", pads[i], -kGreatestSize);
    std::int64_t after = bounded("pads", pads[axes.size() + i], -kGreatestSize);
    // A negative amount crops the array, and then the padding of the other side.
    const std::int64_t size = x.shape()[axis];
    const std::int64_t start = std::clamp<std::int64_t>(-before, 0, size);
    const std::int64_t stop = size - std::clamp<std::int64_t>(-after, 0, size - start);
    if (stop - start < size) x = x.slice(axis, {start, stop});
    before += start;
    after += size - stop;
    if (before + after < 0) invalid("pads crop axis ", axis, " by more than its size of ", size);
    options.before[axis] = std::clamp<std::int64_t>(before, 0, before + after);
    options.after[axis] = before + after - options.before[axis];
    const bool repeats = options.mode == PadMode::reflect || options.mode == PadMode::circular;
    if (repeats && stop > start &&
        std::max(options.before[axis], options.after[axis]) >= stop - start) {
      x = pad_periodically(x, axis, std::exchange(options.before[axis], 0),
                           std::exchange(options.after[axis], 0), options.mode);
    }
  }
  return {pad(x, options)};
}

Results center_crop_pad(const Call& c) {
  const Array& x = c[0];
  const Dims axes = checked_axes(c.find<Integers>("axes"), x.rank());
  const Integers sizes = read_integers(c[1]);
  expect_count("shape", sizes.size(), axes.size());
  PadOptions options{Dims::filled(x.rank(), 0), Dims::filled(x.rank(), 0)};
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    const std::int64_t growth = bounded("shape", sizes[i], 0) - x.shape()[axis];
    options.before[axis] = growth / 2;
    options.after[axis] = growth - (growth / 2);
  }
  return {pad(x, options)};
}

std::int64_t block_size(const Call& c) {
  return bounded("blocksize", c.required<std::int64_t>("blocksize"), 1);
}
bool has_channels_first(const Call& c) { return c.choice("mode", {"DCR", "CRD"}) == 1; }

Results depth_to_space(const Call& c) {
  const Array& x = c.ranked(0, 4, 4);
  const Shape& s = x.shape();
  const std::int64_t b = block_size(c);
  const std::int64_t channels = s[1] / (b * b);
  const Array blocks =
      has_channels_first(c)
          ? x.reshape({s[0], channels, b, b, s[2], s[3]}).permute({0, 1, 4, 2, 5, 3})
          : x.reshape({s[0], b, b, channels, s[2], s[3]}).permute({0, 3, 4, 1, 5, 2});
  return {blocks.reshape({s[0], channels, Dims{s[2], b}.product(), Dims{s[3], b}.product()})};
}

Results space_to_depth(const Call& c) {
  const Shape& s = c.ranked(0, 4, 4).shape();
  const std::int64_t b = block_size(c);
  const Dims order = has_channels_first(c) ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4};
  const Array blocks = c[0].reshape({s[0], s[1], s[2] / b, b, s[3] / b, b}).permute(order);
  return {blocks.reshape({s[0], Dims{s[1], b, b}.product(), s[2] / b, s[3] / b})};
}

}  // namespace

Converters shape_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", join_along},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Identity", identity},
      {"Pad", pad_edges},
      {"Reshape", reshape},
      {"Slice", slice},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_along},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace opweave::onnx
