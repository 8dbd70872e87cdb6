#include "backends/cuda/index/indexer.hpp"

#include <bit>

#include "backends/common/elementwise/boxes.hpp"
#include "kernels/cuda/threads/fold.hpp"

namespace opweave::cuda {
namespace {

using kernels::Loop;
using kernels::cuda::IndexedWalk;
using kernels::cuda::Nest;
using kernels::cuda::OutOfRange;
using enum IndexedWalk::Operand;

static_assert(kMaxRank <= kernels::cuda::kMaxIndexArrays);

int bits_below(std::int64_t count) {
  return static_cast<int>(std::bit_width<std::uint64_t>(std::max<std::int64_t>(count, 1) - 1));
}

/// A Nest that maps a row-major index over `axes` to the offset of one of their operands.
Nest<1> in_order(std::span<const Loop> axes, int operand = 0) {
  std::vector<Loop> loops;
  for (const Loop& axis : axes) {
    if (axis.size == 1) continue;
    const std::int64_t stride = axis.strides[operand];
    if (!loops.empty() && loops.back().strides[0] == axis.size * stride) {
      loops.back() = {loops.back().size * axis.size, {stride}};
    } else {
      loops.push_back({axis.size, {stride}});
    }
  }
  return Nest<1>(loops);
}

Shape distinct_positions(const Selection& s, const Descriptor& indices) {
  Shape shape = s.positions;
  for (int axis = 0; s.per_element && axis < shape.size(); ++axis) {
    if (axis != s.axis && indices.strides()[axis] == 0 && shape[axis] > 1) shape[axis] = 1;
  }
  return shape;
}

kernels::AxisLines lines_of(const Selection& s, const Shape& positions) {
  if (!s.per_element) return {.length = positions.product()};
  return {positions.first(s.axis).product(), positions[s.axis],
          positions.from(s.axis + 1).product()};
}

DataCheck::Reject rejection(const Problem& problem, const Selection& selection) {
  std::vector<std::string> names(selection.inputs);
  for (int i = 0; i < selection.inputs; ++i)
    names[i] = problem.input_name(selection.first_input + i);
  return [selection, names](const OutOfRange& bad_index) {
    // Two streams that set one flag at once may mix their reports.
    const auto place = static_cast<int>(std::min(bad_index.place, std::ssize(names) - 1));
    index_out_of_range(selection, place, names[place], text(bad_index.value));
  };
}

/// An IndexedWalk with a loop for each axis of the items, not yet simplified.
IndexedWalk plain_walk(const Selection& s, const Descriptor& table, const Descriptor& items,
                       const Descriptor& picks) {
  const std::int64_t size = size_of(table.dtype());
  std::vector<Loop> indexed;
  for (int axis = s.axis; axis < s.axis + s.inputs; ++axis)
    indexed.push_back({table.shape()[axis], {table.strides()[axis] * size}});
  IndexedWalk walk{item_axes(s, table, items, picks), element_of(table.dtype()), in_order(indexed)};
  for (Loop& loop : walk.loops) {
    for (const int operand : {kTable, kItems}) loop.strides[operand] *= size;
  }
  return walk;
}

/// Puts the loops in the memory order of `written`, and merges those that are contiguous with each
/// other.
void simplify_for(int written, std::vector<Loop>& loops) {
  const auto exchange = [&] {
    for (Loop& loop : loops) std::swap(loop.strides[0], loop.strides[written]);
  };
  exchange();
  loops.resize(kernels::simplify(loops).size());
  exchange();
}

kernels::cuda::IndexedData data_of(const void* table, const void* items, const void* picks,
                                   const OutOfRange* check_result) {
  const kernels::Pointers data = pointers(table, items);
  return {data[0], data[1], picks, check_result};
}

}  // namespace

IndexReader::IndexReader(const Problem& problem, Plan& plan, const Selection& selection,
                         bool for_scatter)
    : selection_(selection),
      first_array_(as_strided(plan.inputs[selection.first_input])),
      check_result_(plan, sizeof(OutOfRange)),
      check_(problem, rejection(problem, selection)) {
  const Shape shape = distinct_positions(selection, first_array_);
  positions_ = Descriptor(DType::i64, shape);
  indices_.count = selection.inputs;
  indices_.lines = lines_of(selection, shape);
  for (int i = 0; i < selection.inputs; ++i) {
    Descriptor& given = plan.inputs[selection.first_input + i];
    given = as_strided(given);
    std::vector<Loop> axes(shape.size());
    for (int axis = 0; axis < shape.size(); ++axis)
      axes[axis] = {shape[axis], {stride_on(given, axis, shape.size())}};
    indices_.arrays[i] = {in_order(axes), element_of(given.dtype()),
                          selection.table[selection.axis + i], nullptr};
  }
  fold_ = WorkspacePart(plan, kernels::cuda::fold_workspace(positions_.size()));
  if (!for_scatter && selection.inputs == 1) return;
  indices_.shift = bits_below(indices_.lines.length);
  const std::int64_t keys = selection.table.from(selection.axis).first(selection.inputs).product();
  if (bits_below(keys) + indices_.shift > 62)
    decline("an index and its position do not fit in 62 bits together");
  entries_ = WorkspacePart(plan, positions_.extent().size());
}

void IndexReader::check(const Arguments& arguments) const {
  if (positions_.size() == 0) return;
  kernels::cuda::Indices indices = indices_;
  for (int i = 0; i < indices.count; ++i)
    indices.arrays[i].data = arguments.inputs[selection_.first_input + i];
  check_.run(arguments, [&](const kernels::cuda::ErrorReport& report) {
    check_indices(indices, entries_.in<std::int64_t>(arguments),
                  check_result_.in<OutOfRange>(arguments), report, fold_.in(arguments),
                  stream_for(arguments));
  });
}

Gather::Gather(const IndexReader& reader, const Descriptor& table, const Descriptor& items)
    : entries_(reader.entries_), check_result_(reader.check_result_) {
  const Selection& s = reader.selection_;
  if (s.inputs == 1) {
    input_ = s.first_input;
    walk_ = plain_walk(s, table, items, reader.first_array_);
    walk_.pick_element = element_of(reader.first_array_.dtype());
    walk_.wrap = s.table[s.axis];
  } else {
    walk_ = plain_walk(s, table, items, reader.positions_);
    walk_.shift = reader.indices_.shift;
  }
  simplify_for(kItems, walk_.loops);
}

void Gather::run(const Arguments& arguments, const void* table, void* items) const {
  const void* const picks = input_ ? arguments.inputs[*input_] : entries_.in(arguments);
  kernels::cuda::gather(walk_,
                        data_of(table, items, picks, check_result_.in<OutOfRange>(arguments)),
                        stream_for(arguments));
}

Scatter::Scatter(Plan& plan, const IndexReader& reader, const Descriptor& table,
                 const Descriptor& items)
    : walk_(plain_walk(reader.selection_, table, items, reader.positions_)),
      adds_(reader.selection_.adds),
      entries_(reader.entries_),
      check_result_(reader.check_result_) {
  const Selection& s = reader.selection_;
  walk_.shift = reader.indices_.shift;
  walk_.lines = reader.indices_.lines;
  walk_.ignored = s.ignored.value_or(-1);

  std::vector<Loop>& loops = walk_.loops;
  const std::span colliding(loops.begin() + s.axis, colliding_axes(s));
  walk_.sources = in_order(colliding, kItems);
  const bool items_differ =
      std::ranges::any_of(colliding, [](const Loop& loop) { return loop.strides[kItems] != 0; });
  std::ranges::fill(colliding, Loop());
  // Sorted entries move through the table roughly as the indexed axis does. So their loop borrows
  // that axis's stride while the loops are ordered, and loses it afterwards.
  const std::int64_t indexed = table.strides()[s.axis + s.inputs - 1] * size_of(table.dtype());
  loops.push_back({walk_.lines.length, {indexed, 0, walk_.lines.inner, 1}});
  simplify_for(kTable, loops);
  for (Loop& loop : loops) {
    if (loop.strides[kRank] != 0) loop.strides[kTable] = 0;
  }

  if (adds_ || items_differ) spare_ = WorkspacePart(plan, entries_.size());
  if (adds_) sums_ = WorkspacePart(plan, scatter_add_workspace(walk_));
}

void Scatter::run(const Arguments& arguments, void* table, const void* items) const {
  if (entries_.size() == 0) return;
  auto* const stream = stream_for(arguments);
  auto* const entries = entries_.in<std::int64_t>(arguments);
  auto* const spare = spare_.in<std::int64_t>(arguments);
  const std::int64_t* const picks =
      spare == nullptr ? entries : kernels::cuda::sort_entries(walk_.lines, entries, spare, stream);
  const auto data = data_of(table, items, picks, check_result_.in<OutOfRange>(arguments));
  if (adds_) {
    scatter_add(walk_, data, sums_.in(arguments), stream);
  } else {
    scatter_last(walk_, data, stream);
  }
}

}  // namespace opweave::cuda
