#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "opweave/graph.hpp"
#include "opweave/size.hpp"

namespace opweave::capi {

/// The nodes of a graph that is built from C. The graph's body replays them on symbolic arrays.
/// Values and symbolic sizes go by the numbers that the caller was given.
class NodeList {
 public:
  /// The arrays and sizes of one replay.
  class State {
   public:
    /// Gives no array for OW_ABSENT, and for a result that its call does not have.
    Array optional(std::int32_t value) const;
    /// Throws where `optional` gives no array.
    Array array(std::int32_t value) const;
    /// A number itself, or what a handle stands for.
    Size size(std::int64_t given) const;
    Sizes sizes(std::span<const std::int64_t> given) const;

    /// The graph's inputs and weights.
    const NamedArrays& named() const { return named_; }
    const Array& constant(std::size_t index) const { return list_.constants[index]; }
    /// The size of the dynamic axis with this name.
    Size axis(const std::string& name) const;

    /// Each sets the next of the values and sizes that the nodes give.
    void give(Array array);
    void give(const Size& size) { sizes_.push_back(size); }

   private:
    friend class NodeList;
    State(const NodeList& list, const NamedArrays& named) : list_(list), named_(named) {}

    const NodeList& list_;
    const NamedArrays& named_;
    std::vector<Array> values_;
    std::vector<Size> sizes_;
  };

  using Step = std::function<void(State&)>;

  /// Appends a node that reads `reads` and gives `count` values. Returns the number of the first.
  std::int32_t add_values(std::span<const std::int32_t> reads, std::int32_t count, Step step);
  /// Appends a node that gives one size. Returns its handle.
  std::int64_t add_size(std::span<const std::int32_t> reads, Step step);
  /// The name of the nodes that are added from now on.
  void name_nodes(std::string name) { name_ = std::move(name); }
  void add_output(std::int32_t value);

  /// Throws for a number so near to the handles that it must come from arithmetic on one.
  void check_size(std::int64_t given) const;
  /// Checks `given`, and tells whether it is the handle of a size rather than a plain number.
  bool is_handle(std::int64_t given) const;

  /// Runs the nodes on a graph's inputs and weights, and gives its outputs.
  std::vector<Array> replay(const NamedArrays& named) const;

  /// An input that has a dynamic axis, and the position of that axis in its shape.
  struct AxisPlace {
    std::string input;
    int position = 0;
  };

  // What the nodes read beside the inputs and weights. Both are completed before the first replay.
  std::vector<Array> constants;
  std::map<std::string, AxisPlace> axes;

 private:
  struct Node {
    std::string name;
    /// Says which node an error is about, such as "value 7".
    std::string label;
    std::vector<std::int32_t> reads;
    Step step;
  };

  void add(std::string label, std::span<const std::int32_t> reads, Step step);
  void check_value(std::int32_t value) const;

  std::vector<Node> nodes_;
  std::vector<std::int32_t> outputs_;
  std::string name_;
  std::int32_t value_count_ = 0;
  std::int64_t size_count_ = 0;
};

}  // namespace opweave::capi
