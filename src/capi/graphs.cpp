// Builds a graph from C. Each function checks what it can, and appends a node that makes the
// matching C++ call when the graph is traced.

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>

#include "boundary.hpp"
#include "handles.hpp"
#include "node_list.hpp"
#include "opweave/engine.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/movement.hpp"

using namespace opweave;
using namespace opweave::capi;

struct ow_graph {
  /// All of the graph but its body.
  Graph declared = {.symbolic_sizes = true};
  NodeList nodes = {};
  /// The handle of each dynamic axis, by its name.
  std::map<std::string, int64_t, std::less<>> axes = {};
};

namespace {

using State = NodeList::State;

/// The entry of a table that has this name.
template <class Entry, std::size_t N>
const Entry& entry_named(const Entry (&table)[N], const char* name, std::string_view what) {
  const Entry* const found = std::ranges::find(table, required_text(name, what), &Entry::name);
  if (found != std::end(table)) return *found;
  std::vector<std::string_view> names(N);
  std::ranges::transform(table, names.begin(), &Entry::name);
  fail(ErrorCode::invalid_argument, "the ", what, " is '", name, "', expected one of ",
       join(names));
}

/// Runs `add(graph)`, and gives the caller what that returns.
template <class T, class Add>
ow_status add_node(const char* function, ow_graph* graph, T* result, const Add& add) {
  return guard(function, [&] {
    ow_graph& self = required(graph, "graph");
    T& place = required(result, "the place for the result");
    place = add(self);
  });
}

// ---- Inputs and weights ----

std::string new_name(const Graph& graph, const char* name) {
  std::string given(required_text(name, "name"));
  if (graph.weights.contains(given) ||
      std::ranges::count(graph.inputs, given, &Graph::Input::name) > 0)
    fail(ErrorCode::invalid_argument, "the graph already has an input or a weight '", given, "'");
  return given;
}

int32_t add_named(NodeList& nodes, const std::string& name) {
  return nodes.add_values({}, 1, [name](State& state) { state.give(state.named().at(name)); });
}

Dimension dimension_of(const ow_graph& graph, int64_t size) {
  if (!graph.nodes.is_handle(size)) {
    if (size < OW_DYNAMIC) fail(ErrorCode::shape, "got an axis of size ", size);
    return size;
  }
  for (const auto& [name, handle] : graph.axes) {
    if (handle == size) return name;
  }
  fail(ErrorCode::invalid_argument,
       "got a computed size in an input's shape, expected a number or an axis");
}

NodeList::AxisPlace place_of_axis(const Graph& graph, const std::string& axis) {
  for (const auto& [name, dtype, shape] : graph.inputs) {
    if (!shape) continue;
    if (const auto found = std::ranges::find(*shape, axis, &Dimension::name); found != shape->end())
      return {name, static_cast<int>(found - shape->begin())};
  }
  fail(ErrorCode::invalid_argument, "the axis '", axis, "' is in no input's shape");
}

// ---- Calls ----

/// An option that has the handle of a size among its integers.
struct OptionWithHandles {
  const Field* field;
  Dims given;
};

std::vector<OptionWithHandles> find_handles(const NodeList& nodes, const OpDef& op,
                                            const Options& options) {
  std::vector<OptionWithHandles> found;
  for (const Field& field : op.options.fields) {
    const Value value = field.get(options.data());
    if (const double* real = std::get_if<double>(&value);
        real != nullptr && std::abs(*real) < 0x1p63 &&
        nodes.is_handle(static_cast<int64_t>(*real))) {
      fail(ErrorCode::invalid_argument, op.name, ": ", field.name,
           " is a size, expected a plain number; only integer options take sizes");
    }
    Dims given;
    if (const Dims* list = std::get_if<Dims>(&value)) given = *list;
    // A seed may be any number at all.
    if (const int64_t* one = std::get_if<int64_t>(&value); one != nullptr && field.name != "seed")
      given = *one;
    if (std::ranges::count_if(given, [&](int64_t each) { return nodes.is_handle(each); }) > 0)
      found.push_back({&field, given});
  }
  return found;
}

struct CallNode {
  void operator()(State& state) const {
    std::vector<Array> arrays;
    arrays.reserve(inputs.size());
    for (const int32_t value : inputs) arrays.push_back(state.optional(value));
    Options example = options;
    std::vector<SizeOption> sizes;
    for (const auto& [field, given] : sized_options) {
      const Dims numbers = sizes.emplace_back(field->name, state.sizes(given)).sizes.example();
      field->put(example.data(), field->type == Field::Type::dims ? numbers : Value(numbers[0]));
    }
    const std::vector<Output> outputs = requests_for({*op, arrays, example, {}});
    std::vector<Array> results(outputs.size());
    invoke({*op, arrays, example, outputs}, sizes, results);
    for (int32_t i = 0; i < wanted; ++i) state.give(std::move(results[i]));
  }

  std::vector<Output> requests_for(const Call& call) const {
    const std::vector<OutputDef>& defs = op->outputs;
    const std::size_t count = defs.back().arity == Arity::many ? count_outputs(call) : defs.size();
    if (std::cmp_greater(wanted, count))
      fail(ErrorCode::shape, op->name, ": the call has ", count, " results, expected ", wanted);
    std::vector<Output> outputs(count, skip());
    for (int32_t i = 0; i < wanted; ++i) {
      // Values never change, so an output that would overwrite its input gets another destination.
      // The copy's elements are never read, and so it is pruned.
      const int updated = std::cmp_less(i, defs.size()) ? defs[i].updates.value_or(-1) : -1;
      const bool updates =
          updated >= 0 && updated < std::ssize(call.inputs) && call.inputs[updated];
      outputs[i] = updates ? into(copy(call.inputs[updated])) : Output();
    }
    return outputs;
  }

  const OpDef* op;
  Options options;
  std::vector<OptionWithHandles> sized_options;
  std::vector<int32_t> inputs;
  int32_t wanted;
};

void check_counts(const OpDef& op, int32_t inputs, int32_t outputs) {
  if (op.inputs.empty() && op.takes_epilogue) {
    fail(ErrorCode::unsupported, op.name,
         ": a graph takes the steps of a program as calls of their own, and fuses them");
  }
  if (inputs > std::ssize(op.inputs) &&
      (op.inputs.empty() || op.inputs.back().arity != Arity::many)) {
    fail(ErrorCode::invalid_argument, op.name, ": got ", inputs, " inputs, expected at most ",
         op.inputs.size());
  }
  if (outputs < 1) fail(ErrorCode::invalid_argument, op.name, ": got no outputs, expected some");
  if (outputs > std::ssize(op.outputs) && op.outputs.back().arity != Arity::many) {
    fail(ErrorCode::invalid_argument, op.name, ": got ", outputs, " outputs, expected at most ",
         op.outputs.size());
  }
}

// ---- Views and sizes ----

struct View {
  std::string_view name;
  /// The number of its arguments, if that is fixed.
  std::optional<int> count;
  Array (*make)(const Array& x, const Sizes& arguments);
};

constexpr View kViews[] = {
    {"reshape", {}, [](const Array& x, const Sizes& a) { return reshape(x, a); }},
    {"broadcast_to", {}, [](const Array& x, const Sizes& a) { return broadcast_to(x, a); }},
    {"permute", {}, [](const Array& x, const Sizes& a) { return x.permute(a.fix()); }},
    {"slice", 4,
     [](const Array& x, const Sizes& a) { return slice(x, a[0].fix(), a[1], a[2], a[3].fix()); }},
    {"index", 2, [](const Array& x, const Sizes& a) { return index_at(x, a[0].fix(), a[1]); }},
};

struct SizeOperation {
  std::string_view name;
  Size (*compute)(const Size& a, const Size& b);
};

constexpr SizeOperation kSizeOperations[] = {
    {"+", [](const Size& a, const Size& b) { return a + b; }},
    {"-", [](const Size& a, const Size& b) { return a - b; }},
    {"*", [](const Size& a, const Size& b) { return a * b; }},
    {"/", [](const Size& a, const Size& b) { return a / b; }},
    {"%", [](const Size& a, const Size& b) { return a % b; }},
    {"min", min_of},
    {"max", max_of},
};

}  // namespace

ow_status ow_graph_create(ow_graph** graph) {
  return create(__func__, graph, [] { return new ow_graph; });
}

void ow_graph_free(ow_graph* graph) { delete graph; }

ow_status ow_graph_add_axis(ow_graph* graph, const char* name, int64_t* size) {
  return add_node(__func__, graph, size, [&](ow_graph& self) {
    const std::string axis(required_text(name, "name"));
    if (axis.empty()) fail(ErrorCode::invalid_argument, "name is empty, expected a name");
    if (const auto known = self.axes.find(axis); known != self.axes.end()) return known->second;
    const int64_t handle =
        self.nodes.add_size({}, [axis](State& state) { state.give(state.axis(axis)); });
    self.axes[axis] = handle;
    return handle;
  });
}

ow_status ow_graph_add_input(ow_graph* graph, const char* name, const char* dtype, int32_t rank,
                             const int64_t* shape, int32_t* value) {
  return add_node(__func__, graph, value, [&](ow_graph& self) {
    Graph::Input input{new_name(self.declared, name), parse_dtype(required_text(dtype, "dtype"))};
    if (rank != OW_DYNAMIC) {
      input.shape.emplace();
      for (const int64_t size : Dims(list_of(shape, rank, "shape")))
        input.shape->push_back(dimension_of(self, size));
    }
    const int32_t given = add_named(self.nodes, input.name);
    self.declared.inputs.push_back(std::move(input));
    return given;
  });
}

ow_status ow_graph_add_weight(ow_graph* graph, const char* name, const ow_array* array,
                              int32_t* value) {
  return add_node(__func__, graph, value, [&](ow_graph& self) {
    const std::string weight = new_name(self.declared, name);
    const Array& values = required(array, "array").array;
    const int32_t given = add_named(self.nodes, weight);
    self.declared.weights[weight] = values;
    return given;
  });
}

ow_status ow_graph_add_constant(ow_graph* graph, const ow_array* array, int32_t* value) {
  return add_node(__func__, graph, value, [&](ow_graph& self) {
    const std::size_t index = self.nodes.constants.size();
    self.nodes.constants.push_back(required(array, "array").array);
    return self.nodes.add_values({}, 1,
                                 [index](State& state) { state.give(state.constant(index)); });
  });
}

ow_status ow_graph_add_call(ow_graph* graph, const char* op, const ow_fields* options,
                            const int32_t* inputs, int32_t input_count, int32_t* outputs,
                            int32_t output_count) {
  return guard(__func__, [&] {
    NodeList& nodes = required(graph, "graph").nodes;
    const OpDef& def = find_operator(required_text(op, "op"));
    const std::span<const int32_t> given = list_of(inputs, input_count, "inputs");
    int32_t* const results = &required(outputs, "outputs");
    check_counts(def, input_count, output_count);
    Options settings(def);
    if (options != nullptr) {
      if (&options->schema != &def.options)
        fail(ErrorCode::invalid_argument, def.name, ": the options are those of ", options->owner);
      settings.assign(def, {*def.options.type, options->object});
    }
    std::vector<int32_t> reads(given.begin(), given.end());
    const CallNode node{&def, settings, find_handles(nodes, def, settings), reads, output_count};
    std::erase(reads, OW_ABSENT);
    std::iota(results, results + output_count, nodes.add_values(reads, output_count, node));
  });
}

ow_status ow_graph_add_view(ow_graph* graph, const char* view, int32_t x, const int64_t* arguments,
                            int32_t count, int32_t* value) {
  return add_node(__func__, graph, value, [&](ow_graph& self) {
    const View& kind = entry_named(kViews, view, "view");
    const Dims given(list_of(arguments, count, "arguments"));
    if (kind.count && count != *kind.count) {
      fail(ErrorCode::invalid_argument, kind.name, ": got ", count, " arguments, expected ",
           *kind.count);
    }
    for (const int64_t size : given) self.nodes.check_size(size);
    return self.nodes.add_values({&x, 1}, 1, [make = kind.make, x, given](State& state) {
      state.give(make(state.array(x), state.sizes(given)));
    });
  });
}

ow_status ow_graph_add_nonzero(ow_graph* graph, int32_t x, int32_t* value) {
  return add_node(__func__, graph, value, [&](ow_graph& self) {
    return self.nodes.add_values({&x, 1}, 1,
                                 [x](State& state) { state.give(nonzero(state.array(x))); });
  });
}

ow_status ow_graph_name_nodes(ow_graph* graph, const char* name) {
  return guard(__func__,
               [&] { required(graph, "graph").nodes.name_nodes(name != nullptr ? name : ""); });
}

ow_status ow_graph_size_of(ow_graph* graph, int32_t x, int32_t axis, int64_t* size) {
  return add_node(__func__, graph, size, [&](ow_graph& self) {
    return self.nodes.add_size({&x, 1}, [x, axis](State& state) {
      const Sizes shape = sizes_of(state.array(x));
      if (axis < -shape.size() || axis >= shape.size())
        fail(ErrorCode::shape, "the axis is ", axis, ", expected one of those of ", shape);
      state.give(shape[axis < 0 ? axis + shape.size() : axis]);
    });
  });
}

ow_status ow_graph_read_size(ow_graph* graph, int32_t x, int64_t* size) {
  return add_node(__func__, graph, size, [&](ow_graph& self) {
    return self.nodes.add_size({&x, 1}, [x](State& state) {
      const Array array = state.array(x);
      if (const Sizes shape = sizes_of(array); shape.product() != 1)
        fail(ErrorCode::shape, "the value has shape ", shape, ", expected one element");
      state.give(read_sizes(array)[0]);
    });
  });
}

ow_status ow_graph_combine_sizes(ow_graph* graph, const char* operation, int64_t a, int64_t b,
                                 int64_t* size) {
  return add_node(__func__, graph, size, [&](ow_graph& self) {
    const auto compute = entry_named(kSizeOperations, operation, "operation").compute;
    self.nodes.check_size(a);
    self.nodes.check_size(b);
    return self.nodes.add_size(
        {}, [=](State& state) { state.give(compute(state.size(a), state.size(b))); });
  });
}

ow_status ow_graph_add_output(ow_graph* graph, const char* name, int32_t value) {
  return guard(__func__, [&] {
    ow_graph& self = required(graph, "graph");
    const std::string_view output = required_text(name, "name");
    if (std::ranges::count(self.declared.outputs, output) > 0)
      fail(ErrorCode::invalid_argument, "the graph already has an output '", output, "'");
    self.nodes.add_output(value);
    self.declared.outputs.emplace_back(output);
  });
}

ow_status ow_graph_compile(const ow_graph* graph, const ow_engine_options* options,
                           ow_context* context, ow_engine** engine) {
  return create(__func__, engine, [&] {
    const ow_graph& self = required(graph, "graph");
    const Context::Scope scope(context_or_current(context));
    if (self.declared.outputs.empty())
      fail(ErrorCode::invalid_argument, "the graph has no outputs, expected some");
    const auto nodes = std::make_shared<NodeList>(self.nodes);
    for (const auto& [name, handle] : self.axes)
      nodes->axes[name] = place_of_axis(self.declared, name);
    // The engine may trace the graph again at any time, so it needs constants of its own.
    for (Array& constant : nodes->constants)
      constant = freeze(constant.device() == Device{} ? constant : constant.to(Device{}));
    ModelFile model{self.declared};
    model.graph.body = [nodes](const NamedArrays& named) { return nodes->replay(named); };
    return new_engine(std::move(model), options);
  });
}
