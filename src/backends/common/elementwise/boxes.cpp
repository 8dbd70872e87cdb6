#include "backends/common/elementwise/boxes.hpp"

#include <algorithm>

#include "opweave/extend/kernel.hpp"

namespace opweave {
namespace {

using kernels::Box;
using kernels::Loop;

/// How one operand moves along one axis of the walk.
struct Axis {
  std::int64_t origin = 0;
  std::int64_t block = 1;
  std::int64_t stride = 0;  ///< In bytes, from block to block.
  std::int64_t item = 0;    ///< In bytes, within a block.

  std::int64_t offset(std::int64_t i) const {
    return ((origin + i) / block * stride) + ((origin + i) % block * item);
  }
};

Axis axis_of(const MapOperand& operand, const Shape& shape, int axis) {
  const Descriptor& d = operand.descriptor;
  const int own = axis - (shape.size() - d.rank());
  if (own < 0 || d.shape()[own] == 1) return {};
  const std::int64_t item = size_of(d.dtype());
  return {operand.origin.empty() ? 0 : operand.origin[own],
          own == d.block().axis ? d.block().size : 1, d.strides()[own] * item, item};
}

/// Cuts an axis into parts on which every operand's offset is linear in some nested loops.
/// Blocks are powers of two, so the smaller ones nest in the larger.
std::vector<Box> cut_axis(std::span<const Axis> axes, std::int64_t length) {
  std::vector<Box> parts;
  for (std::int64_t at = 0; at < length;) {
    // Blocks that start here and fit can be stepped over whole. The part ends with any other.
    std::int64_t span = length - at;
    for (const Axis& axis : axes) {
      const std::int64_t into = (axis.origin + at) % axis.block;
      if (into != 0) span = std::min(span, axis.block - into);
    }
    std::vector<std::int64_t> units = {1};
    for (const Axis& axis : axes) {
      if ((axis.origin + at) % axis.block == 0 && axis.block <= span) units.push_back(axis.block);
    }
    std::ranges::sort(units, std::greater());
    span -= span % units.front();

    Box& part = parts.emplace_back();
    for (std::size_t i = 0; i < axes.size(); ++i) part.offsets[i] = axes[i].offset(at);
    std::int64_t covered = span;
    for (const std::int64_t unit : units) {
      Loop& loop = part.loops.emplace_back(covered / unit);
      for (std::size_t i = 0; i < axes.size(); ++i)
        loop.strides[i] = axes[i].offset(at + unit) - part.offsets[i];
      covered = unit;
    }
    at += span;
  }
  return parts;
}

/// Without blocks, no axis has to be cut.
Box whole_box(const Shape& shape, std::span<const MapOperand> operands) {
  Box box{};
  box.loops.reserve(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    Loop& loop = box.loops.emplace_back(shape[axis]);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Axis along = axis_of(operands[i], shape, axis);
      box.offsets[i] += along.origin * along.stride;
      loop.strides[i] = along.stride;
    }
  }
  return box;
}

}  // namespace

std::vector<Box> make_boxes(const Shape& shape, std::span<const MapOperand> operands) {
  if (operands.size() > kernels::kMaxOperands)
    decline("it takes at most ", kernels::kMaxOperands, " operands");
  for (const MapOperand& operand : operands) {
    if (operand.descriptor.is_opaque()) decline("it cannot address ", operand.descriptor);
  }
  if (shape.product() == 0) return {};
  if (std::ranges::none_of(operands, [](const MapOperand& o) { return o.descriptor.is_blocked(); }))
    return {whole_box(shape, operands)};
  std::vector<Box> boxes(1);
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<Axis> axes;
    for (const MapOperand& operand : operands) axes.push_back(axis_of(operand, shape, axis));
    std::vector<Box> grown;
    for (const Box& part : cut_axis(axes, shape[axis])) {
      for (Box box : boxes) {
        box.loops.insert(box.loops.end(), part.loops.begin(), part.loops.end());
        std::ranges::transform(box.offsets, part.offsets, box.offsets.begin(), std::plus());
        grown.push_back(std::move(box));
      }
    }
    boxes = std::move(grown);
  }
  return boxes;
}

kernels::Domain domain_of(std::span<const MapOperand> operands) {
  std::vector<DType> dtypes;
  dtypes.reserve(operands.size());
  for (const MapOperand& operand : operands) dtypes.push_back(operand.descriptor.dtype());
  return domain_of(dtypes);
}

kernels::Domain domain_of(std::span<const DType> dtypes) {
  bool floating = false;
  bool wide = false;
  for (const DType dtype : dtypes) {
    floating = floating || is_floating(dtype);
    wide = wide || dtype == DType::f64 || dtype == DType::i32 || dtype == DType::i64;
  }
  return !floating ? kernels::Domain::i64 : wide ? kernels::Domain::f64 : kernels::Domain::f32;
}

}  // namespace opweave
