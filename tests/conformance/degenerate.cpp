#include <algorithm>
#include <random>
#include <set>

#include "conformance/tiers.hpp"
#include "core/system/environment.hpp"
#include "support/arrays.hpp"
#include "support/cells.hpp"

namespace opweave::testing {
namespace {

/// How many of a case's shrunken forms run, unless OPWEAVE_LARGE_TESTS asks for all.
constexpr int kForms = 4;

/// The shapes of the inputs, and then of the epilogue's operands.
std::vector<Shape*> shapes_in(Case& c) {
  std::vector<Shape*> shapes;
  for (CaseInput& input : c.inputs) {
    if (input.shape) shapes.push_back(&*input.shape);
  }
  for (CaseInput& operand : c.epilogue_operands) {
    if (operand.shape) shapes.push_back(&*operand.shape);
  }
  return shapes;
}

/// Shrinks some axes, one for each bit, of the first input and of the operands of its shape.
Case with_unit_axes(Case c, unsigned axes) {
  const Shape first = *shapes_in(c).front();
  for (Shape* shape : shapes_in(c)) {
    if (*shape != first) continue;
    for (int axis = 0; axis < first.size(); ++axis) {
      if ((axes >> axis & 1U) != 0) (*shape)[axis] = 1;
    }
  }
  return c;
}

/// Shrinks every axis that has one of some sizes, one for each bit, so that operands still fit.
Case with_unit_sizes(Case c, const std::vector<std::int64_t>& sizes, unsigned chosen) {
  for (Shape* shape : shapes_in(c)) {
    for (std::int64_t& size : *shape) {
      const auto place = std::ranges::find(sizes, size) - sizes.begin();
      if ((chosen >> place & 1U) != 0) size = 1;
    }
  }
  return c;
}

/// Many of them are invalid calls. One pixel and one element come first, and the rest are shuffled.
std::vector<Case> shrunken_forms(Case c) {
  if (shapes_in(c).empty()) return {};
  std::set<std::int64_t> distinct;
  for (const Shape* shape : shapes_in(c)) distinct.insert(shape->begin(), shape->end());
  std::vector<std::int64_t> sizes(distinct.upper_bound(1), distinct.end());
  const unsigned all_axes = (1U << shapes_in(c).front()->size()) - 1;
  const unsigned all_sizes = (1U << sizes.size()) - 1;

  std::vector<Case> forms = {with_unit_axes(c, all_axes & ~2U),
                             with_unit_sizes(c, sizes, all_sizes)};
  for (unsigned axes = 1; axes <= all_axes; ++axes) forms.push_back(with_unit_axes(c, axes));
  for (unsigned chosen = 1; chosen < all_sizes; ++chosen)
    forms.push_back(with_unit_sizes(c, sizes, chosen));
  const std::string name = c.op->name + c.name;
  std::seed_seq seed(name.begin(), name.end());
  std::shuffle(forms.begin() + 2, forms.end(), std::mt19937(seed));
  return forms;
}

/// Nothing if the reference refuses the call, even with zeros for indices.
std::optional<Instance> valid_instance(const Case& original, Case form) {
  for (const bool with_zeros : {false, true}) {
    for (CaseInput& input : form.inputs) {
      if (with_zeros && (input.dtype == DType::i64 || input.dtype == DType::i32)) input.data = {0};
    }
    Case c = original.forward ? original : form;
    if (original.forward) c.forward = std::make_shared<Case>(form);
    try {
      Instance instance = c.instance(c.dtypes.front());
      const Context::Scope scope(oracle());
      instance.results();
      return instance;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::internal) throw;
    }
  }
  return std::nullopt;
}

std::string shapes_in_words(Case& c) {
  std::string words;
  for (const Shape* shape : shapes_in(c)) words += to_string(*shape);
  return words;
}

}  // namespace

void degenerate_shapes(const Case& c) {
  using enum Placement;
  Case given = c.forward ? *c.forward : c;
  std::set<std::string> seen = {shapes_in_words(given)};
  int left = environment("OPWEAVE_LARGE_TESTS") ? std::numeric_limits<int>::max() : kForms;
  for (Case& form : shrunken_forms(given)) {
    if (!seen.insert(shapes_in_words(form)).second) continue;
    const std::optional<Instance> instance = valid_instance(c, form);
    if (!instance) continue;
    SCOPED_TRACE(shapes_in_words(form));
    CellRunner runner(*instance);
    runner.run({.frozen = true});
    runner.run({.inputs = channels_last, .destination = channels_last});
    runner.run({.inputs = strided_view, .destination = padded_blocked});
    if (--left == 0 || ::testing::Test::HasFailure()) return;
  }
}

}  // namespace opweave::testing
