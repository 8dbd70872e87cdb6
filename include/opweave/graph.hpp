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

/// The most calls and views that one call of a graph's body may make.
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
/// An engine calls the body on symbolic arrays: they have a dtype and a shape but no elements, and
/// operators and views on them are recorded. Calls on ordinary arrays alone run at once, on the
/// CPU. The body may compute with shapes as it likes. It is called once for each set of input
/// shapes, unless it sets `symbolic_sizes`.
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
  /// - Reading a symbolic array (`to_vector`) computes it. If it comes from weights alone, those
  ///   cannot be refitted. If it comes from inputs, each run stops there, and the rest of the graph
  ///   is compiled for each value that is read.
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
  /// The sizes of dynamic axes are symbols (size.hpp), so that one call of the body, and one run of
  /// the passes, serve every shape.
  bool symbolic_sizes = false;
  /// Dynamic axes with one name may differ in size after all, as they may in an ONNX model.
  bool axis_names_are_hints = false;
  /// For each output that is the new value of an input, such as a KV cache: that input's name. A
  /// run updates the input in place. If the graph does not allow that, compiling it fails and says
  /// why.
  std::map<std::string, std::string> state = {};
  /// What a model declares of those of its outputs that it declares at all. It is only passed on,
  /// by `Engine::outputs`, and so is the metadata.
  std::vector<Input> output_types = {};
  std::map<std::string, std::string> metadata = {};
};

/// As in `x: f32[batch, 3, ?]`, where `?` is a dynamic axis without a name.
std::string to_string(const Graph::Input& input);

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
