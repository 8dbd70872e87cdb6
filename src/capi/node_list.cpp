#include "node_list.hpp"

#include <limits>

#include "opweave/extend/importing.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/opweave.h"

namespace opweave::capi {
namespace {

// Handles are negative numbers that no size, index or offset comes near. They lie far apart, so
// that adding to one in C gives no other handle, and a double holds each of them exactly.
constexpr std::int64_t kFirstHandle = -0x5A17'0000'0000'0000;
constexpr std::int64_t kHandleSpacing = std::int64_t{1} << 24;

bool is_near_handles(std::int64_t given) {
  return given >= kFirstHandle - kHandleSpacing &&
         given <= kFirstHandle + (kMaxNodes * kHandleSpacing);
}

}  // namespace

Array NodeList::State::optional(std::int32_t value) const {
  return value == OW_ABSENT ? Array() : values_[value];
}

Array NodeList::State::array(std::int32_t value) const {
  if (!values_[value])
    fail(ErrorCode::invalid_argument, "value ", value, " is a result that its call does not have");
  return values_[value];
}

Size NodeList::State::size(std::int64_t given) const {
  return is_near_handles(given) ? sizes_[(given - kFirstHandle) / kHandleSpacing] : given;
}

Sizes NodeList::State::sizes(std::span<const std::int64_t> given) const {
  Sizes all;
  for (const std::int64_t each : given) all.push_back(size(each));
  return all;
}

Size NodeList::State::axis(const std::string& name) const {
  const auto& [input, position] = list_.axes.at(name);
  return sizes_of(named_.at(input))[position];
}

void NodeList::State::give(Array array) {
  // Calls on ordinary arrays alone would run at once. As constants of the graph they are recorded,
  // so that unused ones cost nothing and random ones follow each run's seed.
  if (array && !is_symbolic(array) && !named_.empty())
    array = symbolic_constant(array, named_.begin()->second);
  values_.push_back(std::move(array));
}

std::int32_t NodeList::add_values(std::span<const std::int32_t> reads, std::int32_t count,
                                  Step step) {
  if (count > std::numeric_limits<std::int32_t>::max() - value_count_)
    fail(ErrorCode::overflow, "the graph has too many values");
  add(text("value ", value_count_), reads, std::move(step));
  value_count_ += count;
  return value_count_ - count;
}

std::int64_t NodeList::add_size(std::span<const std::int32_t> reads, Step step) {
  add(reads.empty() ? "a size" : text("a size from value ", reads[0]), reads, std::move(step));
  return kFirstHandle + (size_count_++ * kHandleSpacing);
}

void NodeList::add(std::string label, std::span<const std::int32_t> reads, Step step) {
  if (std::ssize(nodes_) >= kMaxNodes)
    fail(ErrorCode::unsupported, "the graph has more than ", kMaxNodes, " nodes");
  for (const std::int32_t value : reads) check_value(value);
  nodes_.push_back({name_, std::move(label), {reads.begin(), reads.end()}, std::move(step)});
}

void NodeList::add_output(std::int32_t value) {
  check_value(value);
  outputs_.push_back(value);
}

void NodeList::check_value(std::int32_t value) const {
  if (value < 0 || value >= value_count_) {
    fail(ErrorCode::invalid_argument, "got value ", value, ", expected one of the graph's ",
         value_count_, " values");
  }
}

void NodeList::check_size(std::int64_t given) const {
  if (!is_near_handles(given)) return;
  const std::int64_t distance = given - kFirstHandle;
  if (distance < 0 || distance % kHandleSpacing != 0 || distance / kHandleSpacing >= size_count_) {
    fail(ErrorCode::invalid_argument, given,
         " is no size of this graph; compute with sizes by ow_graph_combine_sizes");
  }
}

bool NodeList::is_handle(std::int64_t given) const {
  check_size(given);
  return is_near_handles(given);
}

std::vector<Array> NodeList::replay(const NamedArrays& named) const {
  // Where a run stops to read a size, it keeps every array that the body still holds. So each value
  // is dropped after its last use.
  std::vector<std::int64_t> uses(value_count_);
  for (const std::int32_t value : outputs_) ++uses[value];
  for (const Node& node : nodes_) {
    for (const std::int32_t value : node.reads) ++uses[value];
  }

  State state(*this, named);
  for (const Node& node : nodes_) {
    const std::size_t first_new = state.values_.size();
    try {
      const NodeName name(node.name);
      node.step(state);
    } catch (const Error& error) {
      fail(error.code(), "the node for ", node.label,
           node.name.empty() ? "" : text(" ('", printable(node.name), "')"), ": ", error.what());
    }
    for (const std::int32_t value : node.reads) {
      if (--uses[value] == 0) state.values_[value] = {};
    }
    for (std::size_t value = first_new; value < state.values_.size(); ++value) {
      if (uses[value] == 0) state.values_[value] = {};
    }
  }
  std::vector<Array> results;
  results.reserve(outputs_.size());
  for (const std::int32_t value : outputs_) results.push_back(state.array(value));
  return results;
}

}  // namespace opweave::capi
