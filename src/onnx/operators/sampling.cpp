// Operators that read or write an image at computed places. Each is a gather or a scatter.

#include "call.hpp"
#include "opweave/arithmetic.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::onnx {
namespace {

/// The attributes of a sliding window with `rank` axes.
struct Sliding {
  Sliding(const Call& c, int rank)
      : strides(per_axis(c, "strides", rank, 1)),
        dilations(per_axis(c, "dilations", rank, 1)),
        pads(per_axis(c, "pads", 2 * rank, 0)) {}

  Size windows(int axis, const Size& input, const Size& kernel) const {
    const Size padded = input + pads[axis] + pads[strides.size() + axis];
    return bounded("the number of windows",
                   ((padded - (dilations[axis] * (kernel - 1)) - 1) / strides[axis]) + 1, 0);
  }

  /// The input position of each tap of each window, as [taps, windows].
  Array places(int axis, const Size& windows, const Size& kernel) const {
    return (positions(kernel, 1) * scalar(dilations[axis])) +
           (positions(windows) * scalar(strides[axis])) - scalar(pads[axis]);
  }

  Dims strides;
  Dims dilations;
  Dims pads;
};

Array is_inside(const Array& place, const Size& size) {
  return logical_and(greater_equal(place, scalar(0)), less(place, scalar(size)));
}

Array zeros_like(const Array& like, const Sizes& shape) {
  return broadcast_to(scalar_like(like, 0), shape);
}

Results columns_to_image(const Call& c) {
  const Sizes image = sizes_in(c[1]);
  const Sizes block = sizes_in(c[2]);
  const int rank = image.size();
  expect_count("block_shape", block.size(), rank);
  if (rank > 6) refuse("more than six spatial axes");
  const Sliding window(c, rank);
  // Each tap of each window gets its pixel's number, as [taps, windows]. The padding's is negative.
  Array pixels = Array::zeros({DType::i64, {1, 1}});
  for (int axis = 0; axis < rank; ++axis) {
    bounded("image_shape", image[axis], 0);
    const Size windows = window.windows(axis, image[axis], bounded("block_shape", block[axis], 1));
    const Array own =
        reshape(window.places(axis, windows, block[axis]), {1, block[axis], 1, windows});
    const Sizes so_far = sizes_of(pixels);
    const Array outer = reshape(pixels, {so_far[0], 1, so_far[1], 1});
    pixels =
        reshape(where(logical_and(greater_equal(outer, scalar(0)), is_inside(own, image[axis])),
                      (outer * scalar(image[axis])) + own, scalar(-1)),
                {so_far[0] * block[axis], so_far[1] * windows});
  }
  const Sizes x = sizes_of(c.ranked(0, 3, 3));
  const Size channels = x[1] / block.product();
  const Size count = sizes_of(pixels).product();
  // The padding is summed into a spare pixel at the start.
  const Array sums =
      index_add(zeros_like(c[0], {x[0], channels, image.product() + 1}),
                reshape(pixels, {count}) + scalar(1), reshape(c[0], {x[0], channels, count}), {2});
  Sizes shape = {x[0], channels};
  shape.append(image);
  return {reshape(slice(sums, 2, 1, std::nullopt), shape)};
}

Results unpool(const Call& c) {
  Sizes shape = sizes_of(c.ranked(0, 2));
  const int rank = shape.size() - 2;
  if (c.has(2)) {
    shape = sizes_in(c[2]);
  } else {
    const Sliding window(c, rank);
    const Dims kernel = per_axis(c, "kernel_shape", rank, 1);
    for (int axis = 0; axis < rank; ++axis) {
      shape[2 + axis] = ((shape[2 + axis] - 1) * window.strides[axis]) + kernel[axis] -
                        window.pads[axis] - window.pads[rank + axis];
    }
  }
  const Sizes flat = {sizes_of(c[0]).product()};
  return {reshape(
      scatter(zeros_like(c[0], {shape.product()}), reshape(c[1], flat), reshape(c[0], flat)),
      shape)};
}

Results affine_grid(const Call& c) {
  const Sizes size = sizes_in(c[1]);
  if (size.size() != 4 && size.size() != 5)
    invalid("size has ", size.size(), " values, expected 4 or 5");
  const Array theta = widened(c.ranked(0, 3, 3));
  const Sizes image = size.from(2);
  const int rank = image.size();
  // The coordinates of each pixel, from the last axis to the first, and then a 1.
  Results coordinates;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto real = [&](const Array& x) { return as(x, theta.dtype()); };
    const Array twice = positions(image[axis], rank - 1 - axis) * scalar(2);
    const Array place =
        c.flag("align_corners")
            ? (real(twice) / real(scalar(max_of(image[axis] - 1, 1)))) - scalar_like(theta, 1)
            : real(twice + scalar(1 - image[axis])) / real(scalar(image[axis]));
    coordinates.push_back(broadcast_to(place, image));
  }
  coordinates.push_back(broadcast_to(scalar_like(theta, 1), image));
  const Array points = reshape(stacked(coordinates, rank), {image.product(), rank + 1});
  Sizes shape = {sizes_of(theta)[0]};
  shape.append(image);
  shape.push_back(rank);
  return {as(reshape(matmul(points, theta.transpose()), shape), c[0].dtype())};
}

/// Reads x [batch, groups, channels, pixels] between its pixels, at the places [batch, groups, 1,
/// count]. The image is zero outside.
Array bilinear(const Array& x, const Sizes& image, const Array& rows, const Array& columns) {
  const Sizes shape = {sizes_of(x)[0], sizes_of(x)[1], sizes_of(x)[2], sizes_of(rows)[3]};
  const Array zero = scalar_like(x, 0);
  Array sum = zero;
  for (const int corner : {0, 1, 2, 3}) {
    const auto along = [&](const Array& place, int is_after) {
      const Array below = floor(place);
      const Array share = is_after != 0 ? place - below : scalar_like(x, 1) - (place - below);
      return std::pair(as(below, DType::i64) + scalar(is_after), share);
    };
    const auto [row, row_share] = along(rows, corner / 2);
    const auto [column, column_share] = along(columns, corner % 2);
    const Array exists = logical_and(is_inside(row, image[0]), is_inside(column, image[1]));
    const Array pixel = where(exists, (row * scalar(image[1])) + column, scalar(0));
    const Array values = gather(x, broadcast_to(pixel, shape), {3});
    sum = sum + where(exists, values * (row_share * column_share), zero);
  }
  return sum;
}

/// Samples the columns of the image as a convolution would gather them, and multiplies.
Results deformable_conv(const Call& c) {
  enum : std::uint8_t { kX, kWeights, kOffsets, kBias, kMask };
  if (c[kX].rank() != 4) refuse("an input of ", c[kX].rank(), " axes");
  const Array x = widened(c[kX]);
  const Sizes in = sizes_of(x);
  const Sizes filter = sizes_of(c.ranked(kWeights, 4, 4));
  const std::int64_t groups = bounded("group", c.integer("group", 1), 1);
  const std::int64_t offset_groups = bounded("offset_group", c.integer("offset_group", 1), 1);
  const Sliding window(c, 2);
  const Sizes out = {window.windows(0, in[2], filter[2]), window.windows(1, in[3], filter[3])};
  const Size taps = filter[2] * filter[3];
  const Sizes flat = {in[0], offset_groups, 1, taps * out.product()};
  const Array offsets = reshape(widened(c[kOffsets]),
                                {in[0], offset_groups, filter[2], filter[3], 2, out[0], out[1]});
  const auto places = [&](int axis, const Sizes& shape) {
    const Array plain = reshape(window.places(axis, out[axis], filter[2 + axis]), shape);
    return reshape(offsets.index(4, axis) + as(plain, x.dtype()), flat);
  };
  Array columns =
      bilinear(reshape(x, {in[0], offset_groups, in[1] / offset_groups, in[2] * in[3]}), in.from(2),
               places(0, {filter[2], 1, out[0], 1}), places(1, {1, filter[3], 1, out[1]}));
  if (c.has(kMask)) columns = columns * reshape(widened(c[kMask]), flat);
  const Array product =
      matmul(reshape(widened(c[kWeights]), {groups, filter[0] / groups, filter[1] * taps}),
             reshape(columns, {in[0], groups, filter[1] * taps, out.product()}));
  Array y = reshape(product, {in[0], filter[0], out[0], out[1]});
  if (c.has(kBias)) y = y + reshape(widened(c[kBias]), {filter[0], 1, 1});
  return {as(y, c[kX].dtype())};
}

/// The pixels of each bin of each region along one axis, as [regions, bins, the largest bin]. A
/// smaller bin repeats its last pixel.
struct Bins {
  /// `ends` is [regions, 2].
  Bins(const Array& ends, std::int64_t count, const Size& size) {
    const Array one = scalar_like(ends, 1);
    const Array start = ends.slice(1, {0, 1});
    const Array width = maximum(ends.slice(1, {1, 2}) - start + one, one) /
                        scalar_like(ends, static_cast<double>(count));
    const Array bin = as(positions(count), ends.dtype());
    const auto clipped = [&](const Array& x) {
      return unsqueezed(minimum(maximum(as(x + start, DType::i64), scalar(0)), scalar(size)), 2);
    };
    const Array first = clipped(floor(bin * width));
    const Array end = clipped(ceil((bin + one) * width));
    const Size largest = is_empty(ends) ? 1 : max_of(size_in(max(end - first)), 1);
    pixels = maximum(minimum(first + positions(largest), end - scalar(1)), scalar(0));
    is_filled = greater(end, first).index(2, 0);
  }

  Array pixels;
  /// [regions, bins]
  Array is_filled;
};

Results pool_regions(const Call& c) {
  const Sizes image = sizes_of(c.ranked(0, 4, 4));
  const Dims counts = per_axis(c, "pooled_shape", 2, 1);
  const Array regions = widened(c.ranked(1, 2, 2));
  const Size count = sizes_of(regions)[0];
  const Array scaled = regions.slice(1, {1}) * scalar_like(regions, c.real("spatial_scale", 1));
  // Halves are rounded away from zero.
  const Array corners = trunc(scaled + (sign(scaled) * scalar_like(scaled, 0.5)));
  const Bins rows(corners.slice(1, {1, 4, 2}), counts[0], image[2]);
  const Bins columns(corners.slice(1, {0, 4, 2}), counts[1], image[3]);
  const Results indices = {reshape(as(regions.index(1, 0), DType::i64), {count, 1, 1, 1, 1}),
                           unsqueezed(unsqueezed(rows.pixels, 2), 4),
                           unsqueezed(unsqueezed(columns.pixels, 1), 3)};
  const Array largest = max(index(c[0].permute({0, 2, 3, 1}), indices), {Dims{3, 4}});
  const Array is_filled =
      logical_and(unsqueezed(rows.is_filled, 2), unsqueezed(columns.is_filled, 1));
  return {where(unsqueezed(is_filled, 1), largest.permute({0, 3, 1, 2}), scalar_like(largest, 0))};
}

}  // namespace

Converters sampling_operators() {
  return {{"AffineGrid", affine_grid},
          {"Col2Im", columns_to_image},
          {"DeformConv", deformable_conv},
          {"MaxRoiPool", pool_regions},
          {"MaxUnpool", unpool}};
}

}  // namespace opweave::onnx
