// Written against release 0.1. It runs in its own folder.

#include <cmath>
#include <iostream>
#include <opweave/extend/expect.hpp>
#include <opweave/extend/fields.hpp>
#include <opweave/extend/kernel.hpp>
#include <opweave/interop/dlpack.hpp>
#include <opweave/invoke.hpp>
#include <opweave/opweave.hpp>
#include <source_location>

namespace ow = opweave;

namespace {

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::logic_error("line " + std::to_string(where.line()));
}

bool is(const ow::Array& array, const std::vector<float>& expected) {
  return std::ranges::equal(array.to_vector(), expected,
                            [](float a, float b) { return std::abs(a - b) < 1e-4; });
}

ow::Array image() { return ow::range({.stop = 9, .dtype = ow::DType::f32}).reshape({1, 1, 3, 3}); }

void operators() {
  ow::Context context({.threads = 2, .precision = ow::Precision::f32, .cache_dir = ""});
  const ow::Context::Scope scope(context);
  const ow::Array box = ow::freeze(ow::fill({{1, 1, 2, 2}, ow::DType::f32, 1}));
  const ow::Array bias = ow::Array::from_values({1}, {-10});
  const ow::Array y =
      ow::conv(image().to_layout("nChw8c"), box, bias, {.stride = 1}, {}, ow::Epilogue().relu());
  check(is(y, {0, 2, 10, 14}));
  check(is(ow::conv_backward(y, image(), box, {}, {ow::skip(), ow::skip(), {}}).bias, {26}));
  check(is(ow::max_pool(y, {.kernel = 2}), {14}));
  check(is(ow::sum_backward(bias, {1, 2}, {.axes = 1}), {-10, -10}));

  float values[] = {1, 2, 3, 4};
  const ow::Array a = ow::Array::borrow(values, {ow::DType::f32, {2, 2}});
  context.reset_stats();
  ow::matmul(a, a, ow::add_to(a));
  check(is(ow::from_dlpack(ow::to_dlpack(a.transpose())), {8, 18, 12, 26}) &&
        ow::stats().add_back == 1);
  check(ow::explain([&] { ow::relu(a, ow::into(a)); }).outputs.at(0).action ==
        ow::Action::in_place);
  try {
    ow::add(a, image());
    check(false);
  } catch (const ow::Error& error) {
    check(error.code() == ow::ErrorCode::shape);
  }
}

void engines() {
  ow::Graph graph{.inputs = {{"x", ow::DType::f32, {{"batch", 2}}}},
                  .weights = {{"w", ow::Array::from_values({1, 2}, {1, 2})}}};
  graph.body = [](const ow::NamedArrays& a) {
    return std::vector{ow::linear(a.at("x"), a.at("w"))};
  };
  const ow::NamedArrays inputs = {{"x", ow::Array::from_values({1, 2}, {3, 4})}};
  ow::Engine engine(graph, {.threads = 1}, {.max_programs = 4});
  ow::Engine clone = engine.clone();
  check(is(engine.run(inputs)[0], {11}));
  engine.refit({{"w", ow::Array::from_values({1, 2}, {2, 1})}});
  check(is(clone.run(inputs)[0], {10}));

  check(is(ow::load_engine("traced.engine").run({{"x", image()}})[0], {0, 1, 5, 7}));
  check(is(ow::load_engine("from_onnx.engine").run(inputs)[0], {6, 12}));
}

struct ShiftOptions {
  double by = 0;
};

void extensions() {
  ow::register_operator({.name = "shift",
                         .summary = "x plus a number.",
                         .inputs = {{"x"}},
                         .outputs = {{"out"}},
                         .options = ow::schema_of(ow::run_time("by", &ShiftOptions::by)),
                         .infer = [](const ow::Problem& problem) -> ow::Specs {
                           ow::Expect(problem, 0).dtype({ow::DType::f32});
                           return {ow::Spec{ow::DType::f32, problem.input(0).shape()}};
                         }});
  ow::register_kernel(
      {.name = "mine.shift",
       .op = "shift",
       .plan = [](const ow::Problem& problem, const std::string&) {
         ow::Plan plan(problem);
         plan.inputs[0] = plan.outputs[0].descriptor = {ow::DType::f32, problem.result().shape};
         plan.run = [count = problem.input(0).size()](const ow::Arguments& a) {
           for (std::int64_t i = 0; i < count; ++i)
             a.output<float>()[i] =
                 a.input<float>(0)[i] + static_cast<float>(a.options.as<ShiftOptions>().by);
         };
         return plan;
       }});
  const ow::OpDef& op = ow::find_operator("shift");
  const ow::Array inputs[] = {ow::Array::from_values({2}, {1, 2})};
  const ow::Output outputs[] = {ow::add_to(inputs[0])};
  ow::Array results[1];
  ow::invoke({op, inputs, ow::Options(op).set("by", 0.5), outputs}, results);
  check(is(results[0], {2.5, 4.5}));
}

}  // namespace

int main() try {
  operators();
  engines();
  extensions();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
