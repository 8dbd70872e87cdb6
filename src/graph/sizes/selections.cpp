// The functions whose results have a size that depends on data. They are made of operators with
// results of fixed size and of `nonzero`, and so work on arrays and in graphs alike.

#include "opweave/extend/expect.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/reduce.hpp"
#include "opweave/ops/sort.hpp"
#include "opweave/ops/vision.hpp"
#include "opweave/size.hpp"

namespace opweave {
namespace {

/// An i64 without axes that can meet `x` in a call.
Array number_beside(const Array& x, const Size& number) {
  const Array array = to_array(number);
  return is_symbolic(x) || x.device() == Device{} ? array : array.to(x.device());
}

Array flat(const Array& x) { return reshape(x, {sizes_of(x).product()}); }

/// The positions of the true elements of a mask with one axis.
Array positions_in(const Array& mask) { return flat(nonzero(mask)); }

/// For each element of a matrix, how many distinct smaller values its column has. All NaNs count as
/// one value, the largest.
Array ranks_in_columns(const Array& matrix) {
  const Array order = argsort(matrix, {.axis = 0});
  const Array sorted = gather(matrix, order);
  const Array before = slice(sorted, 0, {}, -1);
  const Array rises =
      logical_and(not_equal(before, slice(sorted, 0, 1, {})), equal(before, before));
  const Array ranks = cumsum(pad(cast(rises, {DType::i64}), {.before = {1, 0}}), {.axis = 0});
  // Without rows, the padding is one row too many.
  return scatter(order, order, slice(ranks, 0, {}, sizes_of(matrix)[0]));
}

/// The order of a matrix's rows. Each round joins the ranks of adjacent columns into one number
/// that sorts as the pair does, so a graph grows only with the logarithm of the row's length.
Array lexicographic_order(Array rows) {
  const Size count = sizes_of(rows)[0];
  std::int64_t columns = sizes_of(rows)[1].fix();
  if (columns == 0) return argsort(any(rows, {.axes = 1}));
  for (; columns > 1; columns -= columns / 2) {
    Array ranks = ranks_in_columns(rows);
    if (columns % 2 != 0) ranks = pad(ranks, {.after = 1});
    rows =
        add(mul(slice(ranks, 1, 0, {}, 2), number_beside(ranks, count)), slice(ranks, 1, 1, {}, 2));
  }
  return argsort(index_at(rows, 1, 0));
}

}  // namespace

Unique unique(const Array& x, const UniqueOptions& options) {
  if (!x) fail(ErrorCode::invalid_argument, "unique: x is missing, expected an array");
  const Array source = options.axis ? x : flat(x);
  const int axis = expect_axis("unique", options.axis.value_or(0), source.rank());
  Dims axes = Dims::iota(source.rank());
  axes.erase(axis);
  axes.insert(0, axis);
  const Array moved = source.permute(axes);
  const Size count = sizes_of(moved)[0];
  const Array rows = reshape(moved, {count, sizes_of(moved).from(1).product()});

  const Array order = lexicographic_order(rows);
  const Array sorted = index_select(rows, order);
  const Array differs =
      any(not_equal(slice(sorted, 0, 1, {}), slice(sorted, 0, {}, -1)), {.axes = 1});
  const auto one_unless_empty = [&](const Size& number) {
    return broadcast_to(number_beside(x, number), {min_of(count, 1)});
  };
  const Array is_new = concat(std::array{one_unless_empty(1), cast(differs, {DType::i64})});
  const Array groups = sub(cumsum(is_new), number_beside(x, 1));
  const Array starts = positions_in(is_new);
  const Array ends = concat(std::array{slice(starts, 0, 1, {}), one_unless_empty(count)});

  Unique result{{}, index_select(order, starts), scatter(groups, order, groups), sub(ends, starts)};
  if (!options.sorted) {
    const Array by_occurrence = argsort(result.indices);
    result.indices = index_select(result.indices, by_occurrence);
    result.counts = index_select(result.counts, by_occurrence);
    result.inverse = index_select(argsort(by_occurrence), result.inverse);
  }
  result.values = index_select(source, result.indices, {axis});
  return result;
}

Array nms(const Array& boxes, const Array& scores, const NmsOptions& options) {
  const Array padded = nms_padded(boxes, scores, options);
  const Array is_kept = greater_equal(padded, number_beside(padded, 0));
  Array kept = index_select(flat(padded), positions_in(flat(is_kept)));
  if (padded.rank() == 1) return kept;
  const Array lists = slice(nonzero(is_kept), 1, {}, -1);
  return concat(std::array{lists, reshape(kept, {sizes_of(kept)[0], 1})}, {1});
}

}  // namespace opweave
