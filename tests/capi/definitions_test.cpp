// Operators and kernels that are defined from C. The registries last as long as the process, so
// each test works on operators of its own.

#include <array>
#include <functional>
#include <list>

#include "handles.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using CDefinition = Handle<ow_definition, ow_definition_free>;
using Callback = std::function<ow_status(ow_operands*)>;

/// The `user` for `call_user` that stands for this callback, for the rest of the process.
void* user_for(Callback callback) {
  static auto* const kept = new std::list<Callback>;
  return &kept->emplace_back(std::move(callback));
}

ow_status call_user(void* user, ow_operands* operands) {
  return (*static_cast<Callback*>(user))(operands);
}

DLTensor input_of(const ow_operands* operands, int index) {
  DLTensor tensor;
  ok(ow_operands_input(operands, index, &tensor));
  return tensor;
}

DLTensor output_of(const ow_operands* operands, int index) {
  DLTensor tensor;
  ok(ow_operands_output(operands, index, &tensor));
  return tensor;
}

std::span<float> floats_of(const DLTensor& tensor) {
  return {static_cast<float*>(tensor.data),
          static_cast<std::size_t>(Shape(std::span(tensor.shape, tensor.ndim)).product())};
}

ow_status infer_like_x(void* /*user*/, ow_operands* operands) {
  const DLTensor x = input_of(operands, 0);
  if (x.dtype.code != kDLFloat) return ow_set_error(OW_ERROR_DTYPE, "x must have floats");
  return ow_operands_set_output(operands, 0, &x);
}

/// out = factor * x + shift
ow_status run_scale(void* /*user*/, ow_operands* operands) {
  double factor = 0;
  ok(ow_get_real(ow_operands_options(operands), "factor", &factor));
  const std::span<float> x = floats_of(input_of(operands, 0));
  const std::span<float> out = floats_of(output_of(operands, 0));
  const DLTensor shift = input_of(operands, 1);
  for (std::size_t i = 0; i < x.size(); ++i)
    out[i] =
        static_cast<float>(factor * x[i]) + (shift.ndim == OW_ABSENT ? 0 : floats_of(shift)[0]);
  return OW_OK;
}

/// An operator of `x` and an optional `shift`, with a run-time `factor` that is 2 by default.
struct CDefinitions : ::testing::Test {
  CDefinitions() {
    static int made = 0;
    name = text("test_scale_", ++made);
    ok(ow_definition_create(name.c_str(), "Scales x.", definition.place()));
    ok(ow_definition_add_input(definition, "x", 0));
    ok(ow_definition_add_input(definition, "shift", OW_OPERAND_OPTIONAL));
    ok(ow_definition_add_output(definition, "y", 0, 0));
    ok(ow_definition_add_option(definition, "factor", OW_TYPE_REAL, OW_OPTION_RUN_TIME));
    ok(ow_set_real(ow_definition_defaults(definition), "factor", 2));
  }

  void register_with_kernel() {
    ok(ow_operator_register(definition, infer_like_x, nullptr));
    definition.reset();
    ok(ow_kernel_register(name.c_str(), "test.scale", kDLCPU, nullptr, run_scale, nullptr));
  }
  /// One callback serves for planning and for running.
  void add_kernel(const char* kernel, Callback callback) const {
    ok(ow_kernel_register(name.c_str(), kernel, kDLCPU, call_user, call_user,
                          user_for(std::move(callback))));
  }

  static Floats run(ow_call* call) {
    ok(ow_call_run(call, nullptr));
    return values_of(result_of(call));
  }

  std::string name;
  CDefinition definition;
};

TEST_F(CDefinitions, ARunTimeOptionHasItsDefaultAndBuildsNoPlan) {
  register_with_kernel();
  const FreshContext context;
  const CCall call = call_of(name, {iota({3})});
  EXPECT_THAT(run(call), ElementsAre(0, 2, 4));
  const auto builds = counter(nullptr, "plan_builds");
  ok(ow_set_real(ow_call_options(call), "factor", 3));
  EXPECT_THAT(run(call), ElementsAre(0, 3, 6));
  EXPECT_EQ(counter(nullptr, "plan_builds"), builds);
  ok(ow_fields_reset(ow_call_options(call)));
  ok(ow_call_set_input(call, 1, to_c(full({}, 10))));
  EXPECT_THAT(run(call), ElementsAre(10, 12, 14));
}

TEST_F(CDefinitions, TheLibraryConvertsLayoutsAndAccumulates) {
  register_with_kernel();
  const Array x = iota({2, 2});
  const CCall call = call_of(name, {x.permute({1, 0})});
  ok(ow_call_set_output(call, 0, OW_ACCUMULATE, to_c(x)));
  EXPECT_THAT(run(call), ElementsAre(0, 5, 4, 9));
}

TEST_F(CDefinitions, OneCompilationOfAGraphServesEverySize) {
  register_with_kernel();
  CGraph graph;
  ok(ow_graph_create(graph.place()));
  const std::int64_t any = OW_DYNAMIC;
  std::int32_t x = 0;
  std::int32_t y = 0;
  ok(ow_graph_add_input(graph, "x", "f32", 1, &any, &x));
  const CCall call = call_of(name, {});
  ok(ow_set_real(ow_call_options(call), "factor", 3));
  ok(ow_graph_add_call(graph, name.c_str(), ow_call_options(call), &x, 1, &y, 1));
  ok(ow_graph_add_output(graph, "y", y));
  const FreshContext context;
  CEngine engine;
  ok(ow_graph_compile(graph, nullptr, nullptr, engine.place()));
  for (const std::int64_t size : {3, 5, 2}) {
    ok(ow_engine_set_input(engine, 0, to_c(full({size}, 2))));
    ok(ow_engine_run(engine, nullptr));
    CArray result;
    ok(ow_engine_result(engine, 0, result.place()));
    EXPECT_EQ(values_of(result), Floats(size, 6));
  }
  EXPECT_EQ(counter(nullptr, "engine_builds"), 1);
}

TEST_F(CDefinitions, EachTypeOfOptionReachesInferenceAndTheKey) {
  ok(ow_definition_add_option(definition, "wide", OW_TYPE_BOOL, 0));
  ok(ow_definition_add_option(definition, "last", OW_TYPE_INT, 0));
  ok(ow_definition_add_option(definition, "first", OW_TYPE_INTS, 0));
  ok(ow_operator_register(definition, call_user, user_for([](ow_operands* operands) {
                            const ow_fields* const options = ow_operands_options(operands);
                            std::array<std::int64_t, OW_MAX_RANK + 1> shape{};
                            std::int64_t wide = 0;
                            DLTensor like = input_of(operands, 0);
                            ok(ow_get_ints(options, "first", &like.ndim, shape.data()));
                            ok(ow_get_int(options, "last", &shape[like.ndim++]));
                            ok(ow_get_int(options, "wide", &wide));
                            like.shape = shape.data();
                            like.dtype.bits = wide == 1 ? 64 : 32;
                            return ow_operands_set_output(operands, 0, &like);
                          })));
  const CCall call = call_of(name, {iota({1})});
  const auto inferred = [&] {
    const char* dtype = nullptr;
    std::int32_t rank = 0;
    const std::int64_t* shape = nullptr;
    ok(ow_call_infer(call, 0, &dtype, &rank, &shape));
    return text(dtype, Shape(std::span(shape, rank)));
  };
  EXPECT_EQ(inferred(), "f32[0]");
  ok(ow_set_int(ow_call_options(call), "last", 7));
  EXPECT_EQ(inferred(), "f32[7]");
  ok(ow_set_ints(ow_call_options(call), "first", 2, Dims{2, 3}.begin()));
  EXPECT_EQ(inferred(), "f32[2, 3, 7]");
  ok(ow_set_int(ow_call_options(call), "wide", 1));
  EXPECT_EQ(inferred(), "f64[2, 3, 7]");
}

TEST_F(CDefinitions, AVariadicOutputHasAsManyArraysAsInferenceSets) {
  ok(ow_definition_add_output(definition, "copies", OW_OPERAND_MANY, 0));
  ok(ow_operator_register(definition, call_user, user_for([](ow_operands* operands) {
                            const DLTensor x = input_of(operands, 0);
                            for (int i = 0; i <= x.shape[0]; ++i)
                              ok(ow_operands_set_output(operands, i, &x));
                            return OW_OK;
                          })));
  add_kernel("test.number", [](ow_operands* operands) {
    std::int32_t count = 0;
    ok(ow_operands_count(operands, nullptr, &count));
    for (int i = 0; i < count && output_of(operands, i).data != nullptr; ++i)
      std::ranges::fill(floats_of(output_of(operands, i)), i);
    return OW_OK;
  });
  const CCall call = call_of(name, {iota({3})});
  run(call);
  EXPECT_THAT(values_of(result_of(call, 3)), ElementsAre(3, 3, 3));
}

TEST_F(CDefinitions, APlanMayDeclineAskForAWorkspaceAndWorkInPlace) {
  register_with_kernel();
  add_kernel("test.pairs", [](ow_operands* operands) {
    const DLTensor x = input_of(operands, 0);
    if (x.data == nullptr) {
      if (x.shape[0] != 2) return ow_set_error(OW_ERROR_UNSUPPORTED, "it takes only pairs");
      ok(ow_operands_allow_in_place(operands, 0, 0));
      return ow_operands_request_workspace(operands, 2 * sizeof(float));
    }
    void* workspace = nullptr;
    ok(ow_operands_resources(operands, &workspace, nullptr));
    std::ranges::reverse_copy(floats_of(x), static_cast<float*>(workspace));
    std::copy_n(static_cast<float*>(workspace), 2, floats_of(output_of(operands, 0)).begin());
    return int{OW_OK};
  });
  const Array pair = iota({2});
  const CCall in_place = call_of(name, {pair});
  ok(ow_call_set_output(in_place, 0, OW_WRITE, to_c(pair)));
  const FreshContext strict({.strict = true});
  EXPECT_THAT(run(in_place), ElementsAre(1, 0));

  const CCall declined = call_of(name, {iota({3})});
  EXPECT_THAT(run(declined), ElementsAre(0, 2, 4));
  const char* explanation = nullptr;
  ok(ow_call_explain(declined, nullptr, nullptr, nullptr, &explanation));
  EXPECT_THAT(explanation, HasSubstr("not test.pairs: it takes only pairs"));
}

TEST_F(CDefinitions, ACallbacksFailureReachesTheCaller) {
  ok(ow_operator_register(definition, infer_like_x, nullptr));
  add_kernel("test.failing", [](ow_operands* operands) -> ow_status {
    const DLTensor x = input_of(operands, 0);
    if (x.data == nullptr) return OW_OK;
    if (x.shape[0] == 1) return ow_set_error(OW_ERROR_OVERFLOW, "x is too large");
    if (x.shape[0] == 2) return ow_operands_request_workspace(operands, 8);
    return OW_ERROR_SHAPE;
  });
  const auto status_for = [&](const Array& x) { return ow_call_run(call_of(name, {x}), nullptr); };
  EXPECT_TRUE(gives(status_for(Array::zeros({DType::i32, {1}})), OW_ERROR_DTYPE, "have floats"));
  EXPECT_TRUE(gives(status_for(iota({1})), OW_ERROR_OVERFLOW, name + ": x is too large"));
  EXPECT_TRUE(is_invalid(status_for(iota({2})), "only for the callback `plan`"));
  EXPECT_TRUE(gives(status_for(iota({3})), OW_ERROR_SHAPE, "a callback returned status 2"));
}

TEST_F(CDefinitions, InferenceMustSetEachOutput) {
  ok(ow_definition_add_output(definition, "forgotten", 0, 0));
  ok(ow_operator_register(definition, infer_like_x, nullptr));
  EXPECT_TRUE(gives(ow_call_run(call_of(name, {iota({1})}), nullptr), OW_ERROR_INTERNAL,
                    "did not set the output forgotten"));
}

TEST_F(CDefinitions, BadArgumentsAreRefused) {
  EXPECT_TRUE(is_invalid(ow_definition_add_input(definition, "z", OW_OPERAND_SAVED), "flags"));
  EXPECT_TRUE(is_invalid(
      ow_definition_add_output(definition, "z", OW_OPERAND_OPTIONAL | OW_OPERAND_MANY, 0), "one"));
  EXPECT_TRUE(is_invalid(ow_definition_add_option(definition, "z", OW_TYPE_STRING, 0), "type"));
  for (int i = 0; i < 8; ++i)
    ok(ow_definition_add_option(definition, text("list", i).c_str(), OW_TYPE_INTS, 0));
  EXPECT_TRUE(is_invalid(ow_definition_add_option(definition, "z", OW_TYPE_INTS, 0), "640"));
  CDefinition other;
  expect_nulls_rejected(ow_definition_create, "test_other", "Another.", other.place());
  expect_nulls_rejected(ow_definition_add_input, definition, "z", 0);
  expect_nulls_rejected(ow_definition_add_output, definition, "z", 0, 0);
  expect_nulls_rejected(ow_definition_add_option, definition, "z", OW_TYPE_INT, 0);
  expect_nulls_rejected(ow_operator_register, definition, infer_like_x, nullptr);
  ok(ow_operator_register(definition, infer_like_x, nullptr));
  EXPECT_TRUE(is_invalid(ow_operator_register(definition, infer_like_x, nullptr), "exists"));
  expect_nulls_rejected(ow_kernel_register, name.c_str(), "test.null", kDLCPU, nullptr, run_scale,
                        nullptr);
  ok(ow_definition_add_output(definition, "state", OW_OPERAND_UPDATES, 2));
  EXPECT_TRUE(is_invalid(ow_operator_register(definition, infer_like_x, nullptr), "an existing"));
}

}  // namespace
}  // namespace opweave::testing
