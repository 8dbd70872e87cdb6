// The public functions that take or give sizes. With plain numbers they are the ordinary calls, and
// otherwise they go to the graph's Builder.

#include "graph/ir/builder.hpp"
#include "graph/sizes/inference.hpp"
#include "opweave/extend/importing.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/reduce.hpp"
#include "runtime/array_views.hpp"

namespace opweave {
namespace {

using graph::Builder;
using graph::view_with_sizes;
using Kind = views::Recipe::Kind;

/// The options that stay symbolic.
std::vector<SizeOption> symbolic_among(std::span<const SizeOption> sizes) {
  std::vector<SizeOption> symbolic;
  for (const SizeOption& option : sizes) {
    // The passes and the layouts go by the axes that a call names.
    if (option.name == "axis" || option.name == "axes") {
      option.sizes.fix();
    } else if (option.sizes.is_symbolic()) {
      symbolic.push_back(option);
    }
  }
  return symbolic;
}

Array array_of(const Shape& shape, const Sizes& elements) {
  const graph::SizeArray array{{DType::i64, shape}, elements};
  return elements.is_symbolic() ? Builder::current().array_of(array) : graph::example_of(array);
}

/// The row-major positions of the elements of a flat mask that are true.
Array positions_of(const Array& mask) {
  const Size total = sizes_of(mask)[0];
  const Size count = max_of(read_sizes(sum(cast(mask, {DType::i64})))[0], 0);
  // Each true element has its rank among those, from 1 on. All others go to place 0.
  const Array ranks = where(mask, cumsum(cast(mask, {DType::i64})), to_array(Size(0)));
  const Array places = broadcast_to(to_array(Size(0)), {count + 1});
  return slice(scatter(places, ranks, arange(0, total)), 0, 1, {});
}

}  // namespace

Array graph::view_with_sizes(const Array& x, const views::Recipe& recipe,
                             const std::vector<SizeOption>& sizes) {
  const views::Recipe example = with_sizes(recipe, sizes);
  std::vector<SizeOption> symbolic = symbolic_among(sizes);
  if (symbolic.empty() || !x) return view_or_copy(x, example);
  return Builder::current().view(x, example, std::move(symbolic));
}

Sizes sizes_of(const Array& x) {
  if (!x) fail(ErrorCode::invalid_argument, "sizes_of: got no array");
  return is_symbolic(x) ? Recorder::of(x).sizes_of(x) : Sizes(x.shape());
}

Array reshape(const Array& x, const Sizes& shape) {
  return view_with_sizes(x, {Kind::reshape}, {{"shape", shape}});
}

Array broadcast_to(const Array& x, const Sizes& shape) {
  return view_with_sizes(x, {Kind::broadcast}, {{"shape", shape}});
}

Array slice(const Array& x, std::int64_t axis, const std::optional<Size>& start,
            const std::optional<Size>& stop, std::int64_t step) {
  std::vector<SizeOption> ends;
  if (start) ends.push_back({"start", {*start}});
  if (stop) ends.push_back({"stop", {*stop}});
  return view_with_sizes(x, {Kind::slice, axis, {.step = step}}, ends);
}

Array index_at(const Array& x, std::int64_t axis, const Size& i) {
  return view_with_sizes(x, {Kind::index, {axis, 0}}, {{"index", {i}}});
}

void invoke(const Call& call, std::span<const SizeOption> sizes, std::span<Array> results) {
  Options given;
  given.assign(call.op, call.options);
  const Options options = graph::with_sizes(call.op, given, sizes);
  const Call example{call.op, call.inputs, options, call.outputs, call.epilogue};
  std::vector<SizeOption> symbolic = symbolic_among(sizes);
  if (symbolic.empty()) return invoke(example, results);
  Builder::current().record(example, std::move(symbolic), results);
}

Array arange(const Size& start, const Size& stop, std::int64_t step, DType dtype) {
  const SizeOption ends{"integers",
                        {start, step > 0 ? max_of(start, stop) : min_of(start, stop), step}};
  const Output fresh;
  Array result;
  invoke({find_operator("range"), {}, RangeOptions{.dtype = dtype}, {&fresh, 1}}, {&ends, 1},
         {&result, 1});
  return result;
}

Array to_array(const Size& size) { return array_of({}, {size}); }
Array to_array(const Sizes& sizes) { return array_of(sizes.size(), sizes); }

Sizes read_sizes(const Array& x) {
  if (!x) fail(ErrorCode::invalid_argument, "read_sizes: got no array");
  if (is_floating(x.dtype()))
    fail(ErrorCode::dtype, "read_sizes: x has dtype ", x.dtype(), ", expected integers");
  return is_symbolic(x) ? Builder::of(x).read_sizes(x) : graph::elements_of(x);
}

bool is_constant(const Array& array) {
  return !is_symbolic(array) || Builder::of(array).is_constant(array);
}

bool is_known_while_tracing(const Array& array) {
  return !is_symbolic(array) || Builder::of(array).is_known(array);
}

Array nonzero(const Array& x) {
  const Sizes shape = sizes_of(x);
  // Constants are made on the CPU, and so must be those of an eager call.
  if (!is_symbolic(x) && x.device() != Device{}) return nonzero(x.to(Device{})).to(x.device());
  const Array positions = positions_of(reshape(cast(x, {DType::boolean}), {shape.product()}));
  const Array column = reshape(positions, {sizes_of(positions)[0], 1});
  if (shape.size() < 2) return copy(slice(column, 1, 0, shape.size()));
  Sizes strides;
  for (int axis = 0; axis < shape.size(); ++axis) strides.push_back(shape.from(axis + 1).product());
  return remainder(div(column, to_array(strides)), to_array(shape));
}

}  // namespace opweave
