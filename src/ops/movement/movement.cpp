#include "opweave/ops/movement.hpp"

#include <algorithm>
#include <numeric>

#include "core/checked.hpp"
#include "ops/define.hpp"
#include "ops/movement/margins.hpp"
#include "ops/movement/numbers.hpp"

namespace opweave {
namespace {

Specs infer_concat(const Problem& p) {
  Shape shape = p.input(0).shape();
  const int axis = expect_axis(p.op->name, p.options<ConcatOptions>().axis, shape.size());
  for (int i = 1; i < p.input_count(); ++i) {
    const Expect expect = Expect(p, i).dtype_of(0).rank(shape.size(), shape.size());
    Shape expected = shape;
    expected[axis] = p.input(i).shape()[axis];
    expect.shape(expected);
    shape[axis] = checked_add(shape[axis], expected[axis]);
  }
  return {Spec{p.input(0).dtype(), shape}};
}

/// Every call compares its destinations in pairs, so far more would look like a hang.
constexpr std::int64_t kMaxParts = 65536;

Specs infer_split(const Problem& p) {
  const auto& [sizes, given_axis] = p.options<SplitOptions>();
  const int axis = expect_axis(p.op->name, given_axis, p.input(0).rank());
  const std::int64_t length = p.input(0).shape()[axis];
  const auto require = [&](bool valid, const auto&... expected) {
    expect_option(p.op->name, valid, "sizes", sizes, text(expected...));
  };
  Specs parts;
  const auto add_part = [&](std::int64_t size) {
    parts.emplace_back(spec_of(p.input(0)))->shape[axis] = size;
  };
  require(!sizes.empty() && std::ranges::min(sizes) >= 0, "one or more sizes, none negative");
  if (sizes.size() > 1) {
    const auto total = std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}, checked_add);
    require(total == length, "sizes that add up to ", length);
    std::ranges::for_each(sizes, add_part);
    return parts;
  }
  if (length == 0) return {spec_of(p.input(0))};
  require(sizes[0] > 0 && ceil_div(length, sizes[0]) <= kMaxParts, "a size that cuts ", length,
          " into at most ", kMaxParts, " pieces");
  for (std::int64_t left = length; left > 0; left -= sizes[0]) add_part(std::min(sizes[0], left));
  return parts;
}

Specs infer_pad(const Problem& p) {
  const Margins margins(p);
  margins.check_against(p, p.input(0).shape());
  return {Spec{p.input(0).dtype(), margins.around(p.input(0).shape())}};
}

Specs infer_pad_backward(const Problem& p) {
  Expect(p, 0).floating();
  const Margins margins(p);
  const Shape shape = margins.negated().around(p.input(0).shape());
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
    Expect(p, 0).wrong_shape("one with room for the padding");
  }
  margins.check_against(p, shape);
  return {Spec{p.input(0).dtype(), shape}};
}

Schema pad_schema() {
  return schema_of(field("before", &PadOptions::before), field("after", &PadOptions::after),
                   field("mode", &PadOptions::mode), run_time("value", &PadOptions::value),
                   run_time("integer", &PadOptions::integer));
}

}  // namespace

std::span<const std::string_view> choices(PadMode) {
  static constexpr std::string_view kNames[] = {"constant", "reflect", "replicate", "circular"};
  return kNames;
}

std::vector<OpDef> movement_operators() {
  return {
      {.name = "copy",
       .summary = "The elements of x, in any layout and, if dtype is given, any dtype.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = schema_of(field("dtype", &CopyOptions::dtype)),
       .infer = [](const Problem& p) -> Specs {
         const Descriptor& x = p.input(0);
         return {Spec{p.options<CopyOptions>().dtype.value_or(x.dtype()), x.shape()}};
       }},
      {.name = "concat",
       .summary = "Joins arrays along an axis.",
       .inputs = {{"arrays", Arity::many}},
       .outputs = {{"out"}},
       .options = schema_of(field("axis", &ConcatOptions::axis)),
       .infer = infer_concat,
       .narrowing = {Narrowing::When::if_data_is_narrow}},
      {.name = "split",
       .summary =
           "Cuts x along an axis into pieces of the given sizes, or of one size that repeats.",
       .inputs = {{"x"}},
       .outputs = {{"pieces", Arity::many}},
       .options =
           schema_of(field("sizes", &SplitOptions::sizes), field("axis", &SplitOptions::axis)),
       .infer = infer_split},
      {.name = "pad",
       .summary = "Extends the last axes of x with a constant, or by reflecting, replicating or "
                  "wrapping around. In constant mode a negative amount crops.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = pad_schema(),
       .infer = infer_pad,
       .narrowing = {Narrowing::When::if_data_is_narrow}},
      {.name = "pad_backward",
       .summary = "The gradient of pad.",
       .inputs = {{"grad"}},
       .outputs = {{"grad_x"}},
       .options = pad_schema(),
       .infer = infer_pad_backward},
      {.name = "fill",
       .summary = "One value everywhere. Give an i64 from 2^53 on as integer, in place of value.",
       .inputs = {},
       .outputs = {{"out"}},
       .options = schema_of(
           field("shape", &FillOptions::shape), field("dtype", &FillOptions::dtype),
           run_time("value", &FillOptions::value), run_time("integer", &FillOptions::integer)),
       .infer = [](const Problem& p) -> Specs {
         return {Spec{p.options<FillOptions>().dtype, p.options<FillOptions>().shape}};
       }},
      {.name = "range",
       .summary = "start, start + step, ... up to but without stop. Give numbers from 2^53 on as "
                  "integers, a list of all three.",
       .inputs = {},
       .outputs = {{"out"}},
       .options =
           schema_of(field("start", &RangeOptions::start), field("stop", &RangeOptions::stop),
                     field("step", &RangeOptions::step), field("dtype", &RangeOptions::dtype),
                     field("integers", &RangeOptions::integers)),
       .infer = [](const Problem& p) -> Specs {
         const auto& options = p.options<RangeOptions>();
         return {Spec{options.dtype, {progression_of(options).count}}};
       }},
  };
}

Array copy(const Array& x, const CopyOptions& options, const Output& out) {
  return call<"copy">({x}, options, out);
}

Array concat(std::span<const Array> arrays, const ConcatOptions& options, const Output& out) {
  Array result;
  invoke({op_named<"concat">(), arrays, options, {&out, 1}}, {&result, 1});
  return result;
}

std::vector<Array> split(const Array& x, const SplitOptions& options, std::span<const Output> out) {
  Call call{op_named<"split">(), {&x, 1}, options, out};
  const std::vector<Output> new_arrays(out.empty() ? count_outputs(call) : 0);
  if (out.empty()) call.outputs = new_arrays;
  std::vector<Array> parts(call.outputs.size());
  invoke(call, parts);
  return parts;
}

Array pad(const Array& x, const PadOptions& options, const Output& out) {
  return call<"pad">({x}, options, out);
}

Array pad_backward(const Array& grad, const PadOptions& options, const Output& out) {
  return call<"pad_backward">({grad}, options, out);
}

Array fill(const FillOptions& options, const Output& out) { return call<"fill">({}, options, out); }

Array range(const RangeOptions& options, const Output& out) {
  return call<"range">({}, options, out);
}

}  // namespace opweave
