#include "opweave/ops/indexing.hpp"

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::onnx {
namespace {

/// The attribute "reduction". The plain scatters take the first two.
struct Combining {
  explicit Combining(const Call& c)
      : choice(c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"})) {}

  bool is_plain() const { return choice < 2; }
  ScatterReduction plain() const { return static_cast<ScatterReduction>(choice); }
  ScatterReducer reducer() const {
    return std::array{ScatterReducer::prod, ScatterReducer::amax, ScatterReducer::amin,
                      ScatterReducer::mean}[choice - 2];
  }

  int choice;
};

/// An array of indices for each component of the tuples on the last axis.
Results components(const Array& tuples) {
  Results indices;
  const std::int64_t length = sizes_of(tuples).back().fix();
  if (length > kMaxRank)
    invalid("the indices have shape ", tuples.shape(), ", expected shorter tuples");
  for (std::int64_t i = 0; i < length; ++i) indices.push_back(tuples.index(-1, i));
  return indices;
}

Results gather_slices(const Call& c) {
  if (c[1].rank() == 0 && c.scope.is_constant(c[1]))
    return {c[0].index(c.axis(0), read_integer(c[1]))};
  return {index_select(c[0], c[1], {c.axis(0)})};
}

Results gather_elements(const Call& c) { return {gather(c[0], c[1], {c.axis(0)})}; }

Results gather_tuples(const Call& c) {
  const Array& tuples = c.ranked(1, 1);
  const int batch_axes =
      checked_axis(bounded("batch_dims", c.integer("batch_dims", 0), 0), tuples.rank());
  Results indices = components(tuples);
  for (int axis = 0; axis < batch_axes; ++axis) {
    const Array batch = positions(sizes_of(tuples)[axis], tuples.rank() - 2 - axis);
    indices.insert(indices.begin() + axis, as(batch, tuples.dtype()));
  }
  return {index(c[0], indices)};
}

Results scatter_elements(const Call& c) {
  const Combining how(c);
  if (how.is_plain()) return {scatter(c[0], c[1], c[2], {c.axis(0), how.plain()})};
  return {scatter_reduce(c[0], c[1], c[2], {c.axis(0), how.reducer()})};
}

Results scatter_tuples(const Call& c) {
  const Results indices = components(c.ranked(1, 1));
  if (indices.empty()) refuse("a tuple of no indices");
  const Combining how(c);
  if (how.is_plain()) return {index_put(c[0], c[2], indices, {0, how.plain()})};
  // Each tuple picks a row of the data as a matrix, and indexing the rows' numbers checks it.
  const auto axes = static_cast<int>(indices.size());
  const Sizes shape = sizes_of(c.ranked(0, axes));
  const Array rows =
      index(reshape(positions(shape.first(axes).product()), shape.first(axes)), indices);
  const Sizes items = {sizes_of(rows).product(), shape.from(axes).product()};
  return {reshape(
      scatter_reduce(flattened(c[0], axes), broadcast_to(reshape(rows, {items[0], 1}), items),
                     reshape(c[2], items), {0, how.reducer()}),
      shape)};
}

Results update_cache(const Call& c) {
  const Array& cache = c[0];
  const Array& update = c.ranked(1, cache.rank(), cache.rank());
  const int axis = c.axis(-2);
  Array places = positions(sizes_of(update)[axis], cache.rank() - 1 - axis);
  if (c.has(2)) {
    Sizes batch = Sizes::filled(cache.rank(), 1);
    batch[0] = sizes_of(cache)[0];
    places = add(places, reshape(c[2], batch));
  }
  if (c.choice("mode", {"linear", "circular"}) == 1)
    places = remainder(places, scalar(sizes_of(cache)[axis]));
  return {scatter(cache, broadcast_to(places, sizes_of(update)), update, {axis})};
}

Results reverse_sequence(const Call& c) {
  const Array& x = c.ranked(0, 2);
  const int time = checked_axis(c.integer("time_axis", 0), 2);
  const Sizes shape = sizes_of(x);
  Sizes batch = Sizes::filled(x.rank(), 1);
  batch[1 - time] = shape[1 - time];
  const Array steps = positions(shape[time], x.rank() - 1 - time);
  const Array last = sub(reshape(c[1], batch), scalar(1));
  const Array sources = where(greater(steps, last), steps, sub(last, steps));
  return {gather(x, broadcast_to(sources, shape), {time})};
}

Results one_hot(const Call& c) {
  const int rank = c[0].rank() + 1;
  const int axis = checked_axis(c.integer("axis", -1), rank);
  const Size depth = bounded("depth", size_in(c[1]), 0);
  Array indices = unsqueezed(as(c[0], DType::i64), axis);
  if (c.opset >= 11)
    indices = where(less(indices, scalar(0)), add(indices, scalar(depth)), indices);
  return {
      where(equal(indices, positions(depth, rank - 1 - axis)), c[2].index(0, 1), c[2].index(0, 0))};
}

Results triangle(const Call& c) {
  const Array& x = c.ranked(0, 2);
  const Array diagonals =
      sub(positions(sizes_of(x).back()), positions(sizes_of(x)[x.rank() - 2], 1));
  const Array k = c.has(1) ? c[1].reshape({}) : scalar(0);
  const Array kept = c.flag("upper", true) ? greater_equal(diagonals, k) : less_equal(diagonals, k);
  return {where(kept, x, scalar_like(x, 0))};
}

Results find_nonzero(const Call& c) { return {nonzero(c[0]).transpose()}; }

Results compress(const Call& c) {
  const Array kept = nonzero(reshape(c[1], {sizes_of(c[1]).product()})).index(1, 0);
  if (c.attributes.contains("axis")) return {index_select(c[0], kept, {c.axis(0)})};
  return {index_select(reshape(c[0], {sizes_of(c[0]).product()}), kept)};
}

}  // namespace

Converters indexing_operators() {
  return {
      {"Compress", compress},
      {"Gather", gather_slices},
      {"GatherElements", gather_elements},
      {"GatherND", gather_tuples},
      {"NonZero", find_nonzero},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_tuples},
      {"TensorScatter", update_cache},
      {"Trilu", triangle},
  };
}

}  // namespace opweave::onnx
