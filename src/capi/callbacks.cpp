// Shows a call to a host's callbacks, which infer, plan and run it.

#include "callbacks.hpp"

#include "boundary.hpp"
#include "handles.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/interop/dlpack.hpp"
#include "tensors.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

/// A call's operands in row-major form. An absent one has no descriptor.
struct Signature {
  const OpDef& op;
  Device device;
  std::vector<Descriptor> inputs = {};
  /// Inference may append to this. A tensor that shows an output stays valid all the same, because
  /// a Descriptor's shape is on the heap.
  std::vector<Descriptor> outputs = {};
};

}  // namespace

struct ow_operands {
  ow_operands(const Signature& shown, OptionsView options)
      : signature(shown),
        // Callbacks get the fields as const, so nothing is written through this pointer.
        fields{shown.op.options, shown.op.name, const_cast<void*>(options.data())} {}

  const Signature& signature;
  ow_fields fields;

  // One of these is set, and tells which kind of callback has the operands.
  std::vector<Descriptor>* inferred = nullptr;
  Plan* plan = nullptr;
  const Arguments* arguments = nullptr;
};

namespace {

std::vector<Descriptor> row_major_inputs(const Problem& problem) {
  std::vector<Descriptor> inputs(problem.input_count());
  for (int i = 0; i < problem.input_count(); ++i) {
    if (problem.has(i)) inputs[i] = {problem.input(i).dtype(), problem.input(i).shape()};
  }
  return inputs;
}

DLTensor tensor_of(const Descriptor& descriptor, Device device, const void* data) {
  DLTensor tensor{nullptr, {kDLCPU, 0}, OW_ABSENT, {}, nullptr, nullptr, 0};
  if (!descriptor) return tensor;
  tensor.data = const_cast<void*>(data);
  tensor.device = to_dlpack(device);
  tensor.ndim = descriptor.rank();
  tensor.dtype = to_dlpack(descriptor.dtype());
  tensor.shape = const_cast<std::int64_t*>(descriptor.shape().begin());
  tensor.strides = const_cast<std::int64_t*>(descriptor.strides().begin());
  return tensor;
}

/// The part of the operands that only one kind of callback has.
template <class T>
T& only_in(std::string_view callback, T* part) {
  if (part == nullptr)
    fail(ErrorCode::invalid_argument, "this function is only for the callback `", callback, "`");
  return *part;
}

/// A kernel's callbacks.
struct HostKernel {
  ow_operator_fn plan;
  ow_operator_fn run;
  void* user;
};

Plan plan_with(const HostKernel& kernel, const Problem& problem) {
  if (!problem.epilogue.empty()) decline("it takes no epilogue");
  Signature signature{*problem.op, problem.device, row_major_inputs(problem)};
  Plan plan(problem);
  plan.inputs = signature.inputs;
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    Descriptor& output = plan.outputs[i].descriptor;
    if (problem.wants(i)) output = {problem.result(i).dtype, problem.result(i).shape};
    signature.outputs.push_back(output);
  }
  if (kernel.plan != nullptr) {
    ow_operands operands(signature, problem.settings);
    operands.plan = &plan;
    call_back(kernel.plan, kernel.user, operands);
  }
  plan.run = [kernel, signature = std::move(signature)](const Arguments& arguments) {
    ow_operands operands(signature, arguments.options);
    operands.arguments = &arguments;
    call_back(kernel.run, kernel.user, operands);
  };
  return plan;
}

}  // namespace

Specs capi::infer_by(ow_operator_fn infer, void* user, const Problem& problem) {
  const std::vector<OutputDef>& defs = problem.op->outputs;
  // Shapes do not depend on the device, and in a graph there is none yet.
  Signature signature{*problem.op, Device{}, row_major_inputs(problem)};
  signature.outputs.resize(defs.size() - (defs.back().arity == Arity::many ? 1 : 0));
  ow_operands operands(signature, problem.settings);
  operands.inferred = &signature.outputs;
  call_back(infer, user, operands);

  Specs specs(signature.outputs.size());
  for (int i = 0; i < std::ssize(specs); ++i) {
    if (const Descriptor& output = signature.outputs[i]) {
      specs[i] = Spec{output.dtype(), output.shape()};
    } else if (defs[i].arity != Arity::optional) {
      fail(ErrorCode::internal, "its callback `infer` did not set the output ", defs[i].name);
    }
  }
  return specs;
}

ow_status ow_kernel_register(const char* op, const char* name, DLDeviceType device,
                             ow_operator_fn plan, ow_operator_fn run, void* user) {
  return guard(__func__, [&] {
    if (run == nullptr) fail(ErrorCode::invalid_argument, "run is null, expected a function");
    const HostKernel kernel{plan, run, user};
    register_kernel(
        {.name = std::string(required_text(name, "name")),
         .op = std::string(required_text(op, "op")),
         .plan = [kernel](const Problem& problem,
                          const std::string& /*variant*/) { return plan_with(kernel, problem); },
         .device = device_of({device, 0}).type});
  });
}

ow_status ow_operands_count(const ow_operands* operands, int32_t* inputs, int32_t* outputs) {
  return guard(__func__, [&] {
    const Signature& signature = required(operands, "operands").signature;
    offer(inputs, signature.inputs.size());
    offer(outputs, signature.outputs.size());
  });
}

ow_status ow_operands_input(const ow_operands* operands, int32_t index, DLTensor* tensor) {
  return guard(__func__, [&] {
    const ow_operands& self = required(operands, "operands");
    const Descriptor& input = item_at(self.signature.inputs, index, "inputs");
    required(tensor, "tensor") =
        tensor_of(input, self.signature.device,
                  self.arguments != nullptr ? self.arguments->inputs[index] : nullptr);
  });
}

ow_status ow_operands_output(const ow_operands* operands, int32_t index, DLTensor* tensor) {
  return guard(__func__, [&] {
    const ow_operands& self = required(operands, "operands");
    const Descriptor& output = item_at(self.signature.outputs, index, "outputs");
    required(tensor, "tensor") =
        tensor_of(output, self.signature.device,
                  self.arguments != nullptr ? self.arguments->outputs[index] : nullptr);
  });
}

const ow_fields* ow_operands_options(const ow_operands* operands) {
  return operands != nullptr ? &operands->fields : nullptr;
}

ow_status ow_operands_set_output(ow_operands* operands, int32_t index, const DLTensor* like) {
  return guard(__func__, [&] {
    ow_operands& self = required(operands, "operands");
    std::vector<Descriptor>& outputs = only_in("infer", self.inferred);
    DLTensor plain = required(like, "like");
    plain.strides = nullptr;
    plain.device = to_dlpack(Device{});
    Descriptor output = without_data(plain).descriptor();
    if (self.signature.op.outputs.back().arity == Arity::many && index == std::ssize(outputs))
      outputs.emplace_back();
    item_at(outputs, index, "outputs") = std::move(output);
  });
}

ow_status ow_operands_request_workspace(ow_operands* operands, int64_t bytes) {
  return guard(__func__, [&] {
    Plan& plan = only_in("plan", required(operands, "operands").plan);
    if (bytes < 0) fail(ErrorCode::invalid_argument, "bytes is ", bytes, ", expected at least 0");
    plan.workspace = bytes;
  });
}

ow_status ow_operands_allow_in_place(ow_operands* operands, int32_t output, int32_t input) {
  return guard(__func__, [&] {
    Plan& plan = only_in("plan", required(operands, "operands").plan);
    item_at(plan.inputs, input, "inputs");
    item_at(plan.outputs, output, "outputs").may_overwrite.push_back(input);
  });
}

ow_status ow_operands_resources(const ow_operands* operands, void** workspace, void** cuda_stream) {
  return guard(__func__, [&] {
    const Arguments& arguments = only_in("run", required(operands, "operands").arguments);
    offer(workspace, arguments.workspace);
    offer(cuda_stream, arguments.queue != nullptr ? arguments.queue->stream.handle() : nullptr);
  });
}
