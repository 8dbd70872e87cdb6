#include <algorithm>
#include <memory>

#include "boundary.hpp"
#include "handles.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/invoke.hpp"
#include "tensors.hpp"

using namespace opweave;
using namespace opweave::capi;

/// A reusable call. Its vectors keep their capacity, which is why a warm call allocates nothing.
struct ow_call {
  const OpDef& op;
  Options options{op};
  ow_fields fields{op.options, op.name, options.data()};

  /// A variadic operand has only as many entries as the caller has set.
  std::vector<Array> inputs = {};
  std::vector<Output> outputs = {};
  Epilogue epilogue = {};
  /// The epilogue's values, by the numbers that the caller was given.
  std::vector<Epilogue::Value> values = {};
  std::vector<Array> results = {};

  TensorWrapper tensors = {};
  Memo<Specs> inferred = {};

  // The storage behind the pointers that ow_call_infer, ow_call_explain and ow_call_support last
  // returned.
  Shape inferred_shape = {};
  std::string explanation = {};
  std::string reason = {};
};

namespace {

void clear(ow_call& call) {
  call.inputs.clear();
  for (const InputDef& def : call.op.inputs) {
    if (def.arity != Arity::many) call.inputs.emplace_back();
  }
  call.outputs.clear();
  for (const OutputDef& def : call.op.outputs) {
    if (def.arity != Arity::many) call.outputs.push_back(def.saved ? skip() : Output());
  }
  call.epilogue = {};
  call.values.clear();
  call.results.clear();
}

/// The entry for operand `index`. A variadic operand grows by one entry at a time, so that it has
/// no gaps.
template <class T, class Def>
T& place_of(std::vector<T>& operands, const std::vector<Def>& defs, int32_t index,
            std::string_view kind) {
  const bool grows = !defs.empty() && defs.back().arity == Arity::many;
  if (grows && index == std::ssize(operands)) operands.emplace_back();
  return item_at(operands, index, kind);
}

Epilogue::Value value_numbered(const ow_call& call, int32_t number) {
  if (number == OW_VALUE_HEAD) return Epilogue::head();
  return number == OW_VALUE_LAST ? call.epilogue.program().last()
                                 : item_at(call.values, number, "values");
}

/// Adds what `make(call)` gives to the call's values, and tells the caller its number.
template <class Make>
ow_status add_value(const char* function, ow_call* call, int32_t* number, const Make& make) {
  return guard(function, [&] {
    ow_call& self = required(call, "call");
    int32_t& given = required(number, "value");
    self.values.push_back(make(self));
    given = static_cast<int32_t>(self.values.size()) - 1;
  });
}

/// Adds all that inference may know of an input to the key.
void encode_input(const Array& input, Key& key) {
  key.add(input ? input.rank() + 1 : 0);
  if (!input) return;
  const Descriptor& descriptor = input.descriptor();
  key.add(static_cast<std::uint64_t>(descriptor.dtype()));
  for (const std::int64_t size : descriptor.shape()) key.add(size);
  key.add(descriptor.hash());
  key.add(static_cast<std::uint64_t>(input.device().type));
  key.add(input.device().index);
}

const Specs& specs_of(ow_call& call) {
  const auto encode = [&](Key& key) {
    call.op.options.encode(call.options.data(), key);
    for (const auto arrays : {std::span<const Array>(call.inputs), call.epilogue.operands()}) {
      key.add(arrays.size());
      for (const Array& array : arrays) encode_input(array, key);
    }
    call.epilogue.program().encode(key, 0);
  };
  // Run-time options are not in the key, so they are checked every time.
  if (call.op.check_run_time) call.op.check_run_time(call.options);
  return call.inferred.find(
      encode, [&] { return infer({call.op, call.inputs, call.options, {}, &call.epilogue}); });
}

/// The handle as a Call. If the caller has set no array of a variadic output, `completed` is filled
/// with as many default outputs as shape inference finds, and the Call points into it.
Call view_of(ow_call& call, std::vector<Output>& completed) {
  Call view{call.op, call.inputs, call.options, call.outputs, &call.epilogue};
  if (call.outputs.size() < call.op.outputs.size()) {
    completed = call.outputs;
    completed.resize(specs_of(call).size());
    view.outputs = completed;
  }
  return view;
}

bool some_operand_lacks_data(const ow_call& call) {
  return std::ranges::any_of(call.inputs, lacks_data) ||
         std::ranges::any_of(call.epilogue.operands(), lacks_data) ||
         std::ranges::any_of(call.outputs, lacks_data, &Output::destination);
}

Explanation explanation_of(ow_call& call) {
  std::vector<Output> completed;
  const Call view = view_of(call, completed);
  const Context& caller = Context::current();
  if (!caller.policy().tune || !some_operand_lacks_data(call)) return explain(view);
  // Tuning would run the kernels on the inputs.
  Policy policy = caller.policy();
  policy.tune = false;
  Context untuned(policy, {}, {}, caller.thread_pool());
  const Context::Scope scope(untuned);
  return explain(view);
}

int32_t support_in(const Explanation& explanation, const OpDef& op) {
  // The explanation gives a kernel's name, and any variant after a slash.
  const std::string name = explanation.kernel.substr(0, explanation.kernel.find('/'));
  const auto is_chosen_reference = [&](const Kernel* kernel) {
    return kernel->is_reference && kernel->name == name;
  };
  if (std::ranges::any_of(kernels_of(op.name), is_chosen_reference)) return OW_SUPPORT_REFERENCE;
  const auto needs_temporary = [](const Explanation::Delivery& output) {
    return output.action == Action::copy_back || output.action == Action::add_back;
  };
  const bool copies =
      !std::ranges::all_of(explanation.conversions, &Explanation::Conversion::kept) ||
      std::ranges::any_of(explanation.outputs, needs_temporary);
  return copies ? OW_SUPPORT_COPIES : OW_SUPPORT_DIRECT;
}

}  // namespace

ow_status ow_call_create(const char* op, ow_call** call) {
  return create(__func__, call, [&] {
    std::unique_ptr<ow_call> made(new ow_call{find_operator(required_text(op, "op"))});
    clear(*made);
    return made.release();
  });
}

void ow_call_free(ow_call* call) { delete call; }

ow_fields* ow_call_options(ow_call* call) { return call != nullptr ? &call->fields : nullptr; }

ow_status ow_call_set_input(ow_call* call, int32_t index, const ow_array* array) {
  return guard(__func__, [&] {
    ow_call& self = required(call, "call");
    place_of(self.inputs, self.op.inputs, index, "inputs") = array_or_none(array);
  });
}

ow_status ow_call_set_output(ow_call* call, int32_t index, int32_t request,
                             const ow_array* destination) {
  return guard(__func__, [&] {
    ow_call& self = required(call, "call");
    Output output = output_for(request, array_or_none(destination));
    place_of(self.outputs, self.op.outputs, index, "outputs") = std::move(output);
  });
}

ow_status ow_call_set_input_tensor(ow_call* call, int32_t index, const DLTensor* tensor) {
  return guard(__func__, [&] {
    ow_call& self = required(call, "call");
    Array input = self.tensors.wrap(tensor);
    place_of(self.inputs, self.op.inputs, index, "inputs") = std::move(input);
  });
}

ow_status ow_call_set_output_tensor(ow_call* call, int32_t index, int32_t request,
                                    const DLTensor* destination) {
  return guard(__func__, [&] {
    ow_call& self = required(call, "call");
    Output output = output_for(request, self.tensors.wrap(destination));
    place_of(self.outputs, self.op.outputs, index, "outputs") = std::move(output);
  });
}

ow_status ow_call_add_epilogue(ow_call* call, const char* function, const ow_array* operand) {
  return guard(__func__, [&] {
    required(call, "call")
        .epilogue.then(required_text(function, "function"), array_or_none(operand));
  });
}

ow_status ow_call_add_operand(ow_call* call, const ow_array* operand, int32_t* value) {
  return add_value(__func__, call, value, [&](ow_call& self) {
    return self.epilogue.operand(required(operand, "operand").array);
  });
}

ow_status ow_call_add_operand_tensor(ow_call* call, const DLTensor* operand, int32_t* value) {
  return add_value(__func__, call, value, [&](ow_call& self) {
    return self.epilogue.operand(self.tensors.wrap(&required(operand, "operand")));
  });
}

ow_status ow_call_add_number(ow_call* call, double number, int32_t* value) {
  return add_value(__func__, call, value,
                   [&](ow_call& /*self*/) { return Epilogue::Value(number); });
}

ow_status ow_call_add_step(ow_call* call, const char* op, const ow_fields* options,
                           const int32_t* arguments, int32_t count, int32_t output,
                           int32_t* value) {
  return add_value(__func__, call, value, [&](ow_call& self) {
    detail::InlineVector<Epilogue::Value, 3> values;
    for (const int32_t number : list_of(arguments, count, "arguments"))
      values.push_back(value_numbered(self, number));
    std::optional<OptionsView> settings;
    if (options != nullptr) settings.emplace(*options->schema.type, options->object);
    return self.epilogue.apply(find_operator(required_text(op, "op")), values.items(), settings,
                               output);
  });
}

ow_status ow_call_add_result(ow_call* call, int32_t value) {
  return guard(__func__, [&] {
    ow_call& self = required(call, "call");
    self.epilogue.result(value_numbered(self, value));
  });
}

ow_status ow_call_clear(ow_call* call) {
  return guard(__func__, [&] { clear(required(call, "call")); });
}

ow_status ow_call_output_count(ow_call* call, int32_t* count) {
  return guard(__func__,
               [&] { required(count, "count") = specs_of(required(call, "call")).size(); });
}

ow_status ow_call_infer(ow_call* call, int32_t index, const char** dtype, int32_t* rank,
                        const int64_t** shape) {
  return guard(__func__, [&] {
    const Specs& specs = specs_of(required(call, "call"));
    const std::optional<Spec>& spec = item_at(specs, index, "outputs");
    offer(dtype, spec ? name_of(spec->dtype) : nullptr);
    call->inferred_shape = spec ? spec->shape : Shape();
    offer(rank, call->inferred_shape.size());
    offer(shape, call->inferred_shape.begin());
  });
}

ow_status ow_call_explain(ow_call* call, ow_context* context, int64_t* workspace, int64_t* scratch,
                          const char** text) {
  return guard(__func__, [&] {
    const Context::Scope scope(context_or_current(context));
    const Explanation explanation = explanation_of(required(call, "call"));
    call->explanation = to_string(explanation);
    offer(workspace, explanation.workspace);
    offer(scratch, explanation.scratch);
    offer(text, call->explanation.c_str());
  });
}

ow_status ow_call_support(ow_call* call, ow_context* context, int32_t* support,
                          const char** reason) {
  return guard(__func__, [&] {
    ow_call& self = required(call, "call");
    int32_t& answer = required(support, "support");
    const Context::Scope scope(context_or_current(context));
    try {
      const Explanation explanation = explanation_of(self);
      self.reason = to_string(explanation);
      answer = support_in(explanation, self.op);
    } catch (const Error& error) {
      // These two say nothing about the call.
      if (error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::internal) throw;
      self.reason = error.what();
      answer = OW_SUPPORT_NONE;
    }
    offer(reason, self.reason.c_str());
  });
}

ow_status ow_call_run(ow_call* call, ow_context* context) {
  const ow_status status = guard(__func__, [&] {
    ow_call& self = required(call, "call");
    const Context::Scope scope(context_or_current(context));
    if (some_operand_lacks_data(self)) {
      fail(ErrorCode::invalid_argument, self.op.name,
           ": a tensor's data is null, expected memory for every operand of a run");
    }
    std::vector<Output> completed;
    const Call view = view_of(self, completed);
    self.results.assign(view.outputs.size(), {});
    invoke(view, self.results);
  });
  if (status != OW_OK && call != nullptr) call->results.clear();
  return status;
}

ow_status ow_call_result(const ow_call* call, int32_t index, ow_array** result) {
  return create(__func__, result, [&] {
    const Array& array = item_at(required(call, "call").results, index, "results that it holds");
    return array ? new ow_array{array} : nullptr;
  });
}
