// Each axis of the padded array has up to three stretches: the middle and the two margins. Along
// each, the index into x moves in steps of 1, 0 or -1. Their combinations cut the padded array into
// boxes that are strided views of x, or constant. `pad` copies the boxes out of x, and its backward
// adds them back in.

#include "backends/cpu/movement/pad.hpp"

#include <algorithm>

#include "backends/cpu/movement/fill.hpp"
#include "ops/movement/margins.hpp"

namespace opweave::cpu {
namespace {

struct Stretch {
  std::int64_t at;
  std::int64_t length;
  /// The index into x at the start, and how it moves.
  std::int64_t from;
  std::int64_t step;
};

/// The middle, then the two margins.
std::array<Stretch, 3> stretches_of(const Margins& margins, int axis, std::int64_t size) {
  const std::int64_t lead = std::max<std::int64_t>(margins.before[axis], 0);
  const std::int64_t trail = std::max<std::int64_t>(margins.after[axis], 0);
  const std::int64_t end = margins.before[axis] + size + margins.after[axis] - trail;
  const Stretch middle{lead, end - lead, lead - margins.before[axis], 1};
  switch (margins.mode) {
    case PadMode::reflect: return {middle, {0, lead, lead, -1}, {end, trail, size - 2, -1}};
    case PadMode::replicate: return {middle, {0, lead, 0, 0}, {end, trail, size - 1, 0}};
    default: return {middle, {0, lead, size - lead, 1}, {end, trail, 0, 1}};
  }
}

struct Box {
  Shape shape = {};
  MapOperand padded;
  MapOperand x;
  std::int64_t x_offset = 0;  ///< In bytes.
  bool in_margin = false;
};

/// The box that is in no margin comes first.
std::vector<Box> boxes_of(const Margins& margins, const Descriptor& x, const Descriptor& padded) {
  std::vector<Box> boxes = {{.padded = {padded}, .x = {x}}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::vector<Box> longer;
    const auto stretches = stretches_of(margins, axis, x.shape()[axis]);
    for (const Stretch& stretch : stretches) {
      if (stretch.length == 0) continue;
      for (Box box : boxes) {
        box.shape.push_back(stretch.length);
        box.padded.origin.push_back(stretch.at);
        box.x.origin.push_back(stretch.step == 1 ? stretch.from : 0);
        box.in_margin = box.in_margin || &stretch != stretches.data();
        if (stretch.step != 1) {
          Dims strides = box.x.descriptor.strides();
          box.x_offset += stretch.from * strides[axis] * size_of(x.dtype());
          strides[axis] *= stretch.step;
          box.x.descriptor = Descriptor::strided(x.dtype(), x.shape(), strides, x.block());
        }
        longer.push_back(std::move(box));
      }
    }
    boxes = std::move(longer);
  }
  return boxes;
}

/// `x`, or a strided layout if its blocked axis is reflected or replicated: a copy can cross blocks
/// only while its index moves forwards.
Descriptor walkable(const Descriptor& x, const Margins& margins) {
  const int axis = x.block().axis;
  const bool turns = margins.mode == PadMode::reflect || margins.mode == PadMode::replicate;
  if (x.is_blocked() && turns && (margins.before[axis] > 0 || margins.after[axis] > 0)) {
    return x.strided_like(x.dtype(), x.shape());
  }
  return x;
}

Plan addressable_plan(const Problem& problem) {
  Plan plan(problem);
  plan.inputs[0] = addressable(plan.inputs[0]);
  plan.outputs[0].descriptor = problem.destination() ? addressable(problem.destination())
                                                     : result_like(problem, 0, plan.inputs[0]);
  return plan;
}

struct Copy {
  Copy(const Box& box, const MapOperand& to, const MapOperand& from, int threads)
      : map(make_map(nullptr, box.shape, std::array{to, from}, 1, threads)),
        x_offset(box.x_offset) {}

  kernels::Map map;
  std::int64_t x_offset;
};

/// The part of x that is padded at a time, and how many such slabs follow one another in memory.
/// A margin at the end of short rows touches most cache lines of the result, so it is written
/// while the middle is still in L2.
std::pair<Shape, std::int64_t> slab_of(const Margins& margins, const Descriptor& x,
                                       const Descriptor& padded) {
  constexpr std::int64_t kSlabBytes = 256 << 10;
  Shape shape = x.shape();
  std::int64_t count = 1;
  const auto is_row_major = [](const Descriptor& d) { return d.matches({d.dtype(), d.shape()}); };
  if (!is_row_major(x) || !is_row_major(padded)) return {shape, count};
  for (int axis = 0; axis < x.rank() && margins.before[axis] == 0 && margins.after[axis] == 0;
       ++axis) {
    while (shape[axis] > 1 && shape.product() * size_of(x.dtype()) > kSlabBytes) {
      const std::int64_t parts = shape[axis] % 2 == 0 ? 2 : shape[axis];
      shape[axis] /= parts;
      count *= parts;
    }
  }
  return {shape, count};
}

/// Without `takes_value`, the constant is zero.
Plan plan_padding(const Problem& problem, const Margins& margins, bool takes_value) {
  Plan plan = addressable_plan(problem);
  plan.inputs[0] = walkable(plan.inputs[0], margins);
  std::vector<Copy> copies;
  std::vector<kernels::Fill> fills;
  Descriptor x = plan.inputs[0];
  Descriptor padded = plan.outputs[0].descriptor;
  const auto [slab, slabs] = slab_of(margins, x, padded);
  const bool has_slabs = slabs >= 4 * std::int64_t{problem.threads()};
  if (has_slabs) {
    Shape shape = slab;
    for (int axis = 0; axis < shape.size(); ++axis)
      shape[axis] += margins.before[axis] + margins.after[axis];
    x = {x.dtype(), slab};
    padded = {x.dtype(), shape};
  }
  const int threads = has_slabs ? 1 : problem.threads();
  for (const Box& box : boxes_of(margins, x, padded)) {
    if (box.in_margin && margins.mode == PadMode::constant) {
      fills.push_back(make_fill(box.shape, box.padded, threads));
    } else {
      copies.emplace_back(box, box.padded, box.x, threads);
    }
  }
  plan.run = [copies = std::move(copies), fills = std::move(fills), takes_value, dtype = x.dtype(),
              count = has_slabs ? slabs : 1, team = has_slabs ? problem.threads() : 1,
              x_size = x.size(), padded_size = padded.size()](const Arguments& a) {
    const auto& options = a.options.as<PadOptions>();
    const auto bits =
        takes_value ? bits_of(dtype, options.value, options.integer) : kernels::Bits{};
    kernels::parallel_for(count, team, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      for (std::int64_t i = begin; i < end; ++i) {
        std::byte* const to = a.output<std::byte>() + (i * padded_size * size_of(dtype));
        const std::byte* const from = a.input<std::byte>(0) + (i * x_size * size_of(dtype));
        for (const auto& [map, offset] : copies) map.run(pointers(to, from + offset));
        for (const kernels::Fill& fill : fills) kernels::run(fill, bits, to);
      }
    });
  };
  return plan;
}

}  // namespace

Plan plan_pad(const Problem& problem) {
  const Margins margins(problem);
  return plan_padding(problem, margins, margins.mode == PadMode::constant);
}

Plan plan_pad_backward(const Problem& problem) {
  const Margins margins(problem);
  if (margins.mode == PadMode::constant) return plan_padding(problem, margins.negated(), false);

  Plan plan = addressable_plan(problem);
  Plan::Result& output = plan.outputs[0];
  Descriptor& grad_x = output.descriptor = walkable(output.descriptor, margins);
  if (is_half(grad_x.dtype())) {
    grad_x = grad_x.like(DType::f32, grad_x.shape());
  } else {
    output.accumulates = problem.accumulates(0);
  }
  std::vector<Copy> copies;
  for (Box& box : boxes_of(margins, grad_x, plan.inputs[0])) {
    box.x.accumulate = box.in_margin || output.accumulates;
    // A replicated margin adds many elements to the same one, so several threads would race.
    const bool collides = box.in_margin && margins.mode == PadMode::replicate;
    copies.emplace_back(box, box.x, box.padded, collides ? 1 : problem.threads());
  }
  plan.run = [copies = std::move(copies)](const Arguments& a) {
    for (const auto& [map, offset] : copies) {
      map.run(pointers(a.output<std::byte>() + offset, a.inputs[0]));
    }
  };
  return plan;
}

}  // namespace opweave::cpu
