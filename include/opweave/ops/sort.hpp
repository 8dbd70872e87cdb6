#pragma once

#include <optional>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Sorting, selecting and searching, in any dtype.
///
/// All of them use one order: NaN is greater than every other value and equal to any NaN, and the
/// two zeros are equal. Equal elements keep their order, also where the greatest come first. So a
/// result is the same for any layout, thread count and device. Indices are i64.
namespace opweave {

/// One T for the elements in their new order, and one for their positions along the axis of `x`.
template <class T>
struct Sorted {
  T values = {};
  T indices = {};
};

struct SortOptions {
  std::int64_t axis = -1;
  bool descending = false;
};

/// Sorts each line along the axis. Its backward is `gather_backward` with the indices.
Sorted<Array> sort(const Array& x, const SortOptions& options = {}, const Sorted<Output>& out = {});

/// The indices that sort each line along the axis.
Array argsort(const Array& x, const SortOptions& options = {}, const Output& out = {});

struct TopKOptions {
  /// At most the size of the axis.
  std::int64_t k = 1;
  std::int64_t axis = -1;
  /// Whether it takes the greatest elements or the least.
  bool largest = true;
};

/// The first `k` elements of each sorted line, found without sorting the others. Its backward is
/// `gather_backward` with the indices.
Sorted<Array> top_k(const Array& x, const TopKOptions& options = {},
                    const Sorted<Output>& out = {});

struct SearchsortedOptions {
  /// Counts the elements that equal a value too, so that it goes after them.
  bool right = false;
};

/// For each of `values`, how many elements of a line of `sequence` are less than it: the position
/// at which to insert it. `sequence` [..., N] must ascend along its last axis. If it has other
/// axes, `values` is [..., M], and otherwise of any shape. The two have one dtype.
Array searchsorted(const Array& sequence, const Array& values,
                   const SearchsortedOptions& options = {}, const Output& out = {});

struct UniqueOptions {
  /// If given, whole slices along this axis are compared. Otherwise `x` counts as flat.
  std::optional<std::int64_t> axis = {};
  /// Whether the values ascend, with slices in lexicographic order. Otherwise they come in the
  /// order of their first occurrences.
  bool sorted = true;
};

struct Unique {
  Array values;
  /// Where each of the values first occurs in `x`.
  Array indices;
  /// For each element or slice of `x`, its position among the values. It has one axis.
  Array inverse;
  /// How often each of the values occurs.
  Array counts;
};

/// The distinct elements or slices of `x`. As in PyTorch, no NaN equals another here. As with
/// `nonzero`, the shapes of the results depend on the data.
Unique unique(const Array& x, const UniqueOptions& options = {});

}  // namespace opweave

#pragma GCC visibility pop
