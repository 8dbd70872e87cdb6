// Graphs that are built from C.

#include <unistd.h>

#include <filesystem>
#include <limits>
#include <set>

#include "handles.hpp"
#include "opweave/extend/text.hpp"
#include "support/cases.hpp"

namespace opweave::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Values = std::vector<std::int32_t>;
using Limits = std::numeric_limits<std::int64_t>;

/// A graph and its engine, with a short form of each C function.
struct Built {
  Built() { ok(ow_graph_create(graph.place())); }

  std::int64_t axis(const char* name) const {
    std::int64_t size = 0;
    ok(ow_graph_add_axis(graph, name, &size));
    return size;
  }
  std::int64_t combine(std::int64_t a, const char* operation, std::int64_t b) const {
    std::int64_t size = 0;
    ok(ow_graph_combine_sizes(graph, operation, a, b, &size));
    return size;
  }
  std::int32_t input(const std::string& name, const Dims& shape, DType dtype = DType::f32) const {
    std::int32_t value = 0;
    ok(ow_graph_add_input(graph, name.c_str(), text(dtype).c_str(), shape.size(), shape.begin(),
                          &value));
    return value;
  }
  Values call(const std::string& op, const Values& inputs, const ow_fields* options = nullptr,
              int count = 1) const {
    Values outputs(count);
    ok(ow_graph_add_call(graph, op.c_str(), options, inputs.data(), inputs.size(), outputs.data(),
                         count));
    return outputs;
  }
  /// A call with one option, which is a list of integers.
  std::int32_t call_with(const char* op, const Values& inputs, const char* option,
                         const Dims& sizes) const {
    const CCall settings = call_of(op, {});
    ok(ow_set_ints(ow_call_options(settings), option, sizes.size(), sizes.begin()));
    return call(op, inputs, ow_call_options(settings))[0];
  }
  std::int32_t view(const char* kind, std::int32_t x, const Dims& arguments) const {
    std::int32_t value = 0;
    ok(ow_graph_add_view(graph, kind, x, arguments.begin(), arguments.size(), &value));
    return value;
  }

  void compile(const Values& outputs, const ow_engine_options* options = nullptr) {
    for (const std::int32_t value : outputs)
      ok(ow_graph_add_output(graph, text("y", value).c_str(), value));
    ok(ow_graph_compile(graph, options, nullptr, engine.place()));
  }
  ow_status try_run(const std::vector<Array>& inputs) const {
    for (int i = 0; i < std::ssize(inputs); ++i)
      ok(ow_engine_set_input(engine, i, to_c(inputs[i])));
    return ow_engine_run(engine, nullptr);
  }
  CArray result(int index) const {
    CArray array;
    ok(ow_engine_result(engine, index, array.place()));
    return array;
  }
  /// The elements of the first output.
  Floats run(const std::vector<Array>& inputs) const {
    ok(try_run(inputs));
    return values_of(result(0));
  }

  std::int64_t kernels_run_for(const std::vector<Array>& inputs) const {
    const std::int64_t before = counter(nullptr, "kernel_runs");
    ok(try_run(inputs));
    return counter(nullptr, "kernel_runs") - before;
  }

  CGraph graph;
  CEngine engine;
};

struct CGraphs : ::testing::Test, Built {
  FreshContext context;
};

void copy_options(const Instance& from, ow_fields* to) {
  for (const Field& field : from.op->options.fields) {
    const char* const name = field.name.c_str();
    const auto set = [&]<class T>(const T& value) {
      if constexpr (std::is_integral_v<T>) return ow_set_int(to, name, value);
      if constexpr (std::is_same_v<T, double>) return ow_set_real(to, name, value);
      if constexpr (std::is_same_v<T, Dims>)
        return ow_set_ints(to, name, value.size(), value.begin());
      if constexpr (std::is_same_v<T, std::string>) return ow_set_string(to, name, value.c_str());
      return ow_set_none(to, name);
    };
    ok(std::visit(set, field.get(from.options.data())));
  }
}

/// Builds a graph of the one call, with every axis dynamic, and compares it with the eager call.
void expect_eager_results(const Instance& instance) {
  Built built;
  Values inputs;
  std::vector<Array> arrays;
  for (const Array& array : instance.inputs) {
    inputs.push_back(array ? built.input(text("x", inputs.size()),
                                         Dims::filled(array.rank(), OW_DYNAMIC), array.dtype())
                           : OW_ABSENT);
    if (array) arrays.push_back(array);
  }
  const CCall settings = call_of(instance.op->name, {});
  copy_options(instance, ow_call_options(settings));
  std::vector<Array> expected = instance.results();
  const Values results =
      built.call(instance.op->name, inputs, ow_call_options(settings), expected.size());
  Values outputs;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (expected[i]) outputs.push_back(results[i]);
  }
  std::erase_if(expected, [](const Array& array) { return !array; });
  built.compile(outputs);
  ok(built.try_run(arrays));
  for (int i = 0; i < std::ssize(expected); ++i) {
    EXPECT_EQ(shape_of(built.result(i)), expected[i].shape());
    EXPECT_TRUE(holds(expected[i], values_of(built.result(i))));
  }
}

TEST(CGraphsOfCases, EveryOperatorGivesItsEagerResults) {
  // Both sides then run the same kernel, and give the same bits.
  const FreshContext context({.only = {"reference"}});
  std::set<const OpDef*> seen;
  for (const Case& each : all_cases()) {
    if (each.benchmark || !each.epilogue.empty() || !seen.insert(each.op).second) continue;
    SCOPED_TRACE(text(each.op->name, "/", each.name));
    EXPECT_NO_THROW(expect_eager_results(each.instance(each.dtypes.front())));
  }
  EXPECT_GT(seen.size(), 200U);
}

TEST_F(CGraphs, OneCompilationServesEverySizeInViewsAndOptions) {
  const std::int64_t n = axis("n");
  EXPECT_EQ(axis("n"), n);
  const std::int32_t x = input("x", {n, 2});
  const std::int64_t twice = combine(n, "*", 2);
  const std::int32_t flat = view("reshape", x, {twice});
  const std::int32_t places = call_with("range", {}, "integers", {0, twice, 1});
  compile({view("slice", flat, {0, n, Limits::max(), 1}),
           view("slice", places, {0, Limits::max(), Limits::min(), -1}),
           view("index", view("permute", x, {1, 0}), {1, combine(n, "-", 1)}),
           view("broadcast_to", x, {n, n, 2})});
  graph.reset();
  for (const std::int64_t size : {3, 2, 5}) {
    EXPECT_EQ(run({iota({size, 2})}), counting(size, size));
    const Floats ascending = counting(2 * size);
    EXPECT_EQ(values_of(result(1)), Floats(ascending.rbegin(), ascending.rend()));
    EXPECT_EQ(values_of(result(2)), counting(2, (2 * size) - 2));
    EXPECT_EQ(shape_of(result(3)), Shape({size, size, 2}));
  }
  EXPECT_EQ(counter(nullptr, "engine_builds"), 1);
}

TEST_F(CGraphs, EachOperationOnSizesIsRight) {
  std::int64_t n = 0;
  ok(ow_graph_size_of(graph, input("x", {2, OW_DYNAMIC}), -1, &n));
  const CCall fill = call_of("fill", {});
  Values outputs;
  for (const char* operation : {"+", "-", "*", "/", "%", "min", "max"}) {
    ok(ow_set_int(ow_call_options(fill), "integer", combine(n, operation, 3)));
    outputs.push_back(call("fill", {}, ow_call_options(fill))[0]);
  }
  compile(outputs);
  run({iota({2, 4})});
  run({iota({2, 7})});
  Floats results;
  for (int i = 0; i < std::ssize(outputs); ++i) results.push_back(values_of(result(i))[0]);
  EXPECT_THAT(results, ElementsAre(10, 4, 21, 2, 1, 3, 7));
}

TEST_F(CGraphs, SizesMayComeFromData) {
  const std::int32_t x = input("x", {OW_DYNAMIC});
  std::int32_t places = 0;
  std::int64_t count = 0;
  ok(ow_graph_add_nonzero(graph, x, &places));
  ok(ow_graph_read_size(graph, input("count", {}, DType::i64), &count));
  compile({view("slice", places, {0, 0, count, 1})});
  const auto number = [](std::int64_t n) { return Array::from_values({}, std::vector{n}); };
  EXPECT_THAT(run({Array::from_values({4}, Floats{0, 5, 6, 7}), number(2)}), ElementsAre(1, 2));
  EXPECT_THAT(run({Array::from_values({3}, Floats{5, 0, 6}), number(9)}), ElementsAre(0, 2));
}

TEST_F(CGraphs, WeightsAndConstantsAreCopiedAndWeightsCanBeRefitted) {
  const Array values = full({1}, 2);
  std::int32_t weight = 0;
  std::int32_t constant = 0;
  ok(ow_graph_add_weight(graph, "w", to_c(values), &weight));
  ok(ow_graph_add_constant(graph, to_c(values), &constant));
  compile(call("add", {call("mul", {input("x", {OW_DYNAMIC}), weight})[0], constant}));
  *reinterpret_cast<float*>(values.mutable_data()) = 10;
  EXPECT_THAT(run({iota({2})}), ElementsAre(2, 4));
  const char* const name = "w";
  const CArray handle = to_c(values);
  const ow_array* const refitted = handle;
  ok(ow_engine_refit(engine, 1, &name, &refitted, nullptr));
  EXPECT_THAT(run({iota({3})}), ElementsAre(2, 12, 22));
}

TEST_F(CGraphs, ElementwiseCallsAreFusedAndASavedEngineTakesNewSizes) {
  const std::int32_t x = input("x", {axis("n")});
  ok(ow_graph_name_nodes(graph, "square"));
  compile(call("relu", {call("add", {call("mul", {x, x})[0], x})[0]}));
  EXPECT_EQ(kernels_run_for({iota({3})}), 1);
  EXPECT_THAT(values_of(result(0)), ElementsAre(0, 2, 6));
  const char* table = nullptr;
  ok(ow_engine_explain(engine, nullptr, &table));
  EXPECT_THAT(table, HasSubstr("square"));

  const auto file = std::filesystem::temp_directory_path() / text("opweave graph ", getpid());
  ok(ow_engine_save(engine, file.c_str()));
  ok(ow_engine_load(file.c_str(), nullptr, nullptr, engine.place()));
  std::filesystem::remove(file);
  EXPECT_THAT(run({iota({4})}), ElementsAre(0, 2, 6, 12));
}

TEST_F(CGraphs, AnOutputThatUpdatesAnInputIsANewValueUnlessItIsState) {
  const Values inputs = {input("x", {2}), input("total", {2})};
  const std::int32_t sum = call(step_operator(), inputs)[0];
  compile({sum});
  const Array total = full({2}, 10);
  EXPECT_EQ(kernels_run_for({iota({2}), total}), 1);
  EXPECT_THAT(values_of(result(0)), ElementsAre(10, 11));
  EXPECT_TRUE(holds(total, {10, 10}));

  Built stateful;
  const Values operands = {stateful.input("w", {2}), stateful.input("grad", {2})};
  const CCall settings = call_of("sgd_step", {});
  ok(ow_set_real(ow_call_options(settings), "learning_rate", 2));
  CEngineOptions options;
  ok(ow_engine_options_create(options.place()));
  ok(ow_set_string(ow_engine_options_fields(options), "state", "y2=w"));
  stateful.compile(stateful.call("sgd_step", operands, ow_call_options(settings)), options);
  stateful.run({total, iota({2})});
  EXPECT_TRUE(holds(total, {10, 8}));
}

TEST_F(CGraphs, AnErrorInARunNamesItsNode) {
  const std::int64_t n = axis("n");
  const Values inputs = {input("a", {n, OW_DYNAMIC}), input("b", {OW_DYNAMIC, n})};
  ok(ow_graph_name_nodes(graph, "projection"));
  compile(call("matmul", inputs));
  EXPECT_TRUE(gives(try_run({iota({2, 3}), iota({4, 2})}), OW_ERROR_SHAPE,
                    "the node for value 2 ('projection')"));
  EXPECT_TRUE(gives(try_run({iota({2, 3}), iota({3, 5})}), OW_ERROR_SHAPE, "'b'"));
}

TEST_F(CGraphs, AResultThatTheCallLacksCannotBeAnOutput) {
  const std::int32_t x = input("x", {OW_DYNAMIC});
  compile({call(step_operator(), {x, x}, nullptr, 2)[1]});
  EXPECT_TRUE(is_invalid(try_run({iota({2})}), "a result that its call does not have"));
}

TEST_F(CGraphs, ABadNodeIsRefusedAndLeavesTheGraphAsItWas) {
  const std::int64_t n = axis("n");
  const std::int32_t x = input("x", {n});
  const auto refused = [](const std::function<void()>& add, const std::string& fragment) {
    EXPECT_THAT(add, ::testing::ThrowsMessage<std::runtime_error>(HasSubstr(fragment)));
  };
  refused([&] { input("x", {1}); }, "already has an input");
  refused([&] { input("z", {-2}); }, "size -2");
  refused([&] { input("z", {combine(n, "+", 1)}); }, "computed size");
  refused([&] { call("relo", {x}); }, "no operator");
  refused([&] { call("relu", {x + 1}); }, "got value 1");
  refused([&] { call("relu", {x, x}); }, "2 inputs");
  refused([&] { call("relu", {x}, nullptr, 2); }, "2 outputs");
  refused([&] { call("relu", {x}, ow_call_options(call_of("sum", {}))); }, "those of sum");
  refused([&] { call("elementwise", {}); }, "calls of their own");
  refused([&] { view("flip", x, {0}); }, "one of reshape");
  refused([&] { view("index", x, {0}); }, "expected 2");
  refused([&] { view("reshape", x, {n + 1}); }, "ow_graph_combine_sizes");
  refused([&] { combine(n, "**", 2); }, "one of +");
  const CCall fill = call_of("fill", {});
  ok(ow_set_int(ow_call_options(fill), "value", n));
  refused([&] { call("fill", {}, ow_call_options(fill)); }, "only integer options");
  refused([&] { compile({}); }, "no outputs");

  const Values y = call("neg", {x});
  EXPECT_THAT(y, ElementsAre(x + 1));
  compile(y);
  EXPECT_THAT(run({iota({2})}), ElementsAre(0, -1));
  refused([&] { compile(y); }, "already has an output");
  axis("unused");
  refused([&] { compile({}); }, "in no input's shape");
}

TEST_F(CGraphs, NullIsRefused) {
  std::int32_t x = input("x", {1});
  std::int64_t size = 1;
  const CArray array = to_c(iota({1}));
  expect_nulls_rejected(ow_graph_add_axis, graph, "n", &size);
  expect_nulls_rejected(ow_graph_add_input, graph, "z", "f32", 1, &size, &x);
  expect_nulls_rejected(ow_graph_add_weight, graph, "w", array, &x);
  expect_nulls_rejected(ow_graph_add_constant, graph, array, &x);
  expect_nulls_rejected(ow_graph_add_call, graph, "relu", nullptr, &x, 1, &x, 1);
  expect_nulls_rejected(ow_graph_add_view, graph, "reshape", x, &size, 1, &x);
  expect_nulls_rejected(ow_graph_add_nonzero, graph, x, &x);
  expect_nulls_rejected(ow_graph_name_nodes, graph, nullptr);
  expect_nulls_rejected(ow_graph_size_of, graph, x, 0, &size);
  expect_nulls_rejected(ow_graph_read_size, graph, x, &size);
  expect_nulls_rejected(ow_graph_combine_sizes, graph, "+", 1, 1, &size);
  expect_nulls_rejected(ow_graph_add_output, graph, "y", x);
  expect_nulls_rejected(ow_graph_compile, graph, nullptr, nullptr, engine.place());
}

}  // namespace
}  // namespace opweave::testing
