#include "carried_integers.hpp"

#include <algorithm>

#include "opweave/extend/text.hpp"

namespace opweave::onnx {
namespace {

using Names = std::initializer_list<std::string_view>;

bool is_among(const Node& node, Names names) { return std::ranges::count(names, node.op) > 0; }

/// Each element of the first result is one of an input's, or is within their range.
bool stays_in_range(const Node& node) {
  return is_among(node, {"BitwiseAnd",    "BitwiseOr",    "BitwiseXor",
                         "CenterCropPad", "Clip",         "Compress",
                         "Concat",        "DepthToSpace", "Expand",
                         "Flatten",       "Gather",       "GatherElements",
                         "GatherND",      "Identity",     "Max",
                         "Min",           "Mod",          "Pad",
                         "Relu",          "Reshape",      "ReverseSequence",
                         "Sign",          "Slice",        "SpaceToDepth",
                         "Split",         "Squeeze",      "Tile",
                         "TopK",          "Transpose",    "Trilu",
                         "Unique",        "Unsqueeze",    "Where"});
}

/// The result in the carrier has the right low bits.
bool wraps_around(const Node& node) {
  return is_among(node, {"Abs", "Add", "BitShift", "BitwiseNot", "CumSum", "Div", "MatMul", "Mul",
                         "Neg", "ReduceProd", "ReduceSum", "Sub"});
}

/// The result is of a type that does not follow the carried input's.
bool only_reads(const Node& node) {
  return is_among(
      node, {"ArgMax", "ArgMin", "Cast", "CastLike", "Equal", "Greater", "GreaterOrEqual", "Less",
             "LessOrEqual", "NonZero", "Pow", "Shape", "Size"});
}

std::optional<std::int64_t> carried_attribute(const Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return std::nullopt;
  const auto* const code = std::get_if<std::int64_t>(&found->second);
  return code != nullptr && carried_type(*code) ? std::optional(*code) : std::nullopt;
}

class Carrying {
 public:
  Carrying(CarriedValues& values, std::set<std::string>& refusals)
      : values_(values), refusals_(refusals) {}

  void add(Node node) {
    const std::optional<std::int64_t> type = rewrite(node);
    if (!type || node.outputs.empty()) return nodes.push_back(std::move(node));
    node.attributes[kCarriedType] = *type;
    for (const std::string& name : node.outputs) {
      if (!name.empty()) values_[name] = *type;
      if (node.op != "Split") break;
    }
    if (!wraps_around(node)) return nodes.push_back(std::move(node));
    Node wrap{node.name,
              kWrap,
              {node.outputs[0] + " before it wraps"},
              {node.outputs[0]},
              {{kCarriedType, *type}},
              {}};
    node.outputs[0] = wrap.inputs[0];
    nodes.push_back(std::move(node));
    nodes.push_back(std::move(wrap));
  }

  std::vector<Node> nodes;

 private:
  std::optional<std::int64_t> type_of(const Node& node, std::size_t input) const {
    const auto found =
        input < node.inputs.size() ? values_.find(node.inputs[input]) : values_.end();
    return found != values_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Gives the carried type of the node's result, if it has one.
  std::optional<std::int64_t> rewrite(Node& node) {
    const auto as = [&](const char* op, std::optional<std::int64_t> type) {
      if (type) node.op = op;
      return type;
    };
    if (node.op == "Cast") return as(kWrap, carried_attribute(node, "to"));
    if (node.op == "CastLike") return as(kWrap, type_of(node, 1));
    if (node.op == "QuantizeLinear") {
      const auto type = type_of(node, 2);
      return as(kQuantizeCarried, type ? type : carried_attribute(node, "output_dtype"));
    }
    if (node.op == "DequantizeLinear") {
      as(kDequantizeCarried, type_of(node, 0));
      return std::nullopt;
    }
    if (is_among(node, {"Constant", "ConstantOfShape"}))
      return carried_attribute(node, kCarriedType);
    const bool takes_them = stays_in_range(node) || wraps_around(node);
    for (const std::string_view name : names_read(node)) {
      const auto found = values_.find(name);
      if (found == values_.end()) continue;
      if (takes_them) return found->second;
      if (!only_reads(node) || (node.op == "Pow" && type_of(node, 0))) {
        refusals_.insert(text("the data type ", carried_type(found->second)->name, " in ", node.op,
                              " is not supported"));
      }
    }
    return std::nullopt;
  }

  CarriedValues& values_;
  std::set<std::string>& refusals_;
};

}  // namespace

void carry_integers(Block& block, CarriedValues& values, std::set<std::string>& refusals) {
  Carrying carrying(values, refusals);
  for (Node& node : block.nodes) carrying.add(std::move(node));
  block.nodes = std::move(carrying.nodes);
}

}  // namespace opweave::onnx
