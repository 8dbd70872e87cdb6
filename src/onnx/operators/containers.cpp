// Sequences and optionals. They exist only while a model is traced: a sequence is a list of arrays
// there, so a trace holds for one length of it. An optional that has a value is just that value.

#include "call.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::onnx {
namespace {

const Results& items_of(const Call& c, std::size_t input) {
  const Container* const container = c.scope.container(c[input]);
  if (container == nullptr || !container->items) invalid("input ", input, " is not a sequence");
  return *container->items;
}

Results sequence_of(const Call& c, Results items) { return {c.scope.contain(std::move(items))}; }

const Array& tensor_of(const Call& c, std::size_t input) {
  if (c.scope.container(c[input]) != nullptr) invalid("input ", input, " is not a tensor");
  return c[input];
}

/// The position that an input names, from `-count` to `last`. Without the input it is `last`.
std::int64_t position_in(const Call& c, std::size_t input, std::int64_t count, std::int64_t last) {
  const std::int64_t given = c.has(input) ? size_in(tensor_of(c, input)).fix() : last;
  if (given < -count || given > last)
    invalid("the position is ", given, ", expected ", -count, " to ", last);
  return given < 0 ? given + count : given;
}

Results construct(const Call& c) {
  Results items;
  for (std::size_t i = 0; i < c.inputs.size(); ++i) items.push_back(tensor_of(c, i));
  return sequence_of(c, std::move(items));
}

Results item_at(const Call& c) {
  const Results& items = items_of(c, 0);
  if (items.empty()) invalid("the sequence is empty");
  return {items[position_in(c, 1, std::ssize(items), std::ssize(items) - 1)]};
}

Results insert(const Call& c) {
  Results items = items_of(c, 0);
  items.insert(items.begin() + position_in(c, 2, std::ssize(items), std::ssize(items)),
               tensor_of(c, 1));
  return sequence_of(c, std::move(items));
}

Results erase(const Call& c) {
  Results items = items_of(c, 0);
  if (items.empty()) invalid("the sequence is empty");
  items.erase(items.begin() + position_in(c, 1, std::ssize(items), std::ssize(items) - 1));
  return sequence_of(c, std::move(items));
}

Results split_up(const Call& c) {
  constexpr std::int64_t kMostItems = 65536;
  const Array& x = tensor_of(c, 0);
  const int axis = c.axis(0);
  const Size length = sizes_of(x)[axis];
  Sizes lengths;
  if (c.has(1) && c.ranked(1, 0, 1).rank() == 1) {
    lengths = sizes_in(c[1]);
  } else {
    const Size each = c.has(1) ? bounded("split", size_in(c[1]), 1) : 1;
    const std::int64_t count = ((length + each - 1) / each).fix();
    if (count > kMostItems) refuse("a sequence of more than ", kMostItems, " tensors");
    for (std::int64_t i = 0; i < count; ++i)
      lengths.push_back(i + 1 < count ? each : length - (i * each));
  }
  const bool drops_axis = !c.has(1) && !c.flag("keepdims", true);
  Results items;
  Size start = 0;
  for (const Size& each : lengths) {
    const Size stop = start + bounded("split", each, 0);
    items.push_back(drops_axis ? index_at(x, axis, start) : slice(x, axis, start, stop));
    start = stop;
  }
  if (start != length)
    fail(ErrorCode::shape, "the lengths add up to ", start, ", expected the axis's ", length);
  return sequence_of(c, std::move(items));
}

Results join_up(const Call& c) {
  const Results& items = items_of(c, 0);
  if (items.empty()) invalid("the sequence is empty");
  const bool stacks = c.flag("new_axis");
  const int axis =
      checked_axis(c.required<std::int64_t>("axis"), items[0].rank() + (stacks ? 1 : 0));
  return {stacks ? stacked(items, axis) : concat(items, {axis})};
}

Results map_over(const Call& c) {
  const auto body = c.required<Subgraph>("body");
  const std::size_t count = items_of(c, 0).size();
  std::vector<Results> mapped(body->outputs.size());
  for (std::size_t item = 0; item < count; ++item) {
    Results arguments = c.from(0);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (c.scope.container(c[i]) == nullptr) continue;
      expect_count("a sequence", items_of(c, i).size(), count);
      arguments[i] = items_of(c, i)[item];
    }
    const Results results = c.scope.run(*body, arguments);
    for (std::size_t i = 0; i < mapped.size(); ++i) mapped[i].push_back(results[i]);
  }
  Results sequences;
  for (Results& items : mapped) sequences.push_back(c.scope.contain(std::move(items)));
  return sequences;
}

bool has_element(const Call& c) {
  if (!c.has(0)) return false;
  const Container* const container = c.scope.container(c[0]);
  return container == nullptr || container->items;
}

Results element_of(const Call& c) {
  if (!has_element(c)) invalid("the optional is empty");
  return {c[0]};
}

}  // namespace

bool is_container_operator(std::string_view op) {
  return op.starts_with("Sequence") || op.starts_with("Optional") || op == "SplitToSequence" ||
         op == "ConcatFromSequence";
}

Converters container_operators() {
  return {
      {"ConcatFromSequence", join_up},
      {"Optional",
       [](const Call& c) { return Results{c.has(0) ? c[0] : c.scope.contain(std::nullopt)}; }},
      {"OptionalGetElement", element_of},
      {"OptionalHasElement",
       [](const Call& c) { return Results{as(scalar(has_element(c) ? 1 : 0), DType::boolean)}; }},
      {"SequenceAt", item_at},
      {"SequenceConstruct", construct},
      {"SequenceEmpty", [](const Call& c) { return sequence_of(c, {}); }},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", [](const Call& c) { return Results{scalar(std::ssize(items_of(c, 0)))}; }},
      {"SequenceMap", map_over},
      {"SplitToSequence", split_up},
  };
}

}  // namespace opweave::onnx
