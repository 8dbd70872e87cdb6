#pragma once

#include "core/layout/views.hpp"
#include "graph/sizes/conditions.hpp"

/// Exporters compute shapes with operators on small integer arrays. This does such calls on the
/// sizes themselves while a graph is traced, so that their results are expressions too.
namespace opweave::graph {

/// A small integer or bool array whose elements are known as sizes.
struct SizeArray {
  /// The most elements that one has.
  static constexpr std::int64_t kLargest = 64;

  Spec spec;
  /// In row-major order.
  Sizes elements;
};

/// Whether an array of this dtype and shape can be a SizeArray.
bool may_hold_sizes(const Type& type);
/// The elements of an ordinary integer or bool array.
Sizes elements_of(const Array& array);
/// An ordinary array of the elements' present values.
Array example_of(const SizeArray& array);

/// Whether `compute` knows the operator.
bool computes_on_sizes(const OpDef& op);
/// The result of a call, or nothing if it cannot be written as expressions.
std::optional<SizeArray> compute(const OpDef& op, OptionsView options,
                                 std::span<const SizeArray> inputs);
SizeArray compute(const views::Recipe& recipe, const SizeArray& input);

}  // namespace opweave::graph
