#include <algorithm>

#include "boundary.hpp"
#include "handles.hpp"
#include "opweave/engine.hpp"
#include "opweave/extend/fields.hpp"
#include "tensors.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

struct LoadOptions {
  std::optional<Precision> precision = {};
  std::int64_t max_programs = EngineOptions().max_programs;
  bool cuda_graph = EngineOptions().cuda_graph;
  std::optional<bool> winograd = {};
  std::optional<std::int64_t> winograd_limit = {};
  std::optional<bool> deterministic = {};
  std::optional<std::vector<std::string>> only = {};
  std::optional<std::vector<std::string>> deny = {};
  std::optional<std::int64_t> workspace_limit = {};
  std::int64_t shape_cache_limit = EngineOptions().shape_cache_limit;
  /// Each is "output=input".
  std::vector<std::string> state = {};
  std::string weights_file = {};
  std::optional<bool> int8_activations = {};
  std::optional<std::int64_t> weight_bits = {};
  std::optional<std::int64_t> weight_group_size = {};
};

const Schema& load_schema() {
  static const auto* const schema = new Schema(schema_of(
      field("precision", &LoadOptions::precision),
      field("max_programs", &LoadOptions::max_programs),
      field("cuda_graph", &LoadOptions::cuda_graph), field("winograd", &LoadOptions::winograd),
      field("winograd_limit", &LoadOptions::winograd_limit),
      field("deterministic", &LoadOptions::deterministic), field("only", &LoadOptions::only),
      field("deny", &LoadOptions::deny), field("workspace_limit", &LoadOptions::workspace_limit),
      field("shape_cache_limit", &LoadOptions::shape_cache_limit),
      field("state", &LoadOptions::state), field("weights_file", &LoadOptions::weights_file),
      field("int8_activations", &LoadOptions::int8_activations),
      field("weight_bits", &LoadOptions::weight_bits),
      field("weight_group_size", &LoadOptions::weight_group_size)));
  return *schema;
}

/// `policy`, with each optional field that is set in `options` overriding the policy's field of the
/// same name.
Policy overridden(Policy policy, const LoadOptions& options) {
  for (const Field& field : load_schema().fields) {
    if (const Value value = field.get(&options); field.optional && value != Value())
      policy_schema().set("Engine", &policy, field.name, value);
  }
  return policy;
}

const Schema& run_schema() {
  static const auto* const schema = new Schema(schema_of(field("seed", &RunOptions::seed)));
  return *schema;
}

}  // namespace

struct ow_engine_options {
  LoadOptions options;
  ow_fields fields{load_schema(), "Engine", &options};
};

/// An engine with its bound arrays. The vectors keep their capacity, which is why a warm run
/// allocates nothing.
struct ow_engine {
  explicit ow_engine(Engine given) : engine(std::move(given)) {
    weight_names = engine.weight_names();
    for (const Graph::Input& input : engine.inputs()) {
      std::vector<std::int64_t>& sizes = input_shapes.emplace_back();
      for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>()))
        sizes.push_back(dimension.size);
    }
  }

  Engine engine;
  std::vector<std::string> output_names = engine.output_names();
  std::vector<std::string> weight_names;
  std::vector<std::vector<std::int64_t>> input_shapes;

  std::vector<Array> inputs = std::vector<Array>(engine.inputs().size());
  std::vector<Output> outputs = std::vector<Output>(output_names.size());
  std::vector<Array> results;
  TensorWrapper tensors;
  RunOptions options;
  ow_fields fields{run_schema(), "run", &options};
  Descriptor inferred;
  std::string explanation;
};

namespace {

NamedArrays named_inputs(const ow_engine& self) {
  NamedArrays named;
  for (std::size_t i = 0; i < self.inputs.size(); ++i)
    named[self.engine.inputs()[i].name] = self.inputs[i];
  return named;
}

/// An engine may read its inputs even to infer shapes, so it takes no tensor without data.
Array wrap_with_data(ow_engine& self, const DLTensor* tensor) {
  Array array = self.tensors.wrap(tensor);
  if (lacks_data(array))
    fail(ErrorCode::invalid_argument, "the tensor's data is null, expected memory");
  return array;
}

}  // namespace

ow_engine* capi::new_engine(ModelFile model, const ow_engine_options* options) {
  const LoadOptions given = options != nullptr ? options->options : LoadOptions();
  const Policy policy = overridden(model.policy(), given);
  for (const std::string& pair : given.state) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos)
      fail(ErrorCode::invalid_argument, "Engine: state has '", pair, "', expected OUTPUT=INPUT");
    model.graph.state[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return new ow_engine(Engine(std::move(model.graph), policy,
                              {.max_programs = given.max_programs,
                               .cuda_graph = given.cuda_graph,
                               .shape_cache_limit = given.shape_cache_limit,
                               .weights_file = given.weights_file}));
}

ow_status ow_engine_options_create(ow_engine_options** options) {
  return create(__func__, options, [] { return new ow_engine_options; });
}

ow_fields* ow_engine_options_fields(ow_engine_options* options) {
  return options != nullptr ? &options->fields : nullptr;
}

void ow_engine_options_free(ow_engine_options* options) { delete options; }

ow_status ow_engine_load(const char* file, const ow_engine_options* options, ow_context* context,
                         ow_engine** engine) {
  return create(__func__, engine, [&] {
    const Context::Scope scope(context_or_current(context));
    return new_engine(read_model_file(required_text(file, "file")), options);
  });
}

ow_status ow_engine_load_from_memory(const void* bytes, int64_t size, const char* folder,
                                     const ow_engine_options* options, ow_context* context,
                                     ow_engine** engine) {
  return create(__func__, engine, [&] {
    const Context::Scope scope(context_or_current(context));
    if (size < 1) fail(ErrorCode::invalid_argument, "size is ", size, ", expected at least 1");
    const std::string_view content(&required(static_cast<const char*>(bytes), "bytes"), size);
    return new_engine(parse_model_file(content, folder != nullptr ? folder : ""), options);
  });
}

ow_status ow_engine_clone(const ow_engine* engine, ow_engine** clone) {
  return create(__func__, clone,
                [&] { return new ow_engine(required(engine, "engine").engine.clone()); });
}

void ow_engine_free(ow_engine* engine) { delete engine; }

ow_status ow_engine_describe(const ow_engine* engine, int32_t* inputs, int32_t* outputs,
                             int32_t* weights) {
  return guard(__func__, [&] {
    const ow_engine& self = required(engine, "engine");
    offer(inputs, self.inputs.size());
    offer(outputs, self.output_names.size());
    offer(weights, self.weight_names.size());
  });
}

ow_status ow_engine_input(const ow_engine* engine, int32_t index, const char** name,
                          const char** dtype, int32_t* rank, const int64_t** shape,
                          uint32_t* flags) {
  return guard(__func__, [&] {
    const ow_engine& self = required(engine, "engine");
    const Graph::Input& input = item_at(self.engine.inputs(), index, "inputs");
    offer(dtype, name_of(input.dtype));
    offer(name, input.name.c_str());
    offer(rank, input.shape ? static_cast<int32_t>(input.shape->size()) : OW_DYNAMIC);
    offer(shape, self.input_shapes[index].data());
    offer(flags,
          std::ranges::binary_search(self.weight_names, input.name) ? OW_OPERAND_OPTIONAL : 0);
  });
}

ow_status ow_engine_output(const ow_engine* engine, int32_t index, const char** name) {
  return guard(__func__, [&] {
    required(name, "name") =
        item_at(required(engine, "engine").output_names, index, "outputs").c_str();
  });
}

ow_status ow_engine_weight(const ow_engine* engine, int32_t index, const char** name,
                           ow_array** values) {
  offer(values, nullptr);
  return guard(__func__, [&] {
    const ow_engine& self = required(engine, "engine");
    const std::string& found = item_at(self.weight_names, index, "weights");
    if (values != nullptr) *values = new ow_array{self.engine.weight(found)};
    offer(name, found.c_str());
  });
}

ow_status ow_engine_set_input(ow_engine* engine, int32_t index, const ow_array* array) {
  return guard(__func__, [&] {
    item_at(required(engine, "engine").inputs, index, "inputs") = array_or_none(array);
  });
}

ow_status ow_engine_set_output(ow_engine* engine, int32_t index, const ow_array* destination) {
  return guard(__func__, [&] {
    item_at(required(engine, "engine").outputs, index, "outputs") =
        into(array_or_none(destination));
  });
}

ow_status ow_engine_request_output(ow_engine* engine, int32_t index, int32_t request,
                                   const ow_array* destination) {
  return guard(__func__, [&] {
    item_at(required(engine, "engine").outputs, index, "outputs") =
        output_for(request, array_or_none(destination));
  });
}

ow_status ow_engine_set_input_tensor(ow_engine* engine, int32_t index, const DLTensor* tensor) {
  return guard(__func__, [&] {
    ow_engine& self = required(engine, "engine");
    item_at(self.inputs, index, "inputs") = wrap_with_data(self, tensor);
  });
}

ow_status ow_engine_set_output_tensor(ow_engine* engine, int32_t index, int32_t request,
                                      const DLTensor* destination) {
  return guard(__func__, [&] {
    ow_engine& self = required(engine, "engine");
    item_at(self.outputs, index, "outputs") =
        output_for(request, wrap_with_data(self, destination));
  });
}

ow_fields* ow_engine_run_options(ow_engine* engine) {
  return engine != nullptr ? &engine->fields : nullptr;
}

ow_status ow_engine_clear(ow_engine* engine) {
  return guard(__func__, [&] {
    ow_engine& self = required(engine, "engine");
    std::ranges::fill(self.inputs, Array());
    std::ranges::fill(self.outputs, Output());
    self.results.clear();
  });
}

ow_status ow_engine_infer(ow_engine* engine, int32_t index, ow_context* context, const char** dtype,
                          int32_t* rank, const int64_t** shape, const int64_t** strides) {
  return guard(__func__, [&] {
    ow_engine& self = required(engine, "engine");
    const Context::Scope scope(context_or_current(context));
    const std::vector<Descriptor> outputs = self.engine.infer(self.inputs);
    self.inferred = item_at(outputs, index, "outputs");
    offer(dtype, name_of(self.inferred.dtype()));
    offer(rank, self.inferred.rank());
    offer(shape, self.inferred.shape().begin());
    offer(strides, self.inferred.strides().begin());
  });
}

ow_status ow_engine_explain(ow_engine* engine, ow_context* context, const char** text) {
  return guard(__func__, [&] {
    ow_engine& self = required(engine, "engine");
    const Context::Scope scope(context_or_current(context));
    self.explanation = to_string(self.engine.explain(named_inputs(self)));
    offer(text, self.explanation.c_str());
  });
}

ow_status ow_engine_run(ow_engine* engine, ow_context* context) {
  const ow_status status = guard(__func__, [&] {
    ow_engine& self = required(engine, "engine");
    const Context::Scope scope(context_or_current(context));
    self.results.resize(self.outputs.size());
    if (!self.results.empty())
      return self.engine.run(self.inputs, self.outputs, self.results, self.options);
    // The number of outputs is not known yet: the graph names none, and was saved before it was
    // ever compiled. This run finds it.
    self.results = self.engine.run(named_inputs(self), self.options);
    self.output_names = self.engine.output_names();
    self.outputs.resize(self.results.size());
  });
  if (status != OW_OK && engine != nullptr) engine->results.clear();
  return status;
}

ow_status ow_engine_result(const ow_engine* engine, int32_t index, ow_array** result) {
  return create(__func__, result, [&] {
    const Array& array =
        item_at(required(engine, "engine").results, index, "results that it holds");
    return array ? new ow_array{array} : nullptr;
  });
}

ow_status ow_engine_refit(ow_engine* engine, int32_t count, const char* const* names,
                          const ow_array* const* values, ow_context* context) {
  return guard(__func__, [&] {
    ow_engine& self = required(engine, "engine");
    const Context::Scope scope(context_or_current(context));
    const auto given_names = list_of(names, count, "names");
    const auto given_values = list_of(values, count, "values");
    NamedArrays weights;
    for (int32_t i = 0; i < count; ++i) {
      const std::string_view name = required_text(given_names[i], "one of the names");
      if (!weights.emplace(name, required(given_values[i], "one of the values").array).second)
        fail(ErrorCode::invalid_argument, "got the weight '", name, "' twice");
    }
    self.engine.refit(weights);
  });
}

ow_status ow_engine_save(const ow_engine* engine, const char* file) {
  return guard(__func__,
               [&] { required(engine, "engine").engine.save(required_text(file, "file")); });
}
