#pragma once

#include "core/layout/views.hpp"
#include "graph/sizes/conditions.hpp"

/// The symbolic shapes of results.
///
/// An operator's own inference takes only numbers. Views, broadcasting, `concat`, `fill` and
/// `range` have rules here. For any other operator, a user's too, the inference is called with
/// other sizes to see how the results follow. That gives a conjecture, which is recorded as a
/// condition. So a wrong one costs another trace, and never a wrong result.
namespace opweave::graph {

/// `examples` are the results for the present sizes, which show that the call is valid.
Types infer_types(const SizedCall& call, const Specs& examples);
/// The same, after calling the operator's inference for those.
Types infer_types(const SizedCall& call);
/// The call's results with a number in the place of each symbol.
Specs infer_for(const SizedCall& call, std::span<const Size> numbers);

// A view's symbolic arguments are its "shape", its "index", or its "start" and "stop".

/// The recipe with the examples of `sizes` in the place of its own values.
views::Recipe with_sizes(views::Recipe recipe, std::span<const SizeOption> sizes);
/// The shape of a view, which must be valid for the present sizes.
Sizes infer_view(const Sizes& from, const views::Recipe& recipe, std::span<const SizeOption> sizes);

}  // namespace opweave::graph
