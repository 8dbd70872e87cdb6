// Written against release 0.2. It runs in its own folder.

#include <cmath>
#include <iostream>
#include <opweave/opweave.hpp>
#include <source_location>

namespace ow = opweave;

namespace {

void check(const ow::Array& array, const std::vector<float>& expected,
           std::source_location where = std::source_location::current()) {
  const auto is_close = [](float a, float b) { return std::abs(a - b) < 1e-4; };
  if (!std::ranges::equal(array.to_vector(), expected, is_close))
    throw std::logic_error("line " + std::to_string(where.line()));
}

ow::Array values() { return ow::Array::from_values({4}, {1, -2, 3, 4}); }

void operators() {
  const ow::Array x = values();
  check((2 * x) - 1, {1, -5, 5, 7});
  check(ow::where(x > 0, x, -x), {1, 2, 3, 4});
  check(ow::top_k(x, {.k = 2}).values, {4, 3});

  ow::Elementwise program;
  program.apply("relu", {program.apply("sub", {program.operand(x), 1.0})});
  check(ow::elementwise(program)[0], {0, 0, 2, 3});

  const ow::Array image = x.reshape({1, 1, 2, 2});
  const ow::Array twice = ow::freeze(ow::fill({.shape = {1, 1, 1, 1}, .value = 2}));
  check(ow::conv(image, twice, {.stride = 1}, ow::Epilogue().add(image).then("abs")),
        {3, 6, 9, 12});
  check(ow::mean(image, {.axes = {2, 3}}), {1.5});

  const ow::Array half = ow::cast(x.reshape({2, 2}), {ow::DType::bf16});
  const ow::Array total = ow::fill({.shape = {2, 2}, .value = 1000});
  ow::matmul(half, half, ow::add_to(total));
  check(total, {995, 990, 1015, 1010});
}

void engines() {
  ow::Graph graph{.inputs = {{"x", ow::DType::f32, {{"n"}}}}, .symbolic_sizes = true};
  graph.body = [](const ow::NamedArrays& a) {
    const ow::Size n = ow::sizes_of(a.at("x"))[0];
    return std::vector{ow::relu(ow::slice(a.at("x"), 0, n / 2, n))};
  };
  ow::Engine engine(graph, {.threads = 1}, {.shape_cache_limit = 1 << 20});
  check(engine.run({{"x", values()}})[0], {3, 4});
  check(engine.run({{"x", ow::Array::from_values({2}, {-1, 2})}})[0], {2});

  check(ow::load_engine("staged.engine").run({{"x", values()}})[0], {1, 9, 16});
  check(ow::load_engine("from_onnx.engine").run({{"x", values()}})[0], {2, -4, 6, 8});
}

}  // namespace

int main() try {
  operators();
  engines();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
