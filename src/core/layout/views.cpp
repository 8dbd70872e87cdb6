#include "core/layout/views.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/checked.hpp"
#include "core/layout/indices.hpp"

namespace opweave::views {
namespace {

int checked_axis(std::string_view view, const Descriptor& from, std::int64_t axis) {
  if (axis < -from.rank() || axis >= from.rank()) {
    fail(ErrorCode::invalid_argument, view, ": the axis is ", axis, ", expected one of the ",
         from.rank(), " axes of shape ", from.shape());
  }
  return wrap_axis(axis, from.rank());
}

/// The view of `count` positions on an axis, `step` apart from `start` on. Unless `keep_block` is
/// set, a blocked `axis` becomes a plain strided one.
std::optional<View> take(const Descriptor& from, int axis, std::int64_t start, std::int64_t count,
                         std::int64_t step, bool keep_block) {
  Shape shape = from.shape();
  shape[axis] = count;
  if (shape.product() == 0) return View{{from.dtype(), shape}};
  if (from.is_opaque()) return std::nullopt;

  Dims strides = from.strides();
  Block block = from.block();
  if (count == 1) step = 1;
  if (!from.is_blocked() || axis != block.axis) {
    strides[axis] *= step;
  } else {
    const std::int64_t last = start + ((count - 1) * step);
    // A view that ended inside a block would take its neighbours' elements for padding.
    const bool whole_blocks = step == 1 && start % block.size == 0 &&
                              (count % block.size == 0 || last + 1 == from.shape()[axis]);
    if (!whole_blocks || !keep_block) {
      if (start / block.size == last / block.size) {
        strides[axis] = step;
      } else if (step % block.size == 0) {
        strides[axis] *= step / block.size;
      } else {
        return std::nullopt;
      }
      block = {};
    }
  }
  Dims first = Dims::filled(from.rank(), 0);
  first[axis] = start;
  return View{Descriptor::strided(from.dtype(), shape, strides, block),
              from.offset_of(first) * size_of(from.dtype())};
}

Shape resolve_shape(const Descriptor& from, Shape shape) {
  const Shape given = shape;
  auto* const unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  const bool valid = std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; });
  if (valid && unknown != shape.end()) {
    *unknown = shape.product() == 0 ? -1 : from.size() / shape.product();
  }
  if (!valid || (unknown != shape.end() && *unknown < 0) || shape.product() != from.size()) {
    fail(ErrorCode::shape, "reshape: the new shape is ", given, ", expected one for the ",
         from.size(), " elements of shape ", from.shape(), ", with at most one unambiguous -1");
  }
  return shape;
}

/// `size` elements that are `stride` apart: one axis, or several adjacent ones that step as one.
struct Run {
  std::int64_t size;
  std::int64_t stride;
};

/// Appends an axis to a row-major walk, joining it to the last one if they step as one.
void append_run(std::vector<Run>& runs, Run run) {
  if (run.size == 1) return;
  if (!runs.empty() && runs.back().stride == run.size * run.stride) {
    runs.back() = {runs.back().size * run.size, run.stride};
  } else {
    runs.push_back(run);
  }
}

std::vector<Run> runs_of(const Descriptor& from, int begin, int end) {
  std::vector<Run> runs;
  for (int axis = begin; axis < end; ++axis) {
    const std::int64_t block = axis == from.block().axis ? from.block().size : 1;
    const std::int64_t size = from.shape()[axis];
    append_run(runs, {ceil_div(size, block), from.strides()[axis]});
    append_run(runs, {std::min(size, block), 1});
  }
  return runs;
}

/// Strides for `shape`, if its axes can be had by cutting up the runs.
std::optional<Dims> cut_runs(std::vector<Run> runs, const Shape& shape) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1) {
      if (runs.empty() || runs.back().size % shape[axis] != 0) return std::nullopt;
      Run& run = runs.back();
      stride = run.stride;
      run = {run.size / shape[axis], run.stride * shape[axis]};
      if (run.size == 1) runs.pop_back();
    }
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return runs.empty() ? std::optional(strides) : std::nullopt;
}

/// A reshape that leaves the blocked axis whole and regroups the axes on each side of it.
std::optional<View> reshape_around_block(const Descriptor& from, const Shape& shape) {
  const auto [axis, block] = from.block();
  for (int kept = 0; kept < shape.size(); ++kept) {
    if (shape[kept] != from.shape()[axis]) continue;
    auto strides = cut_runs(runs_of(from, 0, axis), shape.first(kept));
    const auto after = cut_runs(runs_of(from, axis + 1, from.rank()), shape.from(kept + 1));
    if (!strides || !after) continue;
    strides->push_back(from.strides()[axis]);
    strides->append(*after);
    return View{Descriptor::strided(from.dtype(), shape, *strides, {kept, block})};
  }
  return std::nullopt;
}

}  // namespace

std::optional<View> index(const Descriptor& from, std::int64_t axis, std::int64_t i) {
  const int at = checked_axis("index", from, axis);
  const std::int64_t size = from.shape()[at];
  if (i < -size || i >= size) {
    fail(ErrorCode::invalid_argument, "index: the index is ", i, ", expected one of the ", size,
         " positions on axis ", at, " of shape ", from.shape());
  }
  auto view = take(from, at, i < 0 ? i + size : i, 1, 1, false);
  if (!view) return view;
  Shape shape = view->descriptor.shape();
  Dims strides = view->descriptor.strides();
  Block block = view->descriptor.block();
  shape.erase(at);
  strides.erase(at);
  if (block.axis > at) --block.axis;
  return View{Descriptor::strided(from.dtype(), shape, strides, block), view->offset};
}

std::optional<View> slice(const Descriptor& from, std::int64_t axis, const Slice& range) {
  const int at = checked_axis("slice", from, axis);
  if (range.step == 0)
    fail(ErrorCode::invalid_argument, "slice: the step is 0, expected any other");
  const std::int64_t size = from.shape()[at];
  const std::int64_t step = std::clamp(range.step, -size - 1, size + 1);
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = size + lowest;
  const auto resolve = [&](std::optional<std::int64_t> end, std::int64_t otherwise) {
    return end ? std::clamp(*end < 0 ? *end + size : *end, lowest, highest) : otherwise;
  };
  const std::int64_t start = resolve(range.start, step > 0 ? lowest : highest);
  const std::int64_t stop = resolve(range.stop, step > 0 ? highest : lowest);
  const std::int64_t length = std::max<std::int64_t>(step > 0 ? stop - start : start - stop, 0);
  if (step == 1 && length == size) return View{from};
  return take(from, at, start, ceil_div(length, std::abs(step)), step, true);
}

std::optional<View> permute(const Descriptor& from, const Dims& axes) {
  Dims order;
  for (const std::int64_t axis : axes) order.push_back(checked_axis("permute", from, axis));
  if (!std::ranges::is_permutation(order, Dims::iota(from.rank()))) {
    fail(ErrorCode::invalid_argument, "permute: the axes are ", axes, ", expected each of the ",
         from.rank(), " axes once");
  }
  if (from.is_opaque()) return std::nullopt;
  Shape shape;
  Dims strides;
  Block block = from.block();
  for (int i = 0; i < order.size(); ++i) {
    const auto axis = static_cast<int>(order[i]);
    shape.push_back(from.shape()[axis]);
    strides.push_back(from.strides()[axis]);
    if (axis == from.block().axis) block.axis = i;
  }
  return View{Descriptor::strided(from.dtype(), shape, strides, block)};
}

Dims exchanged_axes(const Descriptor& from, std::int64_t a, std::int64_t b) {
  Dims axes = Dims::iota(from.rank());
  std::swap(axes[checked_axis("transpose", from, a)], axes[checked_axis("transpose", from, b)]);
  return axes;
}

std::optional<View> transpose(const Descriptor& from, std::int64_t a, std::int64_t b) {
  return permute(from, exchanged_axes(from, a, b));
}

std::optional<View> reshape(const Descriptor& from, const Shape& shape) {
  const Shape resolved = resolve_shape(from, shape);
  if (resolved == from.shape()) return View{from};
  if (from.size() == 0) return View{{from.dtype(), resolved}};
  if (from.is_opaque()) return std::nullopt;
  if (from.is_blocked()) {
    if (auto view = reshape_around_block(from, resolved)) return view;
    // Strides cannot skip padding that follows several blocks of an axis. They can if the axis fits
    // in one block.
    if (from.is_padded() && from.shape()[from.block().axis] > from.block().size)
      return std::nullopt;
  }
  const auto strides = cut_runs(runs_of(from, 0, from.rank()), resolved);
  if (!strides) return std::nullopt;
  return View{Descriptor::strided(from.dtype(), resolved, *strides)};
}

std::optional<View> broadcast(const Descriptor& from, const Shape& shape) {
  if (shape == from.shape()) return View{from};
  if (broadcast_shapes(from.shape(), shape) != shape) {
    fail(ErrorCode::shape, "broadcast_to: the new shape is ", shape, ", expected one that ",
         from.shape(), " broadcasts to");
  }
  if (from.is_opaque()) return std::nullopt;
  const int added = shape.size() - from.rank();
  Dims strides = Dims::filled(added, 0);
  Block block{from.block().axis + added, from.block().size};
  for (int axis = 0; axis < from.rank(); ++axis) {
    const bool repeats = from.shape()[axis] != shape[axis + added];
    strides.push_back(repeats ? 0 : from.strides()[axis]);
    if (repeats && axis == from.block().axis) block = {};
  }
  return View{Descriptor::strided(from.dtype(), shape, strides, block)};
}

std::optional<View> apply(const Recipe& recipe, const Descriptor& from) {
  const auto& [kind, dims, range] = recipe;
  switch (kind) {
    case Recipe::Kind::index: return index(from, dims[0], dims[1]);
    case Recipe::Kind::slice: return slice(from, dims[0], range);
    case Recipe::Kind::permute: return permute(from, dims);
    case Recipe::Kind::reshape: return reshape(from, dims);
    case Recipe::Kind::broadcast: break;
  }
  return broadcast(from, dims);
}

std::string_view to_string(Recipe::Kind kind) {
  static constexpr std::string_view kNames[] = {"index", "slice", "permute", "reshape",
                                                "broadcast_to"};
  return kNames[static_cast<int>(kind)];
}

}  // namespace opweave::views
