#include "handles.hpp"

#include <algorithm>

#include "opweave/extend/fields.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/interop/dlpack.hpp"

namespace opweave::testing {

void ok(ow_status status) {
  if (status != OW_OK) throw std::runtime_error(ow_error_message());
}

::testing::AssertionResult gives(ow_status status, ow_status expected,
                                 const std::string& fragment) {
  return fails(
      [&] {
        if (status != OW_OK) fail(static_cast<ErrorCode>(status), ow_error_message());
      },
      static_cast<ErrorCode>(expected), {fragment});
}

::testing::AssertionResult is_invalid(ow_status status, const std::string& fragment) {
  return gives(status, OW_ERROR_INVALID_ARGUMENT, fragment);
}

DLTensor tensor_over(float* data, Shape& shape) {
  return {data, kCpu, shape.size(), to_dlpack(DType::f32), shape.begin(), nullptr, 0};
}

CArray to_c(const Array& array) {
  CArray handle;
  ok(ow_array_from_dlpack(to_dlpack(array), handle.place()));
  return handle;
}

Floats values_of(const ow_array* array) {
  const FreshContext uncounted;
  CArray plain;
  DLManagedTensorVersioned* tensor = nullptr;
  ok(ow_array_to_layout(array, "row_major", nullptr, plain.place()));
  ok(ow_array_to_dlpack(plain, &tensor));
  return from_dlpack(tensor).to_vector();
}

Shape shape_of(const ow_array* array) {
  std::int32_t rank = 0;
  const std::int64_t* sizes = nullptr;
  ok(ow_array_shape(array, &rank, &sizes));
  return Shape(std::span(sizes, rank));
}

CCall call_of(const std::string& op, const std::vector<Array>& inputs) {
  CCall call;
  ok(ow_call_create(op.c_str(), call.place()));
  for (int i = 0; i < std::ssize(inputs); ++i) ok(ow_call_set_input(call, i, to_c(inputs[i])));
  return call;
}

CArray result_of(const ow_call* call, int index) {
  CArray result;
  ok(ow_call_result(call, index, result.place()));
  return result;
}

CContext new_context(const ow_policy* policy) {
  CContext context;
  ok(ow_context_create(policy, nullptr, nullptr, nullptr, context.place()));
  return context;
}

std::int64_t counter(ow_context* context, const char* name) {
  std::int64_t value = 0;
  ok(ow_context_counter(context, name, &value));
  return value;
}

namespace {

struct CutOptions {
  bool flag = false;
  std::int64_t number = 3;
  double factor = 1;
  Dims list = {1, 2};
  std::optional<Precision> choice = {};
};

/// Registers an operator with one kernel, which reads and writes row-major floats.
const char* define(OpDef definition, void (*run)(const Shape& x, const Arguments&)) {
  const char* const op = register_operator(std::move(definition)).name.c_str();
  register_kernel({"test.plain", op, [run](const Problem& problem, const std::string&) {
                     Plan plan(problem);
                     const auto make_plain = [](Descriptor& d) {
                       if (d) d = {DType::f32, d.shape()};
                     };
                     std::ranges::for_each(plan.inputs, make_plain);
                     std::ranges::for_each(plan.outputs, make_plain, &Plan::Result::descriptor);
                     plan.run = std::bind_front(run, problem.input(0).shape());
                     return plan;
                   }});
  return op;
}

void run_cut(const Shape& x, const Arguments& a) {
  const double factor = a.options.as<CutOptions>().factor;
  for (int row = 0; row < x[0]; ++row) {
    for (int i = 0; a.outputs[row] != nullptr && i < x[1]; ++i) {
      a.output<float>(row)[i] = static_cast<float>(factor * a.input<float>(0)[(row * x[1]) + i]);
    }
  }
}

void run_step(const Shape& x, const Arguments& a) {
  const float* state = a.input<float>(1);
  std::transform(state, state + x.product(), a.input<float>(0), a.output<float>(), std::plus());
  if (a.outputs[2] != nullptr) std::copy_n(state, x.product(), a.output<float>(2));
}

}  // namespace

const char* cut_operator() {
  using O = CutOptions;
  static const char* const name =
      define({.name = "test_cut",
              .summary = "The rows of x, times a factor.",
              .inputs = {{"x"}},
              .outputs = {{"rows", Arity::many}},
              .options = schema_of(field("flag", &O::flag), field("number", &O::number),
                                   run_time("factor", &O::factor), field("list", &O::list),
                                   field("choice", &O::choice)),
              .infer =
                  [](const Problem& p) {
                    const Shape& x = p.input(0).shape();
                    return Specs(x[0], Spec{DType::f32, x.from(1)});
                  }},
             run_cut);
  return name;
}

const char* step_operator() {
  static const char* const name = define({.name = "test_step",
                                          .summary = "Adds x to the state.",
                                          .inputs = {{"x"}, {"state"}},
                                          .outputs = {{.name = "state", .updates = 1},
                                                      {"never", Arity::optional},
                                                      {.name = "old", .saved = true}},
                                          .options = no_options(),
                                          .infer = [](const Problem& p) -> Specs {
                                            const Spec like_x{DType::f32, p.input(0).shape()};
                                            return {like_x, std::nullopt, like_x};
                                          }},
                                         run_step);
  return name;
}

}  // namespace opweave::testing
