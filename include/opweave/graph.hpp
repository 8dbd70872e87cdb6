#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/array.hpp"

#pragma GCC visibility push(default)

namespace opweave {

using NamedArrays = std::map<std::string, Array, std::less<>>;

/// The most calls and views that a graph may have, after its loops are unrolled and its functions
/// inlined.
inline constexpr std::int64_t kMaxNodes = 1'000'000;

/// The size of an input's axis: fixed, or dynamic. Dynamic axes with one name have one size.
struct Dimension {
  static constexpr std::int64_t kDynamic = -1;

  Dimension(std::int64_t size = kDynamic) : size(size) {}
  Dimension(int size) : size(size) {}
  Dimension(std::string name) : name(std::move(name)) {}
  Dimension(const char* name) : name(name) {}

  std::int64_t size = kDynamic;
  std::string name;
};

/// A function of named inputs and weights, written with the operators of eager code:
///
///     Graph graph{.inputs = {{"x", DType::f32, {{"batch", 3, 224, 224}}}}, .weights = {{"w", w}}};
///     graph.body = [](const NamedArrays& a) { return std::vector{conv(a.at("x"), a.at("w"))}; };
///
/// An engine calls the body once for each set of input shapes, on symbolic arrays: they have a
/// dtype and a shape but no elements, and operators and views on them are recorded. So the body may
/// compute with shapes as it likes. Calls on ordinary arrays alone run at once, on the CPU.
struct Graph {
  struct Input {
    std::string name;
    DType dtype = DType::f32;
    /// Any shape, if not given.
    std::optional<std::vector<Dimension>> shape = {};
  };

  /// Gets every input and weight, and gives the outputs.
  ///
  /// - An ordinary array among a call's operands becomes a constant, with its present values.
  /// - Reading a symbolic array (`to_vector`) computes it. The compiled program is then specialized
  ///   to the values of the inputs that the array depends on, and the weights that it depends on
  ///   cannot be refitted.
  /// - A destination must be a whole result of an earlier call, of which no view was taken.
  using Body = std::function<std::vector<Array>(const NamedArrays&)>;

  /// What the body was made from, such as an ONNX model without its weights.
  struct Source {
    std::string format;
    std::string definition;
  };

  /// An input with the name of a weight is optional, and that weight is its default.
  std::vector<Input> inputs = {};
  NamedArrays weights = {};
  Body body = {};
  /// The outputs' names. Without them they are "output0" and so on.
  std::vector<std::string> outputs = {};
  /// Lets a saved engine take shapes that it had not seen; see `register_graph_format`.
  std::optional<Source> source = {};
};

/// Says how to make a body from a Source's definition, for the rest of the process.
void register_graph_format(std::string format,
                           std::function<Graph::Body(std::string_view definition)> make_body);

inline bool is_symbolic(const Array& array) {
  return array && array.device().type == DeviceType::symbolic;
}

/// While a NodeName lives, the calls that its thread records get its name in reports and errors.
class NodeName {
 public:
  explicit NodeName(std::string name);
  NodeName(const NodeName&) = delete;
  NodeName& operator=(const NodeName&) = delete;
  ~NodeName();

 private:
  std::string previous_;
};

}  // namespace opweave

#pragma GCC visibility pop
