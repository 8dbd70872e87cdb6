// Indices may have any strides, and are read tile by tile. Checking them is a pass of its own, so
// that a bad one is found before anything is written and the loops that move data have no test.

#include "kernels/cpu/index/indices.hpp"

#include <algorithm>
#include <mutex>

namespace opweave::kernels {
namespace {

/// Calls `visit(index, first)`, where `first` is the address of the first operand's element. The
/// indices are the last operand.
template <class Index, class Visit>
void for_each_index_as(const LoopNest& nest, const Pointers& data, int operands, int threads,
                       const Visit& visit) {
  const auto visit_tile = [&](const Pointers& corner, std::int64_t rows, std::int64_t columns) {
    // Local copies, which the stores cannot alias.
    const Visit own = visit;
    const int last = operands - 1;
    const std::int64_t index_stride = nest.columns.strides[last];
    const std::int64_t first_stride = nest.columns.strides[0];
    for (std::int64_t r = 0; r < rows; ++r) {
      const std::byte* const indices = corner[last] + (r * nest.rows.strides[last]);
      std::byte* const first = corner[0] + (r * nest.rows.strides[0]);
      for (std::int64_t c = 0; c < columns; ++c)
        own(*reinterpret_cast<const Index*>(indices + (c * index_stride)),
            first + (c * first_stride));
    }
  };
  for_each_tile(nest, data, operands, threads, visit_tile);
}

template <class Visit>
void for_each_index(Element element, const std::vector<LoopNest>& nests, const Pointers& data,
                    int operands, int threads, const Visit& visit) {
  for (const LoopNest& nest : nests) {
    if (element == Element::i32) {
      for_each_index_as<std::int32_t>(nest, data, operands, threads, visit);
    } else {
      for_each_index_as<std::int64_t>(nest, data, operands, threads, visit);
    }
  }
}

std::byte* bytes(const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); }

/// A quick test that is vectorized: a term is negative only for an index that is out of range.
template <class Index>
bool are_all_in_range(const LoopNest& nest, const void* indices, std::int64_t size, int threads) {
  if (nest.columns.strides[0] != sizeof(Index)) return false;
  std::atomic<bool> all = true;
  for_each_tile(nest, {bytes(indices)}, 1, threads,
                [&](const Pointers& corner, std::int64_t rows, std::int64_t columns) {
                  std::int64_t signs = 0;
                  for (std::int64_t r = 0; r < rows; ++r) {
                    const auto* const row =
                        reinterpret_cast<const Index*>(corner[0] + (r * nest.rows.strides[0]));
#pragma omp simd reduction(| : signs)
                    for (std::int64_t c = 0; c < columns; ++c)
                      signs |= (row[c] + size) | (size - 1 - row[c]);
                  }
                  if (signs < 0) all = false;
                });
  return all;
}

}  // namespace

std::optional<std::int64_t> find_index_out_of_range(const IndexedAxis& axis,
                                                    const std::vector<LoopNest>& nests,
                                                    const void* indices, int threads) {
  const auto quick_test = axis.element == Element::i32 ? are_all_in_range<std::int32_t>
                                                       : are_all_in_range<std::int64_t>;
  if (nests.size() == 1 && quick_test(nests[0], indices, axis.size, threads)) return std::nullopt;
  std::optional<std::int64_t> bad_index;
  std::mutex mutex;
  for_each_index(axis.element, nests, {bytes(indices)}, 1, threads,
                 [&, size = axis.size](std::int64_t index, std::byte*) {
                   if (index >= -size && index < size) [[likely]]
                     return;
                   const std::scoped_lock lock(mutex);
                   bad_index = std::max(bad_index.value_or(index), index);
                 });
  return bad_index;
}

void add_offsets(const IndexedAxis& axis, const std::vector<LoopNest>& nests, const void* indices,
                 std::int64_t* offsets, int threads) {
  for_each_index(axis.element, nests, {bytes(offsets), bytes(indices)}, 2, threads,
                 [axis](std::int64_t index, std::byte* offset) {
                   *reinterpret_cast<std::int64_t*>(offset) += axis.wrap(index) * axis.stride;
                 });
}

}  // namespace opweave::kernels
