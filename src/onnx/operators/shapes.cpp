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

Sizes required_sizes(const Call& c, std::string_view name, std::size_t input) {
  std::optional<Sizes> values = c.sizes(name, input);
  if (!values) invalid(name, " is missing");
  return *std::move(values);
}

Results change_shape(const Call& c) {
  Sizes shape = sizes_in(c[1]);
  const Sizes from = sizes_of(c[0]);
  for (int i = 0; i < shape.size() && !c.flag("allowzero"); ++i) {
    // A 0 stands for the input's size. Where that is the size anyway, zero needs no guard.
    if (i < from.size() && !shape[i].number() && (shape[i] - from[i]).number() == 0) continue;
    if (shape[i] == 0) shape[i] = from[checked_axis(i, from.size())];
  }
  return {reshape(c[0], shape)};
}

Results flatten(const Call& c) {
  return {flattened(c[0], c.integer("axis", 1) == c[0].rank() ? c[0].rank() : c.axis(1))};
}

Results squeeze(const Call& c) {
  const Sizes from = sizes_of(c[0]);
  const std::optional<Integers> given = c.list("axes", 1);
  const Dims axes = checked_axes(given, from.size());
  Sizes shape;
  for (int axis = 0; axis < from.size(); ++axis) {
    const bool is_named = std::ranges::count(axes, axis) > 0;
    if (given && is_named && from[axis] != 1)
      fail(ErrorCode::shape, "axis ", axis, " of ", from,
           " cannot be squeezed, expected a size of 1");
    if (!is_named || from[axis] != 1) shape.push_back(from[axis]);
  }
  return {reshape(c[0], shape)};
}

Results unsqueeze(const Call& c) {
  const Integers given = required_list(c, "axes", 1);
  Sizes shape = sizes_of(c[0]);
  Dims axes = checked_axes(given, shape.size() + Dims(given).size());
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) shape.insert(static_cast<int>(axis), 1);
  return {reshape(c[0], shape)};
}

Results transpose(const Call& c) {
  const std::optional<Integers> given = c.find<Integers>("perm");
  Dims axes = checked_axes(given, c[0].rank());
  if (!given) std::ranges::reverse(axes);
  return {c[0].permute(axes)};
}

/// Expand broadcasts both ways: unlike in `broadcast_to`, a 1 in the shape takes the array's size.
Results expand(const Call& c) {
  return {broadcast_to(c[0], broadcast_of(sizes_of(c[0]), sizes_in(c[1])))};
}

Results tile(const Call& c) {
  Array x = c[0];
  const Sizes repeats = sizes_in(c[1]);
  expect_count("repeats", repeats.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (bounded("repeats", repeats[axis], 0).number() == 1) continue;
    Sizes shape = sizes_of(x);
    const Sizes repeated{shape.first(axis).product(), repeats[axis], shape.from(axis).product()};
    shape[axis] = shape[axis] * repeats[axis];
    x = reshape(broadcast_to(unsqueezed(flattened(x, axis), 1), repeated), shape);
  }
  return {x};
}

Results take_slices(const Call& c) {
  Array x = c[0];
  const Sizes starts = required_sizes(c, "starts", 1);
  const Sizes ends = required_sizes(c, "ends", 2);
  const Integers steps = c.list("steps", 4).value_or(Integers(starts.size(), 1));
  const std::optional<Integers> given = c.list("axes", 3);
  Dims axes = checked_axes(given, x.rank());
  if (!given && starts.size() < axes.size()) axes = axes.first(starts.size());
  expect_count("starts", starts.size(), axes.size());
  expect_count("ends", ends.size(), axes.size());
  expect_count("steps", steps.size(), axes.size());
  for (int i = 0; i < axes.size(); ++i) {
    const Size size = sizes_of(x)[static_cast<int>(axes[i])];
    // With a negative step and a start before the first element, ONNX takes that element and Python
    // takes none, so the start is clamped.
    const bool starts_before = steps[i] < 0 && starts[i] < 0 && starts[i] < -1 && starts[i] < -size;
    x = slice(x, axes[i], starts_before ? 0 : starts[i], ends[i], steps[i]);
  }
  return {x};
}

Results join_along(const Call& c) {
  const std::int64_t axis = c.required<std::int64_t>("axis");
  return {c.inputs.size() == 1 ? c[0] : concat(c.from(0), {axis})};
}

Results split_along(const Call& c) {
  const int axis = c.axis(0);
  const Size total = sizes_of(c[0])[axis];
  const std::int64_t count = bounded("the number of outputs", std::ssize(c.outputs), 1);
  Sizes sizes = c.sizes("split", 1).value_or(Sizes());
  if (sizes.empty()) {
    const Size each = (total + count - 1) / count;
    for (std::int64_t i = 0; i < count; ++i)
      sizes.push_back(min_of(each * (i + 1), total) - min_of(each * i, total));
  }
  expect_count("split", sizes.size(), count);
  Results chunks;
  Size start = 0;
  for (const Size& size : sizes) {
    if (size < 0 || size > total - start) break;
    chunks.push_back(slice(c[0], axis, start, start + size));
    start = start + size;
  }
  if (start != total || std::ssize(chunks) != sizes.size())
    invalid("split is ", sizes, ", expected sizes that add up to ", total);
  return chunks;
}

/// Reflects or wraps an axis as many times as the amounts need, whereas `pad` does so at most once.
Array pad_periodically(const Array& x, int axis, const Size& before, const Size& after,
                       PadMode mode) {
  const Size size = sizes_of(x)[axis];
  const Size period = mode == PadMode::circular ? size : max_of(2 * (size - 1), 1);
  const Array phases =
      remainder(sub(positions(before + size + after), scalar(before)), scalar(period));
  return index_select(x, where(less(phases, scalar(size)), phases, sub(scalar(period), phases)),
                      {axis});
}

Results pad_edges(const Call& c) {
  Array x = c[0];
  const Sizes pads = required_sizes(c, "pads", 1);
  const Dims axes = checked_axes(c.list("axes", 3), x.rank());
  expect_count("pads", pads.size(), 2 * axes.size());
  PadOptions options{
      .mode = static_cast<PadMode>(c.choice("mode", {"constant", "reflect", "edge", "wrap"})),
      .value = c.real("value", 0)};
  if (c.has(2) && is_floating(x.dtype())) options.value = read_real(c[2]);
  if (c.has(2) && !is_floating(x.dtype())) options.integer = read_integer(c[2]);
  Sizes befores = Sizes::filled(x.rank(), 0);
  Sizes afters = befores;
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    Size before = bounded("pads", pads[i], -kGreatestSize);
    Size after = bounded("pads", pads[axes.size() + i], -kGreatestSize);
    // A negative amount crops the array, and then the padding of the other side.
    const Size size = sizes_of(x)[axis];
    const Size start = before < 0 ? min_of(-before, size) : 0;
    const Size stop = size - (after < 0 ? min_of(-after, size - start) : 0);
    if (before < 0 || after < 0) x = slice(x, axis, start, stop);
    before = before + start;
    after = after + size - stop;
    if (before + after < 0) invalid("pads crop axis ", axis, " by more than its size of ", size);
    befores[axis] = before < 0 ? 0 : after < 0 ? before + after : before;
    afters[axis] = before + after - befores[axis];
    const bool repeats = options.mode == PadMode::reflect || options.mode == PadMode::circular;
    const Size most = max_of(befores[axis], afters[axis]);
    if (repeats && most.number() != 0 && stop > start && most >= stop - start) {
      x = pad_periodically(x, axis, std::exchange(befores[axis], 0), std::exchange(afters[axis], 0),
                           options.mode);
    }
  }
  return {call_with_sizes("pad", {x}, options, {{"before", befores}, {"after", afters}})};
}

Results center_crop_pad(const Call& c) {
  const Array& x = c[0];
  const Dims axes = checked_axes(c.find<Integers>("axes"), x.rank());
  const Sizes sizes = sizes_in(c[1]);
  expect_count("shape", sizes.size(), axes.size());
  Sizes befores = Sizes::filled(x.rank(), 0);
  Sizes afters = befores;
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    const Size growth = bounded("shape", sizes[i], 0) - sizes_of(x)[axis];
    befores[axis] = growth < 0 ? -(-growth / 2) : growth / 2;
    afters[axis] = growth - befores[axis];
  }
  return {call_with_sizes("pad", {x}, PadOptions{}, {{"before", befores}, {"after", afters}})};
}

std::int64_t block_size(const Call& c) {
  return bounded("blocksize", c.required<std::int64_t>("blocksize"), 1);
}
bool has_channels_first(const Call& c) { return c.choice("mode", {"DCR", "CRD"}) == 1; }

Results depth_to_space(const Call& c) {
  const Array& x = c.ranked(0, 4, 4);
  const Sizes s = sizes_of(x);
  const std::int64_t b = block_size(c);
  const Size channels = s[1] / (b * b);
  const Array blocks =
      has_channels_first(c)
          ? reshape(x, {s[0], channels, b, b, s[2], s[3]}).permute({0, 1, 4, 2, 5, 3})
          : reshape(x, {s[0], b, b, channels, s[2], s[3]}).permute({0, 3, 4, 1, 5, 2});
  return {reshape(blocks, {s[0], channels, s[2] * b, s[3] * b})};
}

Results space_to_depth(const Call& c) {
  const Sizes s = sizes_of(c.ranked(0, 4, 4));
  const std::int64_t b = block_size(c);
  const Dims order = has_channels_first(c) ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4};
  const Array blocks = reshape(c[0], {s[0], s[1], s[2] / b, b, s[3] / b, b}).permute(order);
  return {reshape(blocks, {s[0], s[1] * b * b, s[2] / b, s[3] / b})};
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
      {"Reshape", change_shape},
      {"Slice", take_slices},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_along},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace opweave::onnx
