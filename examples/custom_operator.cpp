// Adds an operator, and a kernel for a built-in one, from outside the library. Both kernels are
// plain loops over row-major floats. Aliasing, accumulation and other layouts come from the
// dispatcher.

#include <algorithm>
#include <iostream>

#include "opweave/extend/expect.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/interop/dlpack.hpp"
#include "opweave/invoke.hpp"
#include "opweave/opweave.h"
#include "opweave/opweave.hpp"

namespace ow = opweave;

namespace {

/// Asks for the input and the output in row-major f32, whatever the caller has.
ow::Plan row_major_plan(const ow::Problem& problem) {
  const ow::Descriptor& x = problem.input(0);
  if (x.dtype() != ow::DType::f32) ow::decline("x is ", x.dtype(), ", and it takes f32");
  ow::Plan plan(problem);
  plan.inputs[0] = plan.outputs[0].descriptor = {x.dtype(), x.shape()};
  return plan;
}

// The new operator.

struct RotateOptions {
  std::int64_t shift = 1;
};

ow::Plan plan_rotate(const ow::Problem& problem, const std::string& /*variant*/) {
  ow::Plan plan = row_major_plan(problem);
  const std::int64_t size = problem.input(0).size();
  const std::int64_t width = problem.input(0).shape().back();
  const std::int64_t shift = problem.options<RotateOptions>().shift % width;
  plan.run = [=](const ow::Arguments& arguments) {
    for (std::int64_t at = 0; at < size; at += width) {
      const float* row = arguments.input<float>(0) + at;
      std::rotate_copy(row, row + shift, row + width, arguments.output<float>() + at);
    }
  };
  return plan;
}

void register_rotate() {
  ow::register_operator({
      .name = "rotate",
      .summary = "Moves the first `shift` elements of each row to its end.",
      .inputs = {{"x"}},
      .outputs = {{"out"}},
      .options = ow::schema_of(ow::field("shift", &RotateOptions::shift)),
      .infer = [](const ow::Problem& problem) -> ow::Specs {
        ow::Expect(problem, 0).rank(1);
        const std::int64_t shift = problem.options<RotateOptions>().shift;
        ow::expect_option("rotate", shift >= 0, "shift", shift, "at least 0");
        return {ow::Spec{problem.input(0).dtype(), problem.input(0).shape()}};
      },
  });
  ow::register_kernel({.name = "example.rotate", .op = "rotate", .plan = plan_rotate});
}

ow::Array rotate(const ow::Array& x, const RotateOptions& options = {},
                 const ow::Output& out = {}) {
  static const ow::OpDef& op = ow::find_operator("rotate");
  ow::Array result;
  ow::invoke({op, {&x, 1}, options, {&out, 1}}, {&result, 1});
  return result;
}

// A kernel for a built-in operator. It is asked first, and what it declines goes to the others.

ow::Plan plan_relu(const ow::Problem& problem, const std::string& /*variant*/) {
  ow::Plan plan = row_major_plan(problem);
  // Unlike the rotation, this loop is still right when it writes over its input.
  plan.outputs[0].may_overwrite = {0};
  plan.run = [size = problem.input(0).size()](const ow::Arguments& arguments) {
    const float* x = arguments.input<float>(0);
    std::transform(x, x + size, arguments.output<float>(), [](float v) { return v < 0 ? 0 : v; });
  };
  return plan;
}

// What they can now do.

void show(std::string_view claim, bool holds) {
  if (!holds) throw std::runtime_error(ow::text("Not true: ", claim));
  std::cout << claim << '\n';
}

bool holds(const ow::Array& array, const std::vector<float>& values) {
  return array.to_vector() == values;
}

void use_rotate() {
  const ow::Array x = ow::Array::from_values({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6});
  show("rotate takes its option.", holds(rotate(x, {.shift = 2}), {3, 1, 2, 6, 4, 5}));
  show("It reads a blocked layout.", holds(rotate(x.to_layout("aB8b")), {2, 3, 1, 5, 6, 4}));

  const ow::Array columns = ow::Array::zeros({ow::DType::f32, {3, 2}});
  rotate(x, {}, ow::into(columns.transpose()));
  show("It writes through a transposed view.", holds(columns, {2, 5, 3, 6, 1, 4}));

  rotate(x, {}, ow::into(x));
  show("It writes over its input.", holds(x, {2, 3, 1, 5, 6, 4}));
  rotate(x, {}, ow::add_to(x));
  show("It accumulates into its input.", holds(x, {5, 4, 3, 11, 10, 9}));

  const ow::Explanation explanation = ow::explain([&] { rotate(x, {}, ow::into(x)); });
  show("It can be explained:", explanation.outputs[0].action == ow::Action::copy_back);
  std::cout << to_string(explanation);
}

void use_relu() {
  const ow::Array x = ow::Array::from_values({3}, std::vector<float>{-1, 2, -3});
  const ow::Explanation own = ow::explain([&] { ow::relu(x, ow::into(x)); });
  show("relu runs the new kernel, in place.", own.kernel == "example.relu" &&
                                                  own.outputs[0].action == ow::Action::in_place &&
                                                  holds(ow::relu(x, ow::into(x)), {0, 2, 0}));

  const ow::Array halves = x.astype(ow::DType::bf16);
  const ow::Explanation other = ow::explain([&] { ow::relu(halves); });
  show("What the kernel declines goes to the next:", other.kernel == "highway.relu");
  std::cout << to_string(other);
}

void use_from_c() {
  const auto check = [](ow_status status) {
    if (status != OW_OK) throw std::runtime_error(ow_error_message());
  };
  const ow::Array x = ow::Array::from_values({3}, std::vector<float>{1, 2, 3});
  ow_array* array = nullptr;
  ow_call* call = nullptr;
  check(ow_array_from_dlpack(ow::to_dlpack(x), &array));
  check(ow_call_create("rotate", &call));
  check(ow_set_int(ow_call_options(call), "shift", 2));
  check(ow_call_set_input(call, 0, array));
  check(ow_call_set_output(call, 0, OW_WRITE, array));
  check(ow_call_run(call, nullptr));
  ow_call_free(call);
  ow_array_free(array);
  show("The C interface knows rotate and its option by name.", holds(x, {3, 1, 2}));
}

}  // namespace

int main() try {
  register_rotate();
  ow::register_kernel({.name = "example.relu", .op = "relu", .plan = plan_relu});
  use_rotate();
  use_relu();
  use_from_c();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
