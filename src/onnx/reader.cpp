// Parses the messages of onnx.proto into a Model. Each function names the numbers of the fields it
// reads.

#include <algorithm>

#include "call.hpp"
#include "carried_integers.hpp"
#include "model.hpp"
#include "wire.hpp"

namespace opweave::onnx {
namespace {

constexpr std::int64_t kOldestOpset = 6;
constexpr std::int64_t kNewestOpset = 29;

bool is_default(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(std::string_view domain, std::string_view name, std::string_view overload) {
  return text(is_default(domain) ? "" : text(domain, "."), name, overload.empty() ? "" : ":",
              overload);
}

/// The last value of a field that is a string or a message.
std::optional<std::string_view> find(const std::vector<Field>& fields, int number) {
  std::optional<std::string_view> found;
  for (const Field& field : fields) {
    if (field.number == number) found = field.bytes();
  }
  return found;
}

std::string_view get(const std::vector<Field>& fields, int number) {
  return find(fields, number).value_or("");
}

std::vector<std::string_view> repeated(const std::vector<Field>& fields, int number) {
  std::vector<std::string_view> found;
  for (const Field& field : fields) {
    if (field.number == number) found.push_back(field.bytes());
  }
  return found;
}

std::vector<std::string> strings(const std::vector<Field>& fields, int number) {
  const std::vector<std::string_view> found = repeated(fields, number);
  return {found.begin(), found.end()};
}

std::int64_t integer(const std::vector<Field>& fields, int number, std::int64_t value = 0) {
  for (const Field& field : fields) {
    if (field.number == number) value = field.integer();
  }
  return value;
}

std::vector<Dimension> read_shape(std::string_view message) {
  enum : std::uint8_t { kDim = 1, kValue = 1, kParam = 2 };
  std::vector<Dimension> shape;
  for (const std::string_view dim : repeated(fields_of(message), kDim)) {
    const std::vector<Field> fields = fields_of(dim);
    Dimension& dimension =
        shape.emplace_back(std::max(integer(fields, kValue, -1), Dimension::kDynamic));
    // Exporters write "?" and "None" for unrelated sizes, so these names must not tie axes
    // together.
    if (const std::string_view name = get(fields, kParam); name != "?" && name != "None")
      dimension.name = name;
  }
  return shape;
}

std::string value_name(std::string_view value_info) {
  return std::string(get(fields_of(value_info), 1));
}

/// The numbers of the fields from a ValueInfoProto to its element type and its shape.
enum : std::uint8_t { kType = 2, kTensorType = 1, kElementType = 1, kShape = 2 };

std::optional<std::string_view> tensor_type(std::string_view value_info) {
  return find(fields_of(get(fields_of(value_info), kType)), kTensorType);
}

std::int64_t element_type(std::string_view value_info) {
  return integer(fields_of(tensor_type(value_info).value_or("")), kElementType);
}

Graph::Input read_input(std::string_view value_info) {
  const std::optional<std::string_view> tensor = tensor_type(value_info);
  if (!tensor) refuse("an input that is not a tensor");
  const std::int64_t code = element_type(value_info);
  const std::optional<CarriedType> carried = carried_type(code);
  Graph::Input input{value_name(value_info), carried ? carried->carrier : dtype_from(code)};
  if (const auto shape = find(fields_of(*tensor), kShape)) input.shape = read_shape(*shape);
  return input;
}

/// An output need not have a type, and one that opweave lacks is refused where it is computed.
std::optional<Graph::Input> declared_output(std::string_view value_info) {
  try {
    return read_input(value_info);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool makes_containers(const Node& node) {
  return is_container_operator(node.op) ||
         std::ranges::any_of(node.attributes, [](const auto& item) {
           const Subgraph* const graph = std::get_if<Subgraph>(&item.second);
           return graph != nullptr && (*graph)->may_give_container;
         });
}

/// The model's own entries, and then the fields that say what it is, where they are set.
std::map<std::string, std::string> read_metadata(const std::vector<Field>& model) {
  enum : std::uint8_t { kModelVersion = 5, kEntry = 14, kKey = 1, kValue = 2 };
  std::map<std::string, std::string> metadata;
  for (const std::string_view entry : repeated(model, kEntry)) {
    const std::vector<Field> fields = fields_of(entry);
    metadata[std::string(get(fields, kKey))] = get(fields, kValue);
  }
  for (const auto& [number, name] :
       {std::pair{2, "producer_name"}, {3, "producer_version"}, {4, "domain"}, {6, "doc_string"}}) {
    if (const std::string_view value = get(model, number); !value.empty())
      metadata.emplace(name, value);
  }
  if (const std::int64_t version = integer(model, kModelVersion); version != 0)
    metadata.emplace("model_version", text(version));
  return metadata;
}

class Reader {
 public:
  explicit Reader(const ReadExternal& read_external) : read_external_(read_external) {}

  Model model(std::string_view message);

 private:
  enum : std::uint8_t { kGraphInput = 11 };

  /// Runs `read`. If it meets something unsupported, this notes that and goes on, so that one error
  /// can list everything.
  void noting_refusals(const std::function<void()>& read);
  std::vector<std::string> refusals(const Model& model);
  /// `carried` has the block's inputs and constants. Only the main graph may give such a value.
  void prepare(Block& block, CarriedValues carried, bool is_main);

  std::int64_t opset(const std::vector<std::string_view>& imports, std::int64_t otherwise);
  std::optional<Attribute> value(const std::vector<Field>& attribute, Node& node, int depth);
  void attribute(std::string_view message, Node& node, int depth);
  /// Gives the node an attribute for each input of 4 bits, or notes that it takes none.
  void describe_four_bit_inputs(Node& node);
  Node node(std::string_view message, int depth);
  std::vector<Node> nodes(const std::vector<std::string_view>& messages, int depth);
  Block graph(std::string_view message, int depth);
  void function(std::string_view message, Model& model);

  const ReadExternal& read_external_;
  std::int64_t node_count_ = 0;
  /// The main graph's weights of 4 bits.
  std::map<std::string, FourBitType> four_bit_;
  /// The main graph's weights of a carried type.
  CarriedValues carried_weights_;
  std::set<std::string> used_;
  std::set<std::string> refusals_;
};

void Reader::noting_refusals(const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    refusals_.insert(error.what());
  }
}

void Reader::prepare(Block& block, CarriedValues carried, bool is_main) {
  put_in_order(block);
  carry_integers(block, carried, refusals_);
  for (const std::vector<std::string>* names : {&block.inputs, &block.outputs}) {
    for (const std::string& name : *names) {
      if (is_main || !carried.contains(name)) continue;
      refusals_.insert(text("the data type ", carried_type(carried.at(name))->name,
                            " into or out of a subgraph or a function is not supported"));
    }
  }
  join_log_sum_exp(block);
  join_dequantized_matmuls(block);
  find_last_uses(block);
}

std::vector<std::string> Reader::refusals(const Model& model) {
  std::vector<std::string> missing;
  for (const std::string& op : used_) {
    if (model.functions.contains(op)) continue;
    if (!operators().contains(op) || is_internal(op)) {
      missing.push_back(op);
    } else if (model.opset == 0) {
      fail(ErrorCode::invalid_argument, "it uses ", op, " and imports no opset");
    }
  }
  std::vector<std::string> lines;
  if (!missing.empty()) lines.push_back(text("these operators are not supported: ", join(missing)));
  lines.insert(lines.end(), refusals_.begin(), refusals_.end());
  return lines;
}

std::int64_t Reader::opset(const std::vector<std::string_view>& imports, std::int64_t otherwise) {
  enum : std::uint8_t { kDomain = 1, kVersion = 2 };
  for (const std::string_view entry : imports) {
    const std::vector<Field> fields = fields_of(entry);
    if (!is_default(get(fields, kDomain))) continue;
    const std::int64_t version = integer(fields, kVersion);
    if (version < kOldestOpset || version > kNewestOpset) {
      refusals_.insert(text("opset ", version, " is not supported, expected ", kOldestOpset, " to ",
                            kNewestOpset));
    }
    return version;
  }
  return otherwise;
}

/// An attribute's value, or nothing for a type of attribute that no converter takes.
std::optional<Attribute> Reader::value(const std::vector<Field>& attribute, Node& node, int depth) {
  // Up to kStrings, the field that holds a value is numbered one above the value's type.
  enum : std::uint8_t {
    kFloat = 2,
    kInt,
    kString,
    kTensor,
    kGraph,
    kFloats,
    kInts,
    kStrings,
    kTypeOfValue = 20
  };
  const std::int64_t type = integer(attribute, kTypeOfValue);
  if (type < 1 || type >= kStrings) return std::nullopt;
  const int number = static_cast<int>(type) + 1;
  std::vector<std::int64_t> integers;
  std::string bytes;
  for (const Field& field : attribute) {
    if (field.number == kInts) field.append_to(integers);
    if (field.number == kFloat || field.number == kFloats)
      bytes += field.elements(Field::Type::fixed32);
  }
  std::vector<float> reals(bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(reals.data()), bytes.size());
  switch (number) {
    case kFloat: return reals.empty() ? 0.0 : reals.back();
    case kInt: return integer(attribute, number);
    case kString: return std::string(get(attribute, number));
    case kTensor: {
      const Tensor tensor = read_tensor(Bytes(get(attribute, number)), read_external_);
      if (carried_type(tensor.data_type)) node.attributes[kCarriedType] = tensor.data_type;
      return tensor.values;
    }
    case kGraph: return std::make_shared<const Block>(graph(get(attribute, number), depth + 1));
    case kFloats: return std::vector<double>(reals.begin(), reals.end());
    case kStrings: return strings(attribute, number);
    default: return integers;
  }
}

void Reader::attribute(std::string_view message, Node& node, int depth) {
  enum : std::uint8_t { kName = 1, kReference = 21 };
  const std::vector<Field> fields = fields_of(message);
  const std::string name(get(fields, kName));
  if (const std::string_view reference = get(fields, kReference); !reference.empty()) {
    node.references[name] = reference;
    return;
  }
  noting_refusals([&] {
    if (std::optional<Attribute> found = value(fields, node, depth)) {
      node.attributes[name] = *std::move(found);
    } else if (operators().contains(node.op) && node.op != "Optional") {
      refuse("the type of the attribute ", name, " of ", node.op);
    }
  });
}

void Reader::describe_four_bit_inputs(Node& node) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const auto found = four_bit_.find(node.inputs[i]);
    if (found == four_bit_.end()) continue;
    node.attributes[four_bit_attribute(i)] = found->second;
    const bool is_taken = (node.op == "DequantizeLinear" && (i == 0 || i == 2)) ||
                          (node.op == "com.microsoft.GatherBlockQuantized" && (i == 0 || i == 3));
    if (!is_taken)
      refusals_.insert(text("int4 or uint4 as input ", i, " of ", node.op, " is not supported"));
  }
}

Node Reader::node(std::string_view message, int depth) {
  enum : std::uint8_t { kInput = 1, kOutput, kName, kOpType, kAttribute, kDomain = 7, kOverload };
  const std::vector<Field> fields = fields_of(message);
  Node node;
  node.op = qualified(get(fields, kDomain), get(fields, kOpType), get(fields, kOverload));
  node.inputs = strings(fields, kInput);
  node.outputs = strings(fields, kOutput);
  node.name = get(fields, kName);
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  for (const std::string_view item : repeated(fields, kAttribute)) attribute(item, node, depth);
  describe_four_bit_inputs(node);
  used_.insert(node.op);
  return node;
}

std::vector<Node> Reader::nodes(const std::vector<std::string_view>& messages, int depth) {
  node_count_ += std::ssize(messages);
  if (node_count_ > kMaxNodes) refuse("a model of more than ", kMaxNodes, " nodes");
  std::vector<Node> all;
  all.reserve(messages.size());
  for (const std::string_view message : messages) all.push_back(node(message, depth));
  return all;
}

Block Reader::graph(std::string_view message, int depth) {
  enum : std::uint8_t { kNode = 1, kInitializer = 5, kOutput = 12, kSparseInitializer = 15 };
  if (depth > kMaxNesting) refuse("nesting graphs more than ", kMaxNesting, " deep");
  const std::vector<Field> fields = fields_of(message);
  if (find(fields, kSparseInitializer)) refusals_.insert("a sparse initializer is not supported");
  Block block;
  CarriedValues carried = depth == 0 ? carried_weights_ : CarriedValues();
  for (const std::string_view item : repeated(fields, kGraphInput)) {
    block.inputs.push_back(value_name(item));
    if (carried_type(element_type(item))) carried[block.inputs.back()] = element_type(item);
  }
  for (const std::string_view item : repeated(fields, kOutput)) {
    block.outputs.push_back(value_name(item));
    if (four_bit_.contains(block.outputs.back()))
      refusals_.insert("int4 or uint4 as an output is not supported");
    block.output_types.push_back(declared_output(item));
    if (depth == 0 && !tensor_type(item) && !get(fields_of(item), kType).empty())
      refusals_.insert("an output that is not a tensor is not supported");
  }
  for (const std::string_view item : repeated(fields, kInitializer)) {
    noting_refusals([&] {
      const auto [name, values, data_type] = read_tensor(Bytes(item), read_external_);
      block.constants[name] = values;
      if (carried_type(data_type)) carried[name] = data_type;
    });
  }
  block.nodes = nodes(repeated(fields, kNode), depth);
  block.may_give_container = !std::ranges::all_of(block.output_types, [](const auto& type) {
    return type.has_value();
  }) && std::ranges::any_of(block.nodes, makes_containers);
  prepare(block, std::move(carried), depth == 0);
  return block;
}

void Reader::function(std::string_view message, Model& model) {
  enum : std::uint8_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kDefault = 11,
    kOverload = 13,
  };
  const std::vector<Field> fields = fields_of(message);
  Function function;
  function.opset = opset(repeated(fields, kOpset), model.opset);
  function.body.inputs = strings(fields, kInput);
  function.body.outputs = strings(fields, kOutput);
  function.body.nodes = nodes(repeated(fields, kNode), 0);
  prepare(function.body, {}, false);
  Node defaults;
  for (const std::string_view item : repeated(fields, kDefault)) attribute(item, defaults, 0);
  function.defaults = std::move(defaults.attributes);
  if (model.opset == 0) model.opset = function.opset;
  model.functions[qualified(get(fields, kDomain), get(fields, kName), get(fields, kOverload))] =
      std::move(function);
}

Model Reader::model(std::string_view message) {
  enum : std::uint8_t { kGraph = 7, kOpset = 8, kFunction = 25 };
  const std::vector<Field> fields = fields_of(message);
  const std::optional<std::string_view> main = find(fields, kGraph);
  const std::vector<std::string_view> imports = repeated(fields, kOpset);
  if (!main || imports.empty()) {
    fail(ErrorCode::invalid_argument, "it is truncated or not an ONNX model: it has no ",
         main ? "opset" : "graph");
  }
  Model model;
  model.opset = opset(imports, 0);
  model.metadata = read_metadata(fields);
  for (const std::string_view header : repeated(fields, kModelWeightHeader)) {
    const auto [name, data_type, four_bits] = read_header(header);
    if (four_bits) four_bit_.emplace(name, *four_bits);
    if (carried_type(data_type)) carried_weights_[name] = data_type;
  }
  model.graph = graph(*main, 0);
  // A function has names of its own.
  four_bit_.clear();
  for (const std::string_view item : repeated(fields_of(*main), kGraphInput))
    noting_refusals([&] { model.inputs.push_back(read_input(item)); });
  for (const std::string_view item : repeated(fields, kFunction)) function(item, model);
  model.refusals = refusals(model);
  return model;
}

}  // namespace

Model read_model(std::string_view message, const ReadExternal& read_external) {
  return Reader(read_external).model(message);
}

}  // namespace opweave::onnx
