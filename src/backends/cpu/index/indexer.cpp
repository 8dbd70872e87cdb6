#include "backends/cpu/index/indexer.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"

namespace opweave::cpu {
namespace {

using kernels::IndexedTransfer;
using kernels::Transfer;

/// Adds `bytes` to the plan's workspace, and returns their offset in it.
std::int64_t reserve(Plan& plan, std::int64_t bytes) {
  return std::exchange(plan.workspace,
                       checked_add(plan.workspace, round_up(bytes, kStorageAlignment)));
}

/// `d` with each broadcast axis cut to size 1, so that a repeated index is checked only once.
Descriptor without_repeats(const Descriptor& d) {
  Shape shape = d.shape();
  for (int axis = 0; axis < d.rank(); ++axis) {
    if (d.strides()[axis] == 0 && shape[axis] > 1) shape[axis] = 1;
  }
  return Descriptor::strided(d.dtype(), shape, d.strides());
}

/// The axes of the items, in the memory order of what is written.
std::vector<IndexedTransfer::Loop> loops_of(const Selection& s, Transfer transfer,
                                            const Descriptor& table, const Descriptor& items,
                                            const Descriptor& indices) {
  std::vector<IndexedTransfer::Loop> loops;
  for (const auto& [size, strides] : item_axes(s, table, items, indices))
    loops.push_back({size, {strides[0], strides[1], strides[2]}});
  // The loops along which indices can repeat share one sort key, so the stable sort keeps their
  // order.
  const std::int64_t indexed = table.strides()[s.axis + s.inputs - 1];
  std::ranges::stable_sort(loops, std::greater(), [&](const IndexedTransfer::Loop& loop) {
    if (transfer == Transfer::gather) return std::abs(loop.strides.items);
    return std::abs(loop.strides.table != 0 ? loop.strides.table : indexed);
  });
  return loops;
}

}  // namespace

IndexReader::IndexReader(const Problem& problem, Plan& plan, const Selection& selection,
                         const Descriptor& table)
    : selection_(selection), threads_(problem.threads()) {
  const bool combines = selection.inputs > 1;
  if (combines) {
    descriptor_ = Descriptor(DType::i64, selection.positions);
    workspace_offset_ = reserve(plan, descriptor_.extent().size());
  }
  for (int i = 0; i < selection.inputs; ++i) {
    Descriptor& given = plan.inputs[selection.first_input + i];
    given = as_strided(given);
    const MapOperand indices{without_repeats(given)};
    const int axis = selection.axis + i;
    Input& input = inputs_.emplace_back(
        problem.input_name(selection.first_input + i),
        kernels::IndexedAxis{element_of(given.dtype()), table.shape()[axis], table.strides()[axis]},
        make_nests(indices.descriptor.shape(), {&indices, 1}));
    // Indices that broadcast to nothing pick nothing.
    if (selection.positions.product() == 0) input.alone.clear();
    if (combines) {
      input.with_offsets =
          make_nests(selection.positions, std::array{MapOperand{descriptor_}, indices});
    } else {
      descriptor_ = indices.descriptor;
    }
  }
}

kernels::IndexedAxis IndexReader::axis() const {
  // Combined indices are offsets into the table. A size of 0 and a stride of 1 pass them on
  // unchanged, even negative ones.
  return inputs_.size() == 1 ? inputs_[0].axis : kernels::IndexedAxis{kernels::Element::i64, 0, 1};
}

const void* IndexReader::read(const Arguments& arguments) const {
  const auto data = arguments.inputs.subspan(selection_.first_input);
  for (int i = 0; i < selection_.inputs; ++i) {
    const Input& input = inputs_[i];
    if (const auto bad_index =
            find_index_out_of_range(input.axis, input.alone, data[i], threads_)) {
      index_out_of_range(selection_, i, input.name, text(*bad_index));
    }
  }
  if (selection_.inputs == 1) return data[0];
  auto* const offsets = reinterpret_cast<std::int64_t*>(
      static_cast<std::byte*>(arguments.workspace) + workspace_offset_);
  std::fill_n(offsets, descriptor_.size(), 0);
  for (int i = 0; i < selection_.inputs; ++i) {
    add_offsets(inputs_[i].axis, inputs_[i].with_offsets, data[i], offsets, threads_);
  }
  return offsets;
}

Indexer::Indexer(const Problem& problem, Plan& plan, const Selection& selection, Transfer transfer,
                 const Descriptor& table, const Descriptor& items)
    : reader_(problem, plan, selection, table),
      transfer_(transfer, element_of(table.dtype()),
                loops_of(selection, transfer, table, items, reader_.descriptor()), reader_.axis(),
                selection.ignored, problem.threads()) {
  if (transfer == Transfer::add && is_half(table.dtype())) {
    sums_offset_ = reserve(plan, 2 * table.extent().size()) - (2 * table.extent().begin);
  }
}

void Indexer::run(const Arguments& arguments, const void* indices, const void* table,
                  const void* items) const {
  auto* const workspace = static_cast<std::byte*>(arguments.workspace);
  transfer_.run({const_cast<void*>(table), const_cast<void*>(items), indices,
                 sums_offset_ ? reinterpret_cast<float*>(workspace + *sums_offset_) : nullptr});
}

}  // namespace opweave::cpu
