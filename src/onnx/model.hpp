#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "opweave/graph.hpp"
#include "tensors.hpp"

/// A model as it is interpreted: all of it but the main graph's initializers.
namespace opweave::onnx {

/// How deep subgraphs and calls of functions may lie inside each other.
inline constexpr int kMaxNesting = 32;

/// A field of our own in a ModelProto: the `header_of_foreign_type` of one of the main graph's
/// initializers.
inline constexpr int kModelWeightHeader = 10001;

struct Block;
using Subgraph = std::shared_ptr<const Block>;

using Attribute =
    std::variant<std::int64_t, double, std::string, Array, std::vector<std::int64_t>,
                 std::vector<double>, std::vector<std::string>, Subgraph, FourBitType>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// The attribute that the reader adds for an input that is a weight of int4 or uint4. No dtype has
/// four bits, so the input itself is only a list of bytes.
inline std::string four_bit_attribute(std::size_t input) {
  return "the type of input " + std::to_string(input);
}

struct Node {
  /// The node's name, or its first output's name if the model gives none.
  std::string name;
  /// The operator, prefixed with its domain unless that is the default: "Conv",
  /// "com.example.Thing".
  std::string op;
  /// An input or output that is left out has an empty name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  /// Maps each attribute that takes its value from the enclosing function to the name of that
  /// function's attribute.
  std::map<std::string, std::string> references;
  /// The values of its block that nothing reads after this node.
  std::vector<std::string> last_uses = {};
};

/// A graph, or the body of a function.
struct Block {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// What a graph declares of each output, if that is a tensor of a dtype that opweave has.
  std::vector<std::optional<Graph::Input>> output_types;
  /// Whether an output may be a sequence or an optional that the block makes.
  bool may_give_container = false;
  NamedArrays constants;
  /// In topological order.
  std::vector<Node> nodes;
  /// The names that the block reads and does not define: values of the blocks around it, or
  /// weights.
  std::set<std::string> captures;
};

struct Function {
  Block body;
  Attributes defaults;
  std::int64_t opset = 0;
};

struct Model {
  std::int64_t opset = 0;
  std::vector<Graph::Input> inputs;
  Block graph;
  /// By `Node::op`.
  std::map<std::string, Function> functions;
  std::map<std::string, std::string> metadata;
  /// A clause for each thing that is not supported. A model with any cannot be interpreted.
  std::vector<std::string> refusals;
};

/// Whether the operator makes or takes a sequence or an optional.
bool is_container_operator(std::string_view op);
/// Whether the operator is one that only the reader's rewrites give.
inline bool is_internal(std::string_view op) { return op.starts_with("opweave."); }

/// Reads a ModelProto from which the main graph's initializers have been removed.
Model read_model(std::string_view message, const ReadExternal& read_external);

/// The values that a node and its subgraphs read.
std::vector<std::string_view> names_read(const Node& node);

/// Sorts the nodes topologically and finds the captures. Throws if there is a cycle or a name is
/// defined twice.
void put_in_order(Block& block);

/// Replaces `log(sum(exp(x - max)))`, which is how ONNX decomposes LogSoftmax, with
/// ReduceLogSumExp. In the decomposed form the sum rounds to 1, and so the log-probability of a
/// likely class rounds to 0.
void join_log_sum_exp(Block& block);

/// The operator that `join_dequantized_matmuls` writes. Its inputs are the left factor and then
/// those of DequantizeLinear, whose attributes it has.
inline constexpr const char* kMatMulDequantized = "opweave.MatMulDequantized";
/// Joins a MatMul with the DequantizeLinear of its 4-bit right factor, which can then stay packed.
void join_dequantized_matmuls(Block& block);

/// Sets each node's `last_uses`, once the nodes are in order and will not change again.
void find_last_uses(Block& block);

/// The Graph::Body of a model.
std::vector<Array> interpret(const std::shared_ptr<const Model>& model, const NamedArrays& arrays);

}  // namespace opweave::onnx
