#pragma once

#include <optional>
#include <string>

#include "opweave/extend/problem.hpp"

namespace opweave {

/// The common form of all indexing operators. The "table" is the array that is indexed, and the
/// "items" are the values gathered from it or scattered into it. The indices pair each item with an
/// element of the table.
struct Selection {
  Shape table;
  /// The first indexed axis. Each further array of indices indexes the next axis.
  int axis = 0;
  /// The inputs that hold indices.
  int first_input = 1;
  int inputs = 1;
  /// As in `gather`, each item has an index of its own. Otherwise an index picks a whole slice.
  bool per_element = false;
  /// Whether items that go into the table are added to it.
  bool adds = false;
  /// The input whose elements go into a copy of `x`, if the operator has one.
  int source = -1;
  /// An index, counted from the front, whose items are left out.
  std::optional<std::int64_t> ignored = {};

  /// The shape that the indices broadcast to.
  Shape positions = {};
  Shape items = {};
};

/// Checks the options and indices of any operator in include/opweave/ops/indexing.hpp.
Selection selection_of(const Problem& problem);

/// Fails for a value in array number `array` of the indices. `name` is that input's.
[[noreturn]] void index_out_of_range(const Selection& selection, int array, std::string_view name,
                                     std::string_view value);

}  // namespace opweave
