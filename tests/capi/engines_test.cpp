#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "handles.hpp"
#include "opweave/engine.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/dropout.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/matmul.hpp"

namespace opweave::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// y = x w + shift, where shift is an input with a default.
struct CEngines : ::testing::Test {
  CEngines() {
    Engine saved({.inputs = {{"x", DType::f32, {{"batch", 2}}}, {"shift"}},
                  .weights = {{"w", Array::from_values({2, 2}, {1, 0, 0, 2})},
                              {"shift", Array::from_values({}, {10})}},
                  .body =
                      [](const NamedArrays& a) {
                        return std::vector{add(matmul(a.at("x"), a.at("w")), a.at("shift"))};
                      },
                  .outputs = {"y"}},
                 {.precision = Precision::tf32});
    saved.warmup({{"x", {1, 2}}});
    saved.save(file);
    ok(ow_engine_load(file.c_str(), nullptr, nullptr, engine.place()));
  }
  ~CEngines() override { std::filesystem::remove(file); }

  Floats run(ow_engine* on, ow_context* context = nullptr) const {
    ok(ow_engine_set_input(on, 0, to_c(x)));
    ok(ow_engine_run(on, context));
    CArray y;
    ok(ow_engine_result(on, 0, y.place()));
    return values_of(y);
  }

  const std::string file =
      std::filesystem::temp_directory_path() / text("opweave engine ", getpid());
  const Array x = Array::from_values({1, 2}, {3, 4});
  CEngine engine;
};

TEST_F(CEngines, AnOutputIsAddedToOrSkipped) {
  ok(ow_engine_request_output(engine, 0, OW_ACCUMULATE, to_c(full({1, 2}, 100))));
  EXPECT_EQ(run(engine), Floats({113, 118}));
  ok(ow_engine_request_output(engine, 0, OW_SKIP, nullptr));
  ok(ow_engine_run(engine, nullptr));
  CArray y;
  ok(ow_engine_result(engine, 0, y.place()));
  EXPECT_EQ(static_cast<ow_array*>(y), nullptr);
}

TEST_F(CEngines, InputsOutputsAndWeightsAreListed) {
  std::array<std::int32_t, 3> counts{};
  ok(ow_engine_describe(engine, &counts[0], &counts[1], &counts[2]));
  EXPECT_THAT(counts, ElementsAre(2, 1, 2));
  const char* name = nullptr;
  const char* dtype = nullptr;
  std::int32_t rank = 0;
  const std::int64_t* shape = nullptr;
  std::uint32_t flags = 0;
  ok(ow_engine_input(engine, 0, &name, &dtype, &rank, &shape, &flags));
  EXPECT_EQ(text(name, " ", dtype, " ", join(std::span(shape, rank)), " ", flags), "x f32 -1, 2 0");
  ok(ow_engine_input(engine, 1, nullptr, nullptr, &rank, nullptr, &flags));
  EXPECT_EQ(rank, OW_DYNAMIC);
  EXPECT_EQ(flags, OW_OPERAND_OPTIONAL);
  ok(ow_engine_output(engine, 0, &name));
  EXPECT_STREQ(name, "y");
  CArray values;
  ok(ow_engine_weight(engine, 1, &name, values.place()));
  EXPECT_STREQ(name, "w");
  EXPECT_THAT(values_of(values), ElementsAre(1, 0, 0, 2));
}

TEST_F(CEngines, ARunCountsInItsContextAndMayOverwriteItsInput) {
  const CContext context = new_context();
  EXPECT_THAT(run(engine, context), ElementsAre(13, 18));
  EXPECT_GT(counter(context, "kernel_runs"), 0);
  ok(ow_engine_set_output(engine, 0, to_c(x)));
  run(engine);
  EXPECT_TRUE(holds(x, {13, 18}));
}

TEST_F(CEngines, ExplainingCompilesWithoutRunning) {
  const CContext context = new_context();
  const char* table = nullptr;
  ok(ow_engine_set_input(engine, 0, to_c(x)));
  ok(ow_engine_explain(engine, context, &table));
  EXPECT_THAT(table, HasSubstr("matmul"));
  EXPECT_EQ(counter(context, "engine_builds"), 1);
  EXPECT_EQ(counter(context, "kernel_runs"), 0);
}

TEST_F(CEngines, InferringGivesAnOutputsDescriptorWithoutRunning) {
  const CContext context = new_context();
  const char* dtype = nullptr;
  std::int32_t rank = 0;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;
  ok(ow_engine_set_input(engine, 0, to_c(x)));
  ok(ow_engine_infer(engine, 0, context, &dtype, &rank, &shape, &strides));
  EXPECT_EQ(text(dtype, " ", join(std::span(shape, rank)), " ", strides[1]), "f32 1, 2 1");
  EXPECT_EQ(counter(context, "kernel_runs"), 0);
  EXPECT_TRUE(is_invalid(ow_engine_infer(engine, 1, context, &dtype, &rank, &shape, &strides),
                         "1 outputs"));
}

TEST_F(CEngines, TheSeedOfARunChoosesTheMask) {
  Engine({.inputs = {{"x", DType::f32, {{64}}}},
          .body = [](const NamedArrays& a) { return std::vector{dropout(a.at("x"))}; }})
      .save(file);
  ok(ow_engine_load(file.c_str(), nullptr, nullptr, engine.place()));
  ok(ow_set_int(ow_engine_run_options(engine), "seed", 7));
  ok(ow_engine_set_input(engine, 0, to_c(iota({64}))));
  ok(ow_engine_run(engine, nullptr));
  CArray y;
  ok(ow_engine_result(engine, 0, y.place()));
  EXPECT_EQ(values_of(y), dropout(iota({64}), {.seed = 7}).to_vector());
}

TEST_F(CEngines, ACloneSharesARefitAndOutlivesItsParent) {
  run(engine);
  CEngine clone;
  ok(ow_engine_clone(engine, clone.place()));
  const CArray swap = to_c(Array::from_values({2, 2}, {0, 1, 1, 0}));
  const std::array<const ow_array*, 2> values = {swap, swap};
  const std::array twice = {"w", "w"};
  EXPECT_TRUE(
      is_invalid(ow_engine_refit(engine, 2, twice.data(), values.data(), nullptr), "twice"));
  ok(ow_engine_refit(engine, 1, twice.data(), values.data(), nullptr));
  engine.reset();
  EXPECT_THAT(run(clone), ElementsAre(14, 13));

  ok(ow_engine_save(clone, file.c_str()));
  ok(ow_engine_load(file.c_str(), nullptr, nullptr, engine.place()));
  EXPECT_THAT(run(engine), ElementsAre(14, 13));
}

TEST_F(CEngines, TheSavedPrecisionStandsUnlessOneIsGiven) {
  CEngineOptions options;
  ok(ow_engine_options_create(options.place()));
  const auto precision_after_loading = [&] {
    ok(ow_engine_load(file.c_str(), options, nullptr, engine.place()));
    run(engine);
    ok(ow_engine_save(engine, file.c_str()));
    return read_model_file(file).precision;
  };
  EXPECT_EQ(precision_after_loading(), Precision::tf32);
  ok(ow_set_string(ow_engine_options_fields(options), "precision", "f32"));
  EXPECT_EQ(precision_after_loading(), Precision::f32);
}

TEST_F(CEngines, SavedRestrictionsStandUnlessOthersAreGiven) {
  const auto saved_after_loading = [&](const ow_engine_options* options) {
    ok(ow_engine_load(file.c_str(), options, nullptr, engine.place()));
    run(engine);
    ok(ow_engine_save(engine, file.c_str()));
    const Policy saved = read_model_file(file).restrictions;
    return text(saved.winograd, " ", saved.deterministic, " ", saved.winograd_limit.value_or(-1),
                " ", saved.workspace_limit.value_or(-1), " ", join(saved.only), " ",
                join(saved.deny));
  };
  CEngineOptions options;
  ok(ow_engine_options_create(options.place()));
  ow_fields* const fields = ow_engine_options_fields(options);
  ok(ow_set_int(fields, "winograd", 0));
  ok(ow_set_int(fields, "deterministic", 1));
  ok(ow_set_int(fields, "winograd_limit", 5));
  ok(ow_set_int(fields, "workspace_limit", 1000));
  ok(ow_set_string(fields, "only", "reference"));
  ok(ow_set_string(fields, "deny", "onednn"));
  EXPECT_EQ(saved_after_loading(options), "0 1 5 1000 reference onednn");
  EXPECT_EQ(saved_after_loading(nullptr), "0 1 5 1000 reference onednn");
  ok(ow_set_int(fields, "winograd", 1));
  ok(ow_set_strings(fields, "only", 0, nullptr));
  ok(ow_set_none(fields, "deny"));
  EXPECT_EQ(saved_after_loading(options), "1 1 5 1000  onednn");
}

TEST_F(CEngines, LowBitSettingsAndAWeightsFileAreOptions) {
  const std::string packed = file + ".weights";
  CEngineOptions options;
  ok(ow_engine_options_create(options.place()));
  ow_fields* const fields = ow_engine_options_fields(options);
  ok(ow_set_int(fields, "weight_bits", 8));
  ok(ow_set_int(fields, "weight_group_size", 64));
  ok(ow_set_int(fields, "int8_activations", 1));
  ok(ow_set_string(fields, "weights_file", packed.c_str()));
  ok(ow_engine_load(file.c_str(), options, nullptr, engine.place()));
  run(engine);
  EXPECT_TRUE(std::filesystem::remove(packed));
  ok(ow_engine_save(engine, file.c_str()));
  const Policy saved = read_model_file(file).policy();
  EXPECT_EQ(text(saved.weight_bits, " ", saved.weight_group_size, " ", saved.int8_activations),
            "8 64 1");
}

TEST_F(CEngines, AStateIsUpdatedInPlace) {
  Engine({.inputs = {{"x", DType::f32, {{1, 2}}}},
          .body = [](const NamedArrays& a) { return std::vector{mul(a.at("x"), a.at("x"))}; },
          .outputs = {"y"}})
      .save(file);
  CEngineOptions options;
  ok(ow_engine_options_create(options.place()));
  ok(ow_set_string(ow_engine_options_fields(options), "state", "y"));
  CEngine stateful;
  EXPECT_TRUE(
      is_invalid(ow_engine_load(file.c_str(), options, nullptr, stateful.place()), "OUTPUT=INPUT"));
  ok(ow_set_string(ow_engine_options_fields(options), "state", "y=x"));
  ok(ow_engine_load(file.c_str(), options, nullptr, stateful.place()));
  run(stateful);
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(9, 16));
}

TEST_F(CEngines, ASavedEngineLoadsFromMemoryThatNeedNotLast) {
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  std::string bytes = content.str();
  const auto load = [&](std::int64_t size) {
    return ow_engine_load_from_memory(bytes.data(), size, nullptr, nullptr, nullptr,
                                      engine.place());
  };
  EXPECT_TRUE(is_invalid(load(0), "at least 1"));
  for (const std::int64_t size : {std::int64_t{3}, std::ssize(bytes) / 2, std::ssize(bytes) - 1})
    EXPECT_TRUE(is_invalid(load(size), "cannot load the engine")) << size;
  ok(load(std::ssize(bytes)));
  std::ranges::fill(bytes, 'x');
  EXPECT_THAT(run(engine), ElementsAre(13, 18));
}

TEST_F(CEngines, ItRunsOnTheCallersOwnTensors) {
  Floats data = {3, 4, 100, 100};
  Shape shape = {1, 2};
  const DLTensor input = tensor_over(&data[0], shape);
  const DLTensor total = tensor_over(&data[2], shape);
  ok(ow_engine_set_input_tensor(engine, 0, &input));
  ok(ow_engine_set_output_tensor(engine, 0, OW_ACCUMULATE, &total));
  ok(ow_engine_run(engine, nullptr));
  EXPECT_THAT(data, ElementsAre(3, 4, 113, 118));
  const DLTensor described = tensor_over(nullptr, shape);
  EXPECT_TRUE(is_invalid(ow_engine_set_input_tensor(engine, 0, &described), "data is null"));
}

TEST_F(CEngines, TheOptionsHaveTheSettingsForWeights) {
  CEngineOptions options;
  ok(ow_engine_options_create(options.place()));
  ow_fields* const fields = ow_engine_options_fields(options);
  ok(ow_set_string(fields, "weights_file", "model.weights"));
  ok(ow_fields_reset(fields));
  std::int64_t value = 0;
  for (const char* name : {"int8_activations", "weight_bits", "weight_group_size"}) {
    EXPECT_TRUE(is_invalid(ow_get_int(fields, name, &value), "is none"));
    ok(ow_set_int(fields, name, name == std::string("weight_group_size") ? 32 : 0));
  }
  // Loading fails if the policy lacks a field that is overridden.
  ok(ow_engine_load(file.c_str(), options, nullptr, engine.place()));
}

TEST_F(CEngines, AFailedRunLeavesNoResults) {
  run(engine);
  ok(ow_engine_set_input(engine, 0, to_c(iota({3}))));
  EXPECT_TRUE(gives(ow_engine_run(engine, nullptr), OW_ERROR_SHAPE, "[batch, 2]"));
  CArray y;
  EXPECT_TRUE(is_invalid(ow_engine_result(engine, 0, y.place()), "0 results"));
  ok(ow_engine_clear(engine));
  EXPECT_TRUE(is_invalid(ow_engine_run(engine, nullptr), "'x' is missing"));
}

TEST_F(CEngines, BadArgumentsAreRejected) {
  CEngine other;
  const char* name = "w";
  const ow_array* no_array = nullptr;
  EXPECT_TRUE(is_invalid(ow_engine_load("nowhere", nullptr, nullptr, other.place()), "nowhere"));
  EXPECT_TRUE(is_invalid(ow_engine_load(nullptr, nullptr, nullptr, other.place()), "is null"));
  EXPECT_TRUE(is_invalid(ow_engine_clone(nullptr, other.place()), "is null"));
  EXPECT_TRUE(is_invalid(ow_engine_run(nullptr, nullptr), "is null"));
  EXPECT_TRUE(is_invalid(ow_engine_save(engine, nullptr), "is null"));
  EXPECT_TRUE(is_invalid(ow_engine_refit(engine, 1, &name, &no_array, nullptr), "is null"));
  EXPECT_TRUE(is_invalid(ow_engine_set_input(engine, 2, nullptr), "2 inputs"));
  EXPECT_TRUE(is_invalid(ow_engine_set_output(engine, -1, nullptr), "1 outputs"));
  EXPECT_TRUE(is_invalid(ow_engine_weight(engine, 2, &name, nullptr), "2 weights"));
}

}  // namespace
}  // namespace opweave::testing
